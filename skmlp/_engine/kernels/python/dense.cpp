// The layered network's engine and predictions, as Python sees them.
#include <map>

#include "../dense/engine.h"
#include "../dense/ensemble.h"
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

std::vector<Range> read_fields(nb::handle stage) {
    std::vector<Range> fields;
    for (nb::handle field : stage.attr("fields"))
        fields.push_back({nb::cast<Index>(field[1]), nb::cast<Index>(field[2])});
    return fields;
}

// The values of an array of this shape.
template <class T>
std::vector<T> read_values(nb::handle array, const char* name, const std::vector<Index>& shape) {
    const View view(array.attr("astype")(sizeof(T) == 4 ? "float32" : "float64"), name);
    const T* values = view.as<const T>(shape);
    Index size = 1;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) size *= view.size(axis);
    return {values, values + size};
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
    {"linear_path",
     [](Shape& shape, nb::handle stage) { shape.add_linear_path(integer(stage, "n_inputs")); }},
    {"pooled",
     [](Shape& shape, nb::handle stage) {
         std::vector<Index> widths;
         for (nb::handle width : stage.attr("widths")) widths.push_back(nb::cast<Index>(width));
         shape.add_pooled(read_fields(stage), widths);
     }},
    {"token_path", [](Shape& shape, nb::handle stage) { shape.add_token_path(read_fields(stage)); }},
    {"products",
     [](Shape& shape, nb::handle stage) {
         const nb::object spread = stage.attr("spread");
         shape.add_products(read_fields(stage), read_values<double>(spread, "spread", {ANY, ANY}),
                            nb::len(spread));
     }},
    {"mute",
     [](Shape& shape, nb::handle stage) {
         shape.add_mute(read_values<double>(stage.attr("kept"), "kept", {ANY}));
     }},
    {"offset",
     [](Shape& shape, nb::handle stage) {
         auto read = [&](const char* name) { return read_values<double>(stage.attr(name), name, {ANY}); };
         shape.add_offset({integer(stage, "column"), read("scales"), read("shifts")});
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
    const nb::object limits = network.attr("limits");
    for (Index block = 0; block < Index(shape.blocks.size()); ++block) {
        const auto& [name, dimensions, start, size] = shape.blocks[block];
        const nb::object pair = limits.attr("get")(name);
        if (!pair.is_none())
            shape.limits.push_back({block, read_values<float>(pair[0], "limits", dimensions),
                                    read_values<float>(pair[1], "limits", dimensions)});
    }
    new (result) Shape(std::move(shape));
}

// The model reads the arrays in place, for as long as the views live.
template <class T>
dense::Model<T> read_model(const Shape& shape, nb::handle arrays, std::vector<View>& views) {
    dense::Model<T> model{kernels<T>(), shape, {}};
    model.arrays.reserve(shape.blocks.size());
    for (const dense::Block& block : shape.blocks) {
        const char* name = block.name.c_str();
        model.arrays.push_back(
            views.emplace_back(arrays[name], name).as<const T>(block.dimensions));
    }
    return model;
}

template <class T>
void predict(const Shape& shape, nb::handle arrays, nb::handle X, Index n_threads,
             const View& out) {
    const Staged<T> staged(X, nb::none(), nb::none());
    std::vector<View> views;
    const dense::Model<T> model = read_model<T>(shape, arrays, views);
    model.check(staged.data);
    T* outputs = out.as<T>({staged.data.n_rows, shape.n_outputs()});
    const nb::gil_scoped_release released;
    dense::predict<T>(model, staged.data, nullptr, staged.data.n_rows, n_threads, outputs);
}

// Each member is a shape, its arrays, the columns of X that it reads (None for all), and outputs.
template <class T>
void predict_together(const nb::tuple& given, nb::handle X, Index n_threads) {
    const Staged<T> staged(X, nb::none(), nb::none());
    const Data<T>& data = staged.data;
    std::vector<View> views;
    std::vector<dense::Member<T>> members;
    for (nb::handle item : given) {
        const auto parts = nb::cast<nb::tuple>(item);
        require(parts.size() == 4, "A member has four parts.");
        const Shape& shape = nb::cast<const Shape&>(parts[0]);
        const dense::Model<T> model = read_model<T>(shape, parts[1], views);
        std::vector<Range> columns = {{0, data.n_inputs}};
        Index n_columns = data.n_inputs;
        if (!parts[2].is_none()) {
            require(!data.sparse, "A network must read all the columns of sparse rows.");
            const View view(parts[2], "columns");
            const Index* places = view.as<const Index>({ANY});
            n_columns = view.size(0);
            columns = dense::runs_of(places, n_columns, data.n_inputs);
        }
        model.check(data, n_columns);
        const View& out = views.emplace_back(parts[3], "out", true);
        members.push_back({model, columns, out.as<T>({data.n_rows, shape.n_outputs()})});
    }
    const nb::gil_scoped_release released;
    if (!members.empty()) dense::predict_together(members, data, n_threads);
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
    module.def("predict_together32", predict_together<float>);
    module.def("predict_together64", predict_together<double>);
}

}  // namespace skmlp::python
