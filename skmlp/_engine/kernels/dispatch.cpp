#include "dispatch.h"

#include <atomic>

namespace skmlp {
namespace {

struct InstructionSet {
    const char* name;
    const Kernels<float>& (*for_float)(float);
    const Kernels<double>& (*for_double)(double);
};

std::vector<InstructionSet> detect() {
    std::vector<InstructionSet> sets;
    // These also ask whether the operating system saves the wider registers.
#ifdef SKMLP_HAS_AVX512
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl"))
        sets.push_back({"avx512", avx512::kernels, avx512::kernels});
#endif
#ifdef SKMLP_HAS_AVX2
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        sets.push_back({"avx2", avx2::kernels, avx2::kernels});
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
    if (instruction_set() == "avx512" && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512bf16"))
        return &avx512::rounded_products();
#endif
    return nullptr;
}

bool is_amd() {
#ifdef __x86_64__
    return __builtin_cpu_is("amd");
#else
    return false;
#endif
}

}  // namespace skmlp
