// The vector kernels, as a table of plain functions. Each instruction set fills one per dtype.
//
// Most kernels work on a "panel": the values of some units for `Kernels::panel` rows, stored unit
// by unit, so that vectors run along the rows. Panels are aligned to 64 bytes.
//
// This header is compiled with every instruction set's flags, so it must define no function:
// the linker would keep one copy, which might use instructions that the processor lacks.
#pragma once

#include <cstddef>
#include <cstdint>

namespace skmlp {

using Index = std::int64_t;

constexpr Index NARROW = 2, MAX_PANEL = 32, MAX_ORDERED_RAMPS = 256;

// Some units of one panel on their way forward. `factor` is null when nothing will flow back.
template <class T>
struct Units {
    Index count;
    T* value;
    T* factor;  // derivative of the value by what the unit was given
    T* gap;     // derivative of the value by the unit's learned slope or scale; null if it has none
};

struct Noise {
    std::uint32_t key;  // of the seed, the update and the layer
    double rate;
};

// The dropout on some units of one panel.
struct Mask {
    const std::uint32_t* positions;  // of the rows in their batch; null for no dropout
    Index first_unit;
    Noise noise;
};

template <class T>
struct Activation {
    const char* name;
    // Replaces sums by activated values, and in training drops some. `slopes` may be null.
    void (*apply)(const Units<T>&, const T* slopes, T flat_spot, const Mask& bernoulli);
};

template <class T>
struct Dropout {
    const char* name;
    // Null for Bernoulli's, which `Activation::apply` and `Kernels::scale` take on their way.
    void (*on_panel)(const Units<T>&, const Mask&);
    // On the stored values of one sparse row. Null for a kind that would fill the row in.
    void (*on_entries)(T* values, const std::uint32_t* units, Index count, std::uint32_t position,
                       Noise);
};

template <class T>
struct LossPanel {
    T* outputs;  // replaced by the derivative of the weighted loss, which is 0 past the last row
    const T* targets;
    const T* weights;  // null for ones
    const T* constants;
    Index n_rows, n_outputs, n_targets, n_constants;
    T parameter;
};

template <class T>
struct Loss {
    const char* name;
    bool (*accepts)(Index n_outputs, Index n_targets, Index n_constants);
    double (*weighted_sum)(const LossPanel<T>&);
};

struct RuleSettings {
    double beta_1, beta_2, epsilon, dampening, power;
    double first_step, growth, shrinkage, min_step, max_step;
    double momentum, rms;
    Index n_steps;
};

// From a summed gradient g to a finished one: scale·g + l2·w + l1·sign(w).
struct Finish {
    double scale, l2, l1;
};

// One update of one parameter block.
struct Step {
    Finish finish;
    double clip_value;   // 0 is off
    double clip_factor;  // what clipping by norm multiplies the gradient by
    double retained;     // the share of each weight that decay leaves
    double rate;
    double correction_1, root_correction_2;  // 1 − β₁ᵗ and √(1 − β₂ᵗ)
    bool first, cost_rose, measure_absolute;
};

// What the penalties need to know of some weights. `absolute` is measured only under an L1 penalty.
struct Magnitude {
    double squared, absolute;
};

template <class T>
struct Rule {
    const char* name;
    bool variant;
    Index n_slots;
    // Returns the magnitude of the new weights, with the same bits as `Kernels::measure`.
    using Apply = Magnitude (*)(T* weights, T* slots, Index slot_stride, const T* gradient,
                                Index count, const RuleSettings&, const Step&);
    Apply apply;
    // If not null, what takes the place of that for a hidden matrix. It only decays the weights,
    // and leaves a direction in the second slot, along which the whole matrix then steps.
    Apply aim;
};

// A row-major matrix with room after its rows and its columns.
template <class T>
struct Padded {
    const T* values;
    Index n_rows, n_columns, stride;
};

template <class T>
struct Quadratic {
    T constant, linear, square;
};

// The embedding of one column, or the gradient of its learned part.
template <class T>
struct Basis {
    T *frequency, *phase, *mixing;
    const T *ramp_start, *ramp_slope;
    Index n_waves, n_ramps, n_outputs;
    // Above 0 if each of so many ramps ends before the next starts, and any others are flat.
    Index n_ordered;
};

// The same units in consecutive panels.
template <class T>
struct Panels {
    const T* first;
    Index stride, n_rows;
};

constexpr Index MAX_LOOKUPS = 512;

// Some tokens of a table, each with its value and with the sum of its bag (or that sum's delta).
template <class T>
struct Lookups {
    Index count;
    Index tokens[MAX_LOOKUPS];
    T values[MAX_LOOKUPS];
    T* sums[MAX_LOOKUPS];
};

// One update of one table.
struct TableStep {
    Finish finish;
    double total_weight, rate, damping;
};

// A graph's nodes hold their values for this many panels together.
constexpr Index GRAPH_PANELS = 4;

// A graph whose nodes are its used input columns and then its units. Edges starts[u] to
// starts[u + 1] lead to unit u, each from the node that `places` gives.
struct Wiring {
    Index n_columns, n_hidden, n_units;
    const Index *starts, *places;
};

template <class Entry>
struct List {
    const Entry* entries;
    Index size;
};

template <class T>
struct Kernels {
    Index lanes, panel, tile_units;

