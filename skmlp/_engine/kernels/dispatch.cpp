#include "dispatch.h"

#include <atomic>

#include "processor.h"

namespace skmlp {
namespace {

struct InstructionSet {
    const char* name;
    const Kernels<float>& (*for_float)(float);
    const Kernels<double>& (*for_double)(double);
};

const Processor PROCESSOR = ask_processor();

std::vector<InstructionSet> detect() {
    std::vector<InstructionSet> sets;
#ifdef SKMLP_HAS_AVX512
    if (PROCESSOR.avx512) sets.push_back({"avx512", avx512::kernels, avx512::kernels});
#endif
#ifdef SKMLP_HAS_AVX2
    if (PROCESSOR.avx2) sets.push_back({"avx2", avx2::kernels, avx2::kernels});
#endif
#if defined(__aarch64__)
    sets.push_back({"neon", baseline::kernels, baseline::kernels});
#else
    sets.push_back({"baseline", baseline::kernels, baseline::kernels});
#endif
#ifdef SKMLP_HAS_GENERIC512
    sets.push_back({"generic512", generic512::kernels, generic512::kernels});
#endif
    return sets;
}

const std::vector<InstructionSet> SETS = detect();
std::atomic<std::size_t> selected{0};

}  // namespace

std::vector<std::string> instruction_sets() {
    std::vector<std::string> names;
    for (const InstructionSet& set : SETS) names.push_back(set.name);
    return names;
}

std::string instruction_set() { return SETS[selected].name; }

void select_instruction_set(const std::string& name) {
    selected = find(List<InstructionSet>{SETS.data(), Index(SETS.size())}, name, "instruction set");
}

template <>
const Kernels<float>& kernels() {
    return SETS[selected].for_float(0);
}

template <>
const Kernels<double>& kernels() {
    return SETS[selected].for_double(0);
}

template <>
const RoundedProducts<float>* rounded_products() {
#ifdef SKMLP_HAS_BFLOAT16
    if (instruction_set() == "avx512" && PROCESSOR.bfloat16) return &avx512::rounded_products();
#endif
    return nullptr;
}

bool is_amd() { return PROCESSOR.amd; }

}  // namespace skmlp
