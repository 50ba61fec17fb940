// Checked views of Python's arrays. Every pointer that the kernels use comes through here.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>

#include <cstring>
#include <initializer_list>
#include <type_traits>
#include <utility>

#include "../support.h"

namespace skmlp::python {

namespace nb = nanobind;

constexpr Index ANY = -1;

// Attributes of any Python type that converts. Never wrap `object.attr(name)` in nb::float_ or the
// like: that reinterprets the object without converting or checking it.
inline double number(nb::handle object, const char* name) {
    return nb::cast<double>(object.attr(name));
}
inline Index integer(nb::handle object, const char* name) {
    return nb::cast<Index>(object.attr(name));
}
inline bool flag(nb::handle object, const char* name) {
    const int truth = PyObject_IsTrue(nb::getattr(object, name).ptr());
    if (truth < 0) throw nb::python_error();
    return truth;
}
inline std::string text(nb::handle value) { return nb::cast<std::string>(value); }

// Holds a C-ordered, aligned array's memory in place. Make and destroy it under the GIL.
class View {
  public:
    View() = default;
    View(View&& other) noexcept { *this = std::move(other); }
    View& operator=(View&& other) noexcept {
        std::swap(buffer_, other.buffer_);
        std::swap(name_, other.name_);
        return *this;
    }

    // An array that is only read is copied if it is laid out in any other way.
    View(nb::handle array, const char* name, bool writable = false) : name_(name) {
        acquire(array, writable);
        if (usable()) return;
        if (writable) fail("must be a contiguous, aligned array");
        const auto copy = nb::module_::import_("numpy").attr("require")(array, nb::none(), "CA");
        acquire(copy, false);
        if (!usable()) fail("must be an array of numbers");
    }

    Index size(int axis) const { return buffer_->shape[axis]; }

    template <class T>
    bool holds() const {
        const char* format = buffer_->format + std::strspn(buffer_->format, "@=");
        const char* codes = std::is_floating_point_v<T> ? "fd" : "ilq";
        return buffer_->itemsize == sizeof(T) && std::strlen(format) == 1 &&
               std::strchr(codes, format[0]);
    }

    // The values, once the dtype and the shape are known to be these.
    template <class T, class Sizes = std::initializer_list<Index>>
    T* as(const Sizes& shape) const {
        if (!holds<T>())
            fail(std::string("must have dtype ") + (std::is_floating_point_v<T> ? "float" : "int") +
                 std::to_string(8 * sizeof(T)));
        auto fits = [](Index wanted, Index found) { return wanted == ANY || wanted == found; };
        const Py_ssize_t* found = buffer_->shape;
        if (Index(shape.size()) != buffer_->ndim ||
            !std::equal(shape.begin(), shape.end(), found, fits))
            fail("must have shape " + sizes(shape.begin(), shape.end()) + ", not " +
                 sizes(found, found + buffer_->ndim));
        return static_cast<T*>(buffer_->buf);
    }

  private:
    struct Release {
        void operator()(Py_buffer* buffer) const {
            PyBuffer_Release(buffer);
            delete buffer;
        }
    };

    void acquire(nb::handle array, bool writable) {
        buffer_.reset(new Py_buffer{});
        if (PyObject_GetBuffer(array.ptr(), buffer_.get(),
                               writable ? PyBUF_RECORDS : PyBUF_RECORDS_RO))
            throw nb::python_error();
    }

    bool usable() const {
        const auto address = reinterpret_cast<std::uintptr_t>(buffer_->buf);
        return buffer_->format && buffer_->itemsize > 0 &&
               PyBuffer_IsContiguous(buffer_.get(), 'C') &&
               (buffer_->len == 0 || address % buffer_->itemsize == 0);
    }

    [[noreturn]] void fail(const std::string& problem) const {
        throw std::invalid_argument(name_ + (" " + problem + "."));
    }

    template <class Iterator>
    static std::string sizes(Iterator begin, Iterator end) {
        std::string list;
        for (auto size = begin; size != end; ++size)
            list += (size == begin ? "" : ", ") + (*size == ANY ? "any" : std::to_string(*size));
        return "(" + list + ")";
    }

    std::unique_ptr<Py_buffer, Release> buffer_;
    const char* name_ = "";
};

}  // namespace skmlp::python