    List<Activation<T>> activations;
    List<Dropout<T>> dropouts;
    List<Loss<T>> losses;
    List<Rule<T>> rules;

    // layout.h
    void (*gather)(T* panel, const T* matrix, Index width, const Index* rows, Index n_rows);
    void (*scatter)(T* matrix, Index row_stride, const T* panel, Index width, Index n_rows);
    void (*to_strips)(T* strips, Index strip_stride, const T* panel, Index first_unit,
                      Index n_units);

    // products.h
    void (*forward)(T* sums, Index n_units, const T* inputs, Index depth, const T* weights,
                    Index fan_out, const T* bias);
    void (*backward)(const Units<T>&, const T* deltas, const T* weights, Index fan_out);
    void (*wide_gradient)(T* gradient, Panels<T> inputs, Index n_inputs, const T* strips,
                          Index strip_stride, Index fan_out);
    void (*narrow_gradient)(T* gradient, Panels<T> inputs, Index n_inputs, const T* deltas,
                            Index fan_out);
    void (*sum_rows)(T* sums, Panels<T>, Index n_units);
    void (*sum_arrays)(T* sums, const T* first, Index stride, Index n_arrays, Index count);
    void (*add_scaled)(T* sums, const T* values, T factor, Index count);

    // squares.h
    void (*gram)(T* out, const Padded<T>&, Index strip, const Quadratic<T>&);
    void (*times_square)(T* out, const Padded<T>&, const T* square, Index strip);

    // inputs.h
    void (*scale)(const Units<T>&, const T* unscaled, const T* scales, const Mask& bernoulli);
    void (*split_gradient)(T* gradient, const T* weights, const T* scales, Index n_inputs,
                           Index fan_out);
    void (*embed)(T* outputs, Panels<T> column, const Basis<const T>&);
    void (*embedding_gradient)(const Basis<T>& gradient, Panels<T> column, const T* deltas,
                               const Basis<const T>&);

    // update.h
    void (*finish)(T* gradient, const T* weights, Index count, const Finish&);
    Magnitude (*measure)(const T* weights, Index count, bool absolute);
    double (*clipped_squares)(const T* gradient, Index count, double clip_value);
    void (*limit_norms)(T* weights, T* bias, Index fan_in, Index fan_out, Index n_units, T low,
                        T high);

    // stages/vector_tokens.h
    void (*sum_tokens)(const Lookups<T>&, const T* table, Index width);
    void (*token_gradient)(const Lookups<T>&, T* gradient, Index width);
    void (*step_tokens)(const Lookups<T>&, T* weights, T* squares, T* gradient, Index width,
                        const TableStep&);

    // graph/vector_passes.h
    void (*graph_forward)(const Wiring&, const T* weights, T* values, T* factors, Index n_panels,
                          const Activation<T>&, T flat_spot);
    void (*graph_backward)(const Wiring&, const T* weights, const T* values, const T* factors,
                           T* deltas, T* partial, Index n_panels);
    void (*collect_lanes)(T* sums, T* partial, Index count);

    // peak.h
    double (*multiply_adds)(Index rounds);
};

constexpr Index MAX_ROUNDED_UNITS = 2048, MAX_ROUNDED_ROWS = 1024;

// The products of a layer on inputs rounded to bfloat16. They are as those in `Kernels`, but the
// passes take several panels, all with one stride, and a panel fills half as much of a strip.
template <class T>
struct RoundedProducts {
    void (*forward)(T* sums, Index n_units, Panels<T> inputs, Index depth, const T* weights,
                    Index fan_out, const T* bias);
    void (*backward)(const Units<T>&, Panels<T> deltas, const T* weights, Index fan_out);
    decltype(Kernels<T>::to_strips) to_strips;
    decltype(Kernels<T>::wide_gradient) wide_gradient;
};

namespace avx512 {
const RoundedProducts<float>& rounded_products();  // needs AVX512_BF16 too
}

// Defined by each build of simd/table.cpp. Call one only where the processor has its instructions.
#define SKMLP_DECLARE_KERNELS(set)          \
    namespace set {                         \
    const Kernels<float>& kernels(float);   \
    const Kernels<double>& kernels(double); \
    }
SKMLP_DECLARE_KERNELS(baseline)
SKMLP_DECLARE_KERNELS(avx2)
SKMLP_DECLARE_KERNELS(avx512)
SKMLP_DECLARE_KERNELS(generic512)
#undef SKMLP_DECLARE_KERNELS

}  // namespace skmlp
