// The floating-point mode that kernels run in.
#pragma once

#include <cstdint>

#if defined(__SSE2__)
#include <xmmintrin.h>
#endif

namespace skmlp {

// While it lives, this thread rounds to nearest and flushes denormals to zero. A running average
// of a dead unit decays into denormals, on which some processors are a hundred times slower.
class FloatMode {
  public:
    FloatMode() : saved_(get()) { set(KERNEL_MODE); }
    ~FloatMode() { set(saved_); }
    FloatMode(const FloatMode&) = delete;
    FloatMode& operator=(const FloatMode&) = delete;

  private:
#if defined(__SSE2__)
    static constexpr std::uint64_t KERNEL_MODE = 0x9FC0;  // both flushes on, all traps masked
    static std::uint64_t get() { return _mm_getcsr(); }
    static void set(std::uint64_t mode) { _mm_setcsr(unsigned(mode)); }
#elif defined(__aarch64__)
    static constexpr std::uint64_t KERNEL_MODE = 1 << 24;
    static std::uint64_t get() {
        std::uint64_t mode;
        asm volatile("mrs %0, fpcr" : "=r"(mode));
        return mode;
    }
    static void set(std::uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
    static constexpr std::uint64_t KERNEL_MODE = 0;
    static std::uint64_t get() { return 0; }
    static void set(std::uint64_t) {}
#endif

    std::uint64_t saved_;
};

}  // namespace skmlp
