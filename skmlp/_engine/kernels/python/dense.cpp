// The layered network's engine and predictions, as Python sees them.
#include <map>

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

// How each kind of stage, by its tag, joins a shape.
const std::map<std::string, void (*)(Shape&, nb::handle)> STAGES = {
    {"embedder", [](Shape& shape, nb::handle stage) { shape.add_embedder(read_embedder(stage)); }},
    {"scales", [](Shape& shape, nb::handle) { shape.add_scales(); }},
    {"linear",
     [](Shape& shape, nb::handle stage) {
         shape.add_linear(integer(stage, "layer"), integer(stage, "n_units"));
     }},
    {"nonlinearity",
     [](Shape& shape, nb::handle stage) {
         const std::string name = text(stage.attr("activation"));
         shape.add_nonlinearity(integer(stage, "layer"),
                                find(kernels<float>().activations, name, "activation"),
                                flag(stage, "slopes"));
     }},
};

void read_shape(Shape* result, nb::handle network) {
    Shape shape(integer(network, "n_inputs"));
    for (nb::handle stage : network.attr("stages")) {
        const auto kind = STAGES.find(text(stage.attr("tag")));
        require(kind != STAGES.end(), "The kernels do not know one of the network's stages.");
        kind->second(shape, stage);
    }
    shape.expect(shape.ends_in_sums());
    new (result) Shape(std::move(shape));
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
