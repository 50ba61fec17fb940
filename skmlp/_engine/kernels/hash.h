// The hash behind every dropout mask: `mix` of noise.py, for one integer or a vector of them.
#pragma once

namespace skmlp {

// Static, so that code built for different instruction sets never shares a copy.
template <class Bits>
static inline Bits mix(Bits bits) {
    bits = (bits ^ (bits >> 16)) * 0x21F0AAADu;
    bits = (bits ^ (bits >> 15)) * 0x735A2D97u;
    return bits ^ (bits >> 15);
}

}  // namespace skmlp
