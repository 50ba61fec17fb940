"""Copied and interpolated rows are traced to their originals, but rows that recur are not."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

from skmlp.preprocessing import TabularPreprocessor
from skmlp.preprocessing._fold_encoding.originals import find_originals

N = 600
rng = np.random.default_rng(0)
MEASURED, ROUNDED = rng.normal(size=(N, 8)), rng.integers(12, size=(N, 6)).astype(float)
RARE, AMOUNTS = 1.0 * (rng.random(N) < 0.08), rng.normal(size=N)
OWN, POSITIVE = np.arange(N), np.flatnonzero(RARE)


def originals(X, y, has_classes=True):
    encoder = TabularPreprocessor(dtype="float32").fit(X, y).table_encoder_
    found = find_originals(encoder, X, encoder.transform_training(X, y, None), y, has_classes)
    return np.arange(len(y)) if found is None else found


def smote(X, y, n_made):
    """The rows and labels with further positive rows, and each made row's two parents."""
    rng, rare = np.random.default_rng(1), np.flatnonzero(y)
    near = NearestNeighbors(n_neighbors=5).fit(X[rare]).kneighbors(return_distance=False)
    own = rng.integers(len(rare), size=n_made)
    parents = rare[own], rare[near[own, rng.integers(5, size=n_made)]]
    made = X[parents[0]] + rng.random((n_made, 1), X.dtype) * (X[parents[1]] - X[parents[0]])
    return np.r_[X, made], np.r_[y, np.ones(n_made)], np.array(parents)


@pytest.mark.parametrize(
    "X", [MEASURED, ROUNDED, sparse.csr_array(MEASURED.clip(0) + ROUNDED[:, :1])]
)
@pytest.mark.parametrize(
    "copied",
    [
        POSITIVE.repeat(5),
        rng.choice(POSITIVE, 30),
        rng.choice(POSITIVE, 500),
        OWN[:30].repeat(6),
        OWN[:150],
        OWN,
    ],
)
def test_oversampled_and_joined_rows_are_copies_at_any_share(X, copied):
    rows = np.r_[OWN, copied]
    assert_array_equal(originals(X[rows], RARE[rows]), rows)


@pytest.mark.parametrize("copied", [OWN[:1], rng.integers(N, size=60), rng.integers(N, size=900)])
def test_any_repeat_of_an_unrounded_measurement_is_a_copy(copied):
    rows = np.r_[OWN, copied]
    assert_array_equal(originals(MEASURED[rows], AMOUNTS[rows], False), rows)


def test_target_encoding_does_not_hide_copies_and_neither_does_a_row_id():
    rows = np.r_[OWN, POSITIVE.repeat(5)]
    X = pd.DataFrame({"shop": OWN % 200, "item": OWN // 7}).astype("category").iloc[rows]
    X["order"] = [f"A{k}" for k in range(len(rows))]
    with pytest.warns(UserWarning, match="order"):
        assert_array_equal(originals(X, RARE[rows]), rows)


@pytest.mark.parametrize(("X", "noise"), [(ROUNDED, 0), (ROUNDED, 0.05), (MEASURED, 0.05)])
@pytest.mark.parametrize("n_rows", [200, 3000])
def test_rows_that_recur_by_nature_are_no_copies(X, noise, n_rows):
    rng = np.random.default_rng(n_rows)
    rows = rng.integers(300, size=n_rows)
    y = 1.0 * ((AMOUNTS[rows] > 0) ^ (rng.random(n_rows) < noise))
    assert_array_equal(originals(X[rows], y), np.arange(n_rows))


def test_a_join_is_found_among_rows_that_recur_by_nature():
    rows = np.r_[OWN, OWN[100:160], OWN[:30].repeat(6)]
    y = np.r_[RARE, rng.integers(2, size=60), RARE[:30].repeat(6)]
    assert_array_equal(originals(ROUNDED[rows], y), np.r_[np.arange(N + 60), OWN[:30].repeat(6)])


def test_a_truth_table_and_one_very_common_row_are_no_copies():
    bits = np.tile(np.arange(64)[:, None] >> np.arange(6) & 1, (10, 1))
    assert_array_equal(originals(bits, bits.sum(axis=1) % 2), np.arange(640))
    rows = np.where(OWN % 3, OWN, 0)
    assert_array_equal(originals(MEASURED[rows], RARE[rows]), OWN)


@pytest.mark.parametrize("n_made", [15, 500, 5000])
@pytest.mark.parametrize("X", [MEASURED, (MEASURED * 10.0 ** np.arange(8)).astype("f4"), ROUNDED])
def test_interpolated_rows_are_traced_to_real_ones(X, n_made):
    X, y, _ = smote(X, RARE, n_made)
    found = originals(X, y)
    assert_array_equal(found[:N], OWN)
    assert np.isin(found[N:], POSITIVE).mean() > 0.9


def test_an_interpolated_row_goes_with_one_of_its_parents_also_in_a_wide_sparse_matrix():
    words = sparse.random(N, 500, 0.05, random_state=0).toarray()
    for X, form, share in (MEASURED, np.asarray, 0.95), (words, sparse.csr_array, 0.9):
        X, y, parents = smote(X, RARE, 400)
        assert (originals(form(X), y)[N:] == parents).any(axis=0).mean() > share


@pytest.mark.parametrize(
    "positives",
    [
        MEASURED[:, :1] * [1, 0.2, 3],
        MEASURED[:, :3] * (OWN[:, None] % 3 == np.arange(3)),
        np.column_stack([OWN % 10, OWN // 10 % 10, OWN // 100]) / 7,
    ],
    ids=["a line", "axes", "a grid"],
)
def test_a_class_that_is_in_line_by_nature_was_not_interpolated(positives):
    X, y = np.r_[MEASURED[:, 3:6], positives], np.repeat([0.0, 1.0], N)
    assert_array_equal(originals(X, y), np.arange(2 * N))
