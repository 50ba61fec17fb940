// What the files of the Python module offer each other.
#pragma once

#include <nanobind/nanobind.h>

#include "../method.h"

namespace skmlp::python {

// Reads a `Method` of settings.py.
Method read_method(nanobind::handle method);

void bind_dense(nanobind::module_& module);
void bind_graph(nanobind::module_& module);

}  // namespace skmlp::python
