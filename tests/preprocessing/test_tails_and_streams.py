"""Long tails, sparse columns, streams and wide categories."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from preprocessing.as_estimators import updated
from skmlp.preprocessing import TabularPreprocessor
from skmlp.preprocessing._context import TableContext

rng = np.random.default_rng(0)
LONG = np.column_stack([rng.lognormal(0, 2, (1000, 2)), rng.normal(size=1000)])


STREAM = TableContext(streamed=True)


def own(**params):
    return TabularPreprocessor(target_type="continuous", **params)


def test_a_line_in_a_long_tail_gets_an_unclipped_column():
    y = LONG[:, 1] + LONG[:, 2]
    fitted = own().fit(LONG, y)
    assert fitted.get_feature_names_out().tolist() == ["x0", "x1", "x2", "x1_unclipped"]
    x = LONG[:, 1]
    assert_allclose(fitted.transform(LONG)[:, 3], (x - x.mean()) / x.std())
    rows = [[1, 1e300, 0], [1, np.nan, 0], [1, 5, 0]]
    assert_allclose(fitted.transform(rows)[:2, 3], [(x.max() - x.mean()) / x.std(), 0])
    assert_allclose(fitted._derivative(rows)[2][:, 3], [0, 0, 1 / x.std()])
    assert own().fit_transform(LONG, np.log(x)).shape[1] == 3
    shards = [own()._summarize(LONG[s], y[s]) for s in (slice(0, 0), slice(500), slice(500, None))]
    assert_allclose(own()._fit_summaries(shards).transform(LONG), fitted.transform(LONG))


def test_sparse_years_and_wild_values_do_not_flatten_their_columns():
    dense = np.random.default_rng(0).normal(size=(500, 5))
    dense[:, 0], dense[:, 1] = np.round(2010 + 5 * dense[:, 0]), -100 + dense[:, 1]
    dense[::2, 2:], dense[:, 4] = 0, 7 * (dense[:, 4] > 0)
    dense[3, 2] = 1e6
    dense = np.pad(dense, [(0, 0), (0, 495)])
    X = sparse.csr_matrix(dense)
    fitted = own().fit(X)
    output = fitted.transform(X)
    assert output.nnz <= X.nnz and type(output) is type(X)
    assert (output.toarray()[4:, :5].std(axis=0) > 0.1).all()
    assert output[3, 2] == 6
    assert_allclose(output[:, 3:5].toarray(), dense[:, 3:5] / np.abs(dense[:, 3:5]).max(axis=0))
    assert_array_equal(fitted.transform(dense).toarray(), output.toarray())
    assert_allclose(fitted.transform([[0, np.nan] + [0] * 498]).toarray(), [[-6] + [0] * 499])
    moved = (fitted.transform(dense + 1e-3) - output).toarray() / 1e-3
    assert_allclose(fitted._derivative(X)[2], moved, atol=1e-8)


FIRST = pd.DataFrame({"flat": 5.0, "empty": np.nan, "one": "a", "two": ["p", "q"] * 2})
LATER = pd.DataFrame(
    {"flat": [5, 7, 9, 9], "empty": [10, 30, 20, np.nan], "one": [*"abcc"], "two": [*"pqr", None]}
)


def test_a_stream_reads_what_later_batches_bring():
    first = own().fit(FIRST, context=STREAM)
    saved, later = pickle.dumps(first), updated(first, pd.concat([LATER, LATER]))
    assert pickle.dumps(first) == saved
    assert_array_equal(later.transform(FIRST), first.transform(FIRST))
    assert not first.transform(LATER)[:, :2].any()
    output = pd.DataFrame(later.transform(LATER), columns=later.get_feature_names_out())
    assert_allclose(output["flat"], [0, 0.49, 0.95, 0.95], atol=0.005)
    assert_allclose(output["empty"], [-0.95, 0.95, 0, 0], atol=0.005)
    expected = [[0, 0, -1, 0, 0], [1, 0, 1, 0, 0], [0, 1, 0, 1, 0], [0, 1, 0, 0, 1]]
    assert_array_equal(output[["one_b", "one_c", "two_q", "two_r", "two_missing"]], expected)
    assert_array_equal(updated(later, LATER).transform(LATER), output)
    assert_array_equal(updated(first, LATER, [1, 0, 0, 0]).transform(LATER)[:, 2:18], 0)


def test_a_wide_column_of_a_stream_takes_new_levels():
    first = pd.DataFrame({"c": [f"v{k % 20}" for k in range(100)]})
    fitted = own().fit(first, np.arange(100) % 20, context=STREAM)
    rows = pd.DataFrame({"c": ["new", "new", "once"]})
    change = updated(fitted, rows).transform(rows) - fitted.transform(rows)
    assert_array_equal(change.sum(axis=1), [1, 1, 0])


def test_a_stream_names_what_it_cannot_take():
    fitted = own(max_categories=1).fit(FIRST, context=STREAM)
    with pytest.warns(UserWarning, match="'one' has more new levels"):
        updated(fitted, FIRST.assign(one=[*"wwxx"]))
    with pytest.warns(UserWarning, match="'empty' was empty .* only 16 levels"):
        updated(fitted, pd.concat([FIRST] * 10).assign(empty=[f"a{k % 20}" for k in range(40)]))


def test_target_means_take_the_place_of_most_one_hot_columns_of_a_wide_column():
    levels = np.repeat(np.arange(20), 50)
    X, y = pd.DataFrame({"shop": [chr(ord("a") + k) + "!" for k in levels]}), levels % 3.0

    def n_hot(preprocessor):
        return sum(name.endswith("!") for name in preprocessor.fit(X, y).get_feature_names_out())

    assert n_hot(own(max_categories=20)) == 20
    assert n_hot(own(max_categories=16)) == 4
    assert n_hot(own(max_categories=16, target_encoding=False)) == 16
