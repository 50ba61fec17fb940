// `Method` of settings.py, with its names looked up in the lists of kernels.
#pragma once

#include <optional>
#include <vector>

#include "hash.h"
#include "table.h"

namespace skmlp {

struct TableSettings {
    double damping, dropout, gain;
};

struct BlockSettings {
    double rate, decay, alpha, l1, l2;
    bool frozen;
    Index fan_in, fan_out;  // of `matrix`, or 0
    TableSettings table = {};
};

struct DropoutSettings {
    Index layer, kind;
    double rate;

    Noise noise(std::uint32_t seed, Index update, double strength) const {
        return {mix(mix(mix(seed) + std::uint32_t(update)) + std::uint32_t(layer)),
                rate * strength};
    }
};

struct NormSettings {
    Index layer;
    double min_norm, max_norm;
    bool include_bias;
};

struct Method {
    std::optional<Index> loss, rule;  // none for a user's function
    double loss_parameter;
    std::vector<double> loss_constants;
    RuleSettings rule_settings;
    std::vector<BlockSettings> blocks;
    std::vector<DropoutSettings> dropouts;
    std::vector<NormSettings> norms;
    std::vector<Index> rounded_layers;
    double clip_value, clip_norm, flat_spot;
};

}  // namespace skmlp
