// `orthogonalize` of rules.py, for one weight matrix, with the memory that it needs.
#pragma once

#include <cmath>

#include "pool.h"
#include "support.h"

namespace skmlp {

template <class T>
class Orthogonalizer {
  public:
    Orthogonalizer(const Kernels<T>& kernels, Index fan_in, Index fan_out)
        : kernels_(kernels),
          transposed_(fan_in < fan_out),
          n_long_(std::max(fan_in, fan_out)),
          n_short_(std::min(fan_in, fan_out)),
          n_strips_(ceil_divide(n_short_, kernels.panel)),
          // Rows a power of two apart would compete for the same few sets of the cache.
          stride_(round_up(n_strips_ * kernels.panel, 32) + 16),
          tall_size_(times(round_up(n_long_, kernels.panel), stride_)),
          square_size_(times(n_strips_ * kernels.panel, stride_)) {
        memory_.reserve(2 * (tall_size_ + square_size_));
    }

    // Multiply-adds of one step.
    double work() const { return double(n_short_) * n_short_ * (1.5 * n_long_ + 0.5 * n_short_); }

    // Adds the direction to the weights, made orthogonal and then of about this root mean square.
    void add(Team& team, T* weights, const T* direction, Index n_steps, double size) const {
        T *x = memory_.data(), *next = x + tall_size_;
        T *gram = next + tall_size_, *factor = gram + square_size_;
        const double norm =
            std::sqrt(kernels_.measure(direction, n_long_ * n_short_, false).squared);
        read(x, direction, T(1 / std::max(norm, 1e-7)));
        for (Index step = 0; step < n_steps; ++step, std::swap(x, next)) {
            const Padded<T> tall = {x, n_long_, n_short_, stride_};
            const Padded<T> square = {gram, n_short_, n_short_, stride_};
            team.run(n_strips_, [&](Index strip, Index) { kernels_.gram(gram, tall, strip, {}); });
            team.run(n_strips_, [&](Index strip, Index) {
                kernels_.gram(factor, square, strip, {T(3.4445), T(-4.7750), T(2.0315)});
            });
            team.run(n_strips_,
                     [&](Index strip, Index) { kernels_.times_square(next, tall, factor, strip); });
        }
        write(weights, x, T(size * std::sqrt(double(n_long_))));
    }

  private:
    void read(T* x, const T* matrix, T scale) const {
        std::fill_n(x, tall_size_, T(0));
        for (Index i = 0; i < n_long_; ++i, x += stride_)
            if (transposed_)
                for (Index j = 0; j < n_short_; ++j) x[j] = scale * matrix[j * n_long_ + i];
            else
                kernels_.add_scaled(x, matrix + i * n_short_, scale, n_short_);
    }

    void write(T* matrix, const T* x, T scale) const {
        for (Index i = 0; i < n_long_; ++i, x += stride_)
            if (transposed_)
                for (Index j = 0; j < n_short_; ++j) matrix[j * n_long_ + i] += scale * x[j];
            else
                kernels_.add_scaled(matrix + i * n_short_, x, scale, n_short_);
    }

    const Kernels<T>& kernels_;
    const bool transposed_;  // The work is done on a tall matrix, whose xᵀx is the smaller square.
    const Index n_long_, n_short_, n_strips_, stride_, tall_size_, square_size_;
    Buffer<T> memory_;
};

}  // namespace skmlp
