// `Data` of settings.py, checked once and held in place.
#pragma once

#include "../data.h"
#include "arrays.h"

namespace skmlp::python {

template <class T>
class Staged {
  public:
    // X is an array, a CSR matrix or `Inputs`. The targets and the weights may be None.
    Staged(nb::handle X, nb::handle y, nb::handle weights) {
        if (PyObject_CheckBuffer(X.ptr())) {
            read_dense(X);
        } else if (nb::hasattr(X, "numbers")) {
            read_inputs(X);
        } else {
            read_sparse(X);
        }
        if (!y.is_none()) {
            targets_ = View(y, "y");
            data.targets = targets_.as<const T>({data.n_rows, ANY});
            data.n_targets = targets_.size(1);
        }
        if (!weights.is_none()) {
            weights_ = View(weights, "The rows' weights");
            data.weights = weights_.as<const T>({data.n_rows});
        }
    }

    Data<T> data;

  private:
    Staged() = default;

    void read_dense(nb::handle X) {
        values_ = View(X, "X");
        data.values = values_.as<const T>({ANY, ANY});
        data.n_rows = values_.size(0), data.n_inputs = values_.size(1);
    }

    void read_inputs(nb::handle X) {
        const nb::object numbers = X.attr("numbers"), tokens = X.attr("tokens");
        read_dense(numbers);
        if (!tokens.is_none()) {
            tokens_.reset(new Staged);
            tokens_->read_sparse(tokens);
            tokens_->data.note_order();
            data.tokens = &tokens_->data;
            require(data.tokens->n_rows == data.n_rows, "The tokens do not have the rows of X.");
        }
    }

    void read_sparse(nb::handle X) {
        require(nb::getattr(X, "format", nb::none()).equal(nb::str("csr")),
                "X must be an array or a CSR matrix.");
        const nb::object shape = X.attr("shape");
        require(nb::len(shape) == 2, "X must have two dimensions.");
        data.sparse = true;
        data.n_rows = nb::cast<Index>(shape[0]), data.n_inputs = nb::cast<Index>(shape[1]);
        require(0 <= data.n_rows && data.n_rows < std::numeric_limits<Index>::max() &&
                    data.n_inputs >= 0,
                "The sparse matrix X is damaged: its shape is out of range.");
        values_ = View(X.attr("data"), "X.data");
        columns_ = View(X.attr("indices"), "X.indices");
        row_starts_ = View(X.attr("indptr"), "X.indptr");
        data.values = values_.as<const T>({ANY});
        data.columns = indices(columns_, ANY);
        data.row_starts = indices(row_starts_, data.n_rows + 1);
        data.check_structure(std::min(values_.size(0), columns_.size(0)));
    }

    static Indices indices(const View& view, Index size) {
        if (view.holds<std::int32_t>()) return {view.as<const std::int32_t>({size}), false};
        return {view.as<const std::int64_t>({size}), true};
    }

    View values_, columns_, row_starts_, targets_, weights_;
    std::unique_ptr<Staged> tokens_;
};

// Indices of rows, all known to exist.
struct Rows {
    template <class T>
    Rows(nb::handle array, const Data<T>& data)
        : view(array, "rows"), first(view.as<const Index>({ANY})), count(view.size(0)) {
        data.check_rows(first, count);
    }

    const View view;
    const Index* const first;
    const Index count;
};

}  // namespace skmlp::python
