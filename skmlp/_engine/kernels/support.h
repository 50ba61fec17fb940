// Small tools for the code outside simd/: checks, ranges and aligned memory.
#pragma once

#include <algorithm>
#include <limits>
#include <memory>
#include <new>
#include <stdexcept>
#include <string>

#include "table.h"

namespace skmlp {

// Python sees a ValueError.
inline void require(bool condition, const char* message) {
    if (!condition) throw std::invalid_argument(message);
}

inline Index ceil_divide(Index a, Index b) { return (a + b - 1) / b; }
inline Index round_up(Index a, Index multiple) { return ceil_divide(a, multiple) * multiple; }

// A product of sizes. One too large for any memory throws, and Python sees a MemoryError.
inline Index times(Index a, Index b) {
    Index product;
    if (__builtin_mul_overflow(a, b, &product) || product > Index(1) << 48) throw std::bad_alloc();
    return product;
}

// GCC deletes a function that does nothing but prefetch. The empty statement counts as an effect.
inline void prefetch(const void* address) {
    __builtin_prefetch(address);
    asm volatile("");
}

// The start of an array. The processor foresees the rest of a long one by itself.
template <class T>
void prefetch(const T* values, Index count) {
    count = std::min<Index>(count, 512 / sizeof(T));
    for (Index i = 0; i < count; i += 64 / sizeof(T)) prefetch(values + i);
    prefetch(values + count - 1);
}

struct Range {
    Index begin, end;

    Index size() const { return end - begin; }
    // The part with this number, when the range is cut into parts of the given length.
    Range part(Index number, Index length) const {
        return {begin + number * length, std::min(end, begin + (number + 1) * length)};
    }
};

// Memory aligned to a cache line. It only grows, and growing loses its contents.
template <class T>
class Buffer {
  public:
    void reserve(Index size) {
        if (size <= size_) return;
        size_ = 0;
        memory_.reset();
        memory_.reset(new char[times(size, sizeof(T)) + LINE]);
        const auto address = reinterpret_cast<std::uintptr_t>(memory_.get());
        data_ = reinterpret_cast<T*>(memory_.get() + (LINE - address % LINE));
        size_ = size;
    }

    T* data() const { return data_; }

  private:
    static constexpr Index LINE = 64;
    std::unique_ptr<char[]> memory_;
    T* data_ = nullptr;
    Index size_ = 0;
};

}  // namespace skmlp
