// The module skmlp._engine._core. native.py and threads.py are its only users.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <atomic>
#include <chrono>

#include "../dispatch.h"
#include "../pool.h"
#include "bindings.h"
#include "staged.h"

// The limit that threadpoolctl sets, through these two functions. 0 is none.
static std::atomic<int> thread_cap{0};

extern "C" NB_EXPORT int skmlp_get_thread_cap() { return thread_cap; }
extern "C" NB_EXPORT void skmlp_set_thread_cap(int cap) { thread_cap = cap; }

namespace skmlp::python {
namespace {

// Floating-point operations a second, in the best of a few short runs.
template <class T>
double peak_flops(Index n_threads) {
    const nb::gil_scoped_release released;
    Team team(n_threads);
    const Kernels<T>& table = kernels<T>();
    const Index n_tasks = 64 * team.size(), rounds = 10'000;
    const double flops = 2 * table.multiply_adds(rounds) * double(n_tasks);
    double best = 0;
    for (int attempt = 0; attempt < 20; ++attempt) {
        const auto start = std::chrono::steady_clock::now();
        team.run(n_tasks, [&](Index, Index) { table.multiply_adds(rounds); });
        const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
        best = std::max(best, flops / seconds.count());
    }
    return best;
}

template <class T>
void bind_data(nb::module_& module, const char* name) {
    nb::class_<Staged<T>>(module, name)
        .def(nb::init<nb::handle, nb::handle, nb::handle>(), nb::arg("X"), nb::arg("y").none(),
             nb::arg("weights").none())
        .def("total_weight", [](const Staged<T>& staged, nb::handle indices) {
            const Rows rows(indices, staged.data);
            const FloatMode mode;
            return staged.data.total_weight(rows.first, rows.count);
        });
}

}  // namespace
}  // namespace skmlp::python

NB_MODULE(_core, module) {
    using namespace skmlp;
    // Daemon threads may still hold engines when the interpreter ends.
    nanobind::set_leak_warnings(false);
    module.def("instruction_sets", instruction_sets);
    module.def("instruction_set", instruction_set);
    module.def("select_instruction_set", select_instruction_set);
    module.def("vector_bits", [] { return 32 * kernels<float>().lanes; });
    module.def("has_bfloat16", [] { return rounded_products<float>() != nullptr; });
    module.def("is_amd", is_amd);
    module.def("thread_cap", skmlp_get_thread_cap);
    module.def("peak_flops32", python::peak_flops<float>);
    module.def("peak_flops64", python::peak_flops<double>);
    python::bind_data<float>(module, "Data32");
    python::bind_data<double>(module, "Data64");
    python::bind_dense(module);
    python::bind_graph(module);
}
