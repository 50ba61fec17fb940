// The layered network's engine and predictions, as Python sees them.
#include "../dense/engine.h"
#include "engine.h"

namespace skmlp::python {
namespace {

using dense::Shape;

dense::Embedder read_embedder(nb::handle source) {
    auto view = [&](const char* name, const char* dtype) {
        return View(source.attr(name).attr("astype")(dtype), name);
    };
    const View columns = view("columns", "int64");
    const View starts = view("ramp_starts", "float64"), slopes = view("ramp_slopes", "float64");
    const Index* column = columns.as<const Index>({ANY});
    const double* start = starts.as<const double>({columns.size(0), ANY});
    const double* slope = slopes.as<const double>({columns.size(0), starts.size(1)});
    const Index size = starts.size(0) * starts.size(1);
    return {{column, column + columns.size(0)}, integer(source, "n_waves"), starts.size(1),
            integer(source, "n_outputs"),       {start, start + size},      {slope, slope + size}};
}

void read_shape(Shape* shape, nb::handle network) {
    std::vector<Index> widths, activations;
    for (nb::handle width : network.attr("widths")) widths.push_back(nb::cast<Index>(width));
    for (nb::handle name : network.attr("activations"))
        activations.push_back(find(kernels<float>().activations, text(name), "activation"));
    std::optional<dense::Embedder> embedder;
    if (!network.attr("embedder").is_none()) embedder = read_embedder(network.attr("embedder"));
    new (shape) Shape(integer(network, "n_inputs"), widths, activations, std::move(embedder),
                      flag(network, "input_scales"), flag(network, "slopes"));
}

template <class T>
void predict(const Shape& shape, nb::handle arrays, nb::handle X, Index n_threads,
             const View& out) {
    const Staged<T> staged(X, nb::none(), nb::none());
    dense::Model<T> model{kernels<T>(), shape, {}};
    model.check(staged.data);
    std::vector<View> views;
    views.reserve(shape.blocks.size());
    model.arrays.reserve(shape.blocks.size());
    for (const dense::Block& block : shape.blocks) {
        const char* name = block.name.c_str();
        model.arrays.push_back(
            views.emplace_back(arrays[name], name).as<const T>(block.dimensions));
    }
    T* outputs = out.as<T>({staged.data.n_rows, shape.n_outputs()});
    const nb::gil_scoped_release released;
    dense::predict<T>(model, staged.data, nullptr, staged.data.n_rows, n_threads, outputs);
}

}  // namespace

void bind_dense(nb::module_& module) {
    nb::class_<Shape>(module, "DenseShape").def("__init__", read_shape);
    bind_engine<float, Shape, dense::Engine<float>>(module, "DenseEngine32");
    bind_engine<double, Shape, dense::Engine<double>>(module, "DenseEngine64");
    module.def("predict_dense", [](const Shape& shape, nb::handle arrays, nb::handle X,
                                   Index n_threads, nb::handle out) {
        const View view(out, "out", true);
        (view.holds<float>() ? predict<float> : predict<double>)(shape, arrays, X, n_threads, view);
    });
}

}  // namespace skmlp::python
