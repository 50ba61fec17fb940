#include "../dispatch.h"
#include "arrays.h"
#include "bindings.h"

namespace skmlp::python {
namespace {

void read_loss(nb::handle loss, Method& method) {
    if (!loss.attr("custom").is_none()) return;
    method.loss = find(kernels<float>().losses, text(loss.attr("name")), "loss");
    method.loss_parameter = number(loss, "parameter");
    const View constants(loss.attr("constants").attr("astype")("float64").attr("ravel")(),
                         "constants");
    const double* values = constants.as<const double>({ANY});
    method.loss_constants.assign(values, values + constants.size(0));
}

void read_rule(nb::handle rule, Method& method) {
    if (!rule.attr("custom").is_none()) return;
    const List<Rule<float>>& rules = kernels<float>().rules;
    const Index plain = find(rules, text(rule.attr("name")), "update rule");
    const bool has_variant = plain + 1 < rules.size && rules.entries[plain + 1].variant;
    method.rule = has_variant && flag(rule, "variant") ? plain + 1 : plain;
    const nb::object slots = rule.attr("slots");
    method.rule_settings = {
        number(rule, "beta_1"),   number(rule, "beta_2"),
        number(rule, "epsilon"),  number(rule, "dampening"),
        number(rule, "power"),    nb::len(slots) > 0 ? nb::cast<double>(slots[0]) : 0,
        number(rule, "growth"),   number(rule, "shrinkage"),
        number(rule, "min_step"), number(rule, "max_step"),
        number(rule, "momentum"), number(rule, "rms"),
        integer(rule, "n_steps"),
    };
}

}  // namespace

Method read_method(nb::handle source) {
    Method method = {};
    read_loss(source.attr("loss"), method);
    read_rule(source.attr("rule"), method);
    for (nb::handle block : source.attr("blocks")) {
        const nb::object matrix = block.attr("matrix");
        auto side = [&](int axis) { return matrix.is_none() ? 0 : nb::cast<Index>(matrix[axis]); };
        method.blocks.push_back({number(block, "rate"), number(block, "decay"),
                                 number(block, "alpha"), number(block, "l1"), number(block, "l2"),
                                 flag(block, "frozen"), side(0), side(1)});
        const nb::object table = block.attr("table");
        method.blocks.back().table = {number(table, "damping"), number(table, "dropout"),
                                      number(table, "gain")};
    }
    for (nb::handle dropout : source.attr("dropouts")) {
        const Index kind = find(kernels<float>().dropouts, text(dropout.attr("kind")), "dropout");
        method.dropouts.push_back({integer(dropout, "layer"), kind, number(dropout, "rate")});
    }
    for (nb::handle norm : source.attr("norms"))
        method.norms.push_back({integer(norm, "layer"), number(norm, "min_norm"),
                                number(norm, "max_norm"), flag(norm, "include_bias")});
    for (nb::handle layer : source.attr("rounded_layers"))
        method.rounded_layers.push_back(nb::cast<Index>(layer));
    method.clip_value = number(source, "clip_value");
    method.clip_norm = number(source, "clip_norm");
    method.flat_spot = number(source, "flat_spot");
    return method;
}

}  // namespace skmlp::python
