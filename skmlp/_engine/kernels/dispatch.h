// Which instruction set's kernels are in use.
#pragma once

#include <string>
#include <vector>

#include "support.h"

namespace skmlp {

// The sets that this build has and this processor can run, the best first.
std::vector<std::string> instruction_sets();
std::string instruction_set();
// An engine keeps the set that was selected when it was made.
void select_instruction_set(const std::string& name);

template <class T>
const Kernels<T>& kernels();
template <>
const Kernels<float>& kernels();
template <>
const Kernels<double>& kernels();

// Those that go with the selected set, or null where this build or processor has none.
template <class T>
const RoundedProducts<T>* rounded_products() {
    return nullptr;
}
template <>
const RoundedProducts<float>* rounded_products();

bool is_amd();

// The place of a name in a list of kernels. It is the same for every set and dtype.
template <class Entry>
Index find(const List<Entry>& list, const std::string& name, const char* kind) {
    for (Index i = 0; i < list.size; ++i)
        if (name == list.entries[i].name) return i;
    throw std::invalid_argument(std::string("The native engine has no ") + kind + " '" + name +
                                "'.");
}

}  // namespace skmlp
