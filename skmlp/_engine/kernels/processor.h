// What this x86-64 processor and its operating system can run.
//
// __builtin_cpu_supports would say the same, but it needs a run-time library that Clang does not
// link on Windows.
#pragma once

namespace skmlp {

struct Processor {
    bool amd = false, avx2 = false, avx512 = false, bfloat16 = false;
};

inline Processor ask_processor() {
    Processor found;
#ifdef __x86_64__
    struct Registers {
        unsigned a, b, c, d;
    };
    const auto cpuid = [](unsigned leaf, unsigned subleaf) {
        Registers r;
        __asm__("cpuid" : "=a"(r.a), "=b"(r.b), "=c"(r.c), "=d"(r.d) : "a"(leaf), "c"(subleaf));
        return r;
    };
    const auto has = [](unsigned word, auto... bits) { return ((word >> bits & 1) && ...); };

    const Registers vendor = cpuid(0, 0);
    found.amd = vendor.b == 0x68747541;  // "Auth", of "AuthenticAMD"
    // FMA, the XGETBV instruction, and AVX.
    if (vendor.a < 7 || !has(cpuid(1, 0).c, 12, 27, 28)) return found;
    // The registers that the system saves: XMM and YMM; the masks and both parts of ZMM.
    unsigned saved, high;
    __asm__ volatile("xgetbv" : "=a"(saved), "=d"(high) : "c"(0));
    const Registers wide = cpuid(7, 0);
    found.avx2 = has(saved, 1, 2) && has(wide.b, 5);
    found.avx512 = found.avx2 && has(saved, 5, 6, 7) && has(wide.b, 16, 17, 31);  // F, DQ, VL
    found.bfloat16 = found.avx512 && has(wide.b, 30) && wide.a >= 1 && has(cpuid(7, 1).a, 5);
#endif
    return found;
}

}  // namespace skmlp
