"""Scaling of numeric columns, dense and sparse, and its derivative."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler, normalize

from skmlp.preprocessing import AffineScaler, TabularPreprocessor

X = np.random.default_rng(0).lognormal(size=(200, 3))
WEIGHTS = np.random.default_rng(1).integers(0, 4, 200)
each_transformer = pytest.mark.parametrize(
    "transformer",
    [
        TabularPreprocessor(),
        TabularPreprocessor(scaling="standard", clip=None),
        AffineScaler(),
        AffineScaler("minmax"),
        AffineScaler("mean"),
    ],
    ids=repr,
)


def test_robust_scaling_follows_the_formula():
    first, median, third = np.quantile(X, [0.25, 0.5, 0.75], 0, method="averaged_inverted_cdf")
    z = (X - median) / (third - first)
    assert_allclose(TabularPreprocessor(clip=None).fit_transform(X), z)
    assert_allclose(TabularPreprocessor().fit_transform(X), z / np.sqrt(1 + (z / 3) ** 2))


def test_scalers_agree_with_scikit_learn_over_several_chunks():
    rng = np.random.default_rng(0)
    data, weights = rng.normal(5, 2, (1000, 300)), rng.random(1000)
    expected = StandardScaler().fit_transform(data, sample_weight=weights)
    for ours in AffineScaler(), TabularPreprocessor(scaling="standard", clip=None):
        assert_allclose(ours.fit_transform(data, sample_weight=weights), expected, atol=1e-12)
    expected = MinMaxScaler((-1, 1)).fit_transform(data)
    assert_allclose(AffineScaler("minmax").fit_transform(data), expected, atol=1e-12)
    expected = data / np.average(data, axis=0, weights=weights)
    assert_allclose(AffineScaler("mean").fit_transform(data, sample_weight=weights), expected)


@each_transformer
@pytest.mark.parametrize("unit", [1e200, 1e-200, 1e306])
def test_units_do_not_matter(transformer, unit):
    assert_allclose(transformer.fit_transform(X * unit), transformer.fit_transform(X), atol=1e-12)


@each_transformer
def test_weights_act_as_repeats_in_any_unit(transformer):
    expected = transformer.fit(X.repeat(WEIGHTS, axis=0)).transform(X)
    for unit in 1, 1e-30:
        fitted = transformer.fit(X, sample_weight=WEIGHTS * unit)
        assert_allclose(fitted.transform(X), expected, atol=1e-12)


def test_timestamps_keep_their_digits_in_float32():
    output = TabularPreprocessor(dtype="float32").fit_transform(1.7e9 + X)
    assert output.dtype == np.float32 and output.flags.c_contiguous
    assert_allclose(output, TabularPreprocessor().fit_transform(X), atol=1e-5)


def test_an_outlier_does_not_flatten_a_column_of_mostly_zeros():
    column = np.array([0] * 96 + [10, 20, 20, 1e12])[:, None]
    assert_allclose(TabularPreprocessor(clip=None).fit_transform(column)[95:98, 0], [0, 0.5, 1])


def test_a_value_that_the_sample_misses_still_counts():
    column = np.zeros((400_000, 1))
    for row in 5, 6:
        column[:] = 0
        column[row] = 8
        assert TabularPreprocessor(clip=None).fit(column).transform([[4]]) == 0.5


def test_gaps():
    train = pd.DataFrame({"a": [1, 2, 9, np.nan], "b": [1, 2, 3, 10], "c": [7, 7, np.nan, 7]})
    for scaling in "robust", "standard":
        fitted = TabularPreprocessor(scaling=scaling).fit(train)
        assert list(fitted.get_feature_names_out()) == ["a", "b", "a_missing", "c_missing"]
        gaps, medians = fitted.transform(
            pd.DataFrame({"a": [None, 2], "b": [None, 2.5], "c": [None, 7]})
        )
        assert_array_equal(gaps, [*medians[:2], 1, 1])
        assert_array_equal(medians[2:], 0)


def test_useless_columns_leave_one_output():
    train = pd.DataFrame({"constant": [0.3, 0.1 + 0.2], "empty": np.nan, "word": "a"})
    fitted = TabularPreprocessor().fit(train)
    assert_array_equal(fitted.transform(train.assign(empty="text", constant=5)), [[0], [0]])
    assert_allclose(AffineScaler().fit_transform(train[["constant"]]), 0, atol=1e-15)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(arrays(float, (9, 2), elements=st.floats(allow_infinity=False)), st.booleans())
def test_any_finite_input_gives_bounded_output(data, robust):
    fitted = TabularPreprocessor(scaling="robust" if robust else "standard").fit(data[:6])
    assert (np.abs(fitted.transform(data)) <= 3 + 1e-12).all()


@pytest.mark.parametrize("method", ["standard", "minmax", "mean"])
def test_inverse_transform(method):
    data = np.column_stack([X * 1e200, np.full(200, 4.0), np.zeros(200)])
    fitted = AffineScaler(method).fit(data)
    assert_allclose(fitted.inverse_transform(fitted.transform(data)), data, rtol=1e-10)
    with pytest.raises(ValueError, match="expecting 5 features"):
        fitted.inverse_transform(data[:, :1])


@pytest.mark.parametrize("value", [np.nan, None, np.inf, "2"])
def test_affine_scaler_refuses_by_name(value):
    bad = pd.DataFrame({"a": [1, 2], "b": [1, value]})
    with pytest.raises(ValueError, match="Column 'b'"):
        AffineScaler().fit(bad)
    with pytest.raises(ValueError, match="Column 'b'"):
        AffineScaler().fit(bad.assign(b=1)).transform(bad)


def test_sparse_scaling():
    counts = sparse.csr_array(np.random.default_rng(0).poisson(0.05, (50, 500)) * 3)
    expected = MaxAbsScaler().fit_transform(counts).toarray()
    for transformer in TabularPreprocessor(), AffineScaler():
        output = transformer.fit_transform(counts.tocsc())
        assert output.format == "csr"
        assert_allclose(output.toarray(), expected)
    assert_allclose(transformer.inverse_transform(output).toarray(), counts.toarray())
    unit_rows = normalize(counts)
    assert (TabularPreprocessor().fit_transform(unit_rows) != unit_rows).nnz == 0


@each_transformer
def test_sparse_and_dense_rows_are_interchangeable(transformer):
    dense = X * (X > 1)
    compressed = sparse.csr_matrix(dense)
    transformer.fit(compressed)
    assert (transformer.transform(dense) != transformer.transform(compressed)).nnz == 0
    transformer.fit(dense)
    assert_array_equal(transformer.transform(compressed), transformer.transform(dense))
    assert_array_equal(compressed.toarray(), dense)


def test_sparse_duplicates_gaps_and_infinity():
    matrix = sparse.csr_array(([2, 2, np.nan, 2], [0, 0, 1, 0], [0, 3, 4]), shape=(2, 500))
    assert_array_equal(
        TabularPreprocessor().fit_transform(matrix).toarray()[:, :2], [[1, 0], [0.5, 0]]
    )
    assert matrix.nnz == 4
    with pytest.raises(ValueError, match="Column 1 contains NaN"):
        AffineScaler().fit(matrix)
    with pytest.raises(ValueError, match="Column 1 contains infinity"):
        TabularPreprocessor().fit(sparse.csr_array([[0, np.inf]]))


@each_transformer
def test_derivative_matches_finite_differences(transformer):
    data = np.column_stack([np.ones(200), X])
    _, sources, slopes = transformer.fit(data)._derivative(data)
    for column, step in enumerate(np.eye(4) * 1e-6):
        change = transformer.transform(data + step) - transformer.transform(data - step)
        assert_allclose(slopes * (sources == column), change / 2e-6, atol=1e-7)


def test_derivative_of_a_mixed_table():
    when = pd.date_range("2020", periods=40, freq="401h")
    data = pd.DataFrame({"word": ["a", "b"] * 20, "when": when, "x": [np.nan, *range(39)]})
    fitted = TabularPreprocessor().fit(data)
    _, sources, slopes = fitted._derivative(data)
    second = pd.Timedelta(1, "s")
    later, earlier = (fitted.transform(data.assign(when=when + s)) for s in (second, -second))
    assert_allclose(slopes[:, sources == 1], (later - earlier)[:, sources == 1] / 2, 1e-5, 1e-14)
    assert np.isnan(slopes[:, sources == 0]).all()
    assert_array_equal(slopes[0, sources == 2], [np.nan, 0])


@pytest.mark.parametrize("transformer", [TabularPreprocessor, AffineScaler])
def test_a_mapped_file_is_never_copied_whole(transformer, tmp_path):
    np.save(tmp_path / "X.npy", np.random.default_rng(0).random((1_000_000, 4), np.float32))
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    tracemalloc.start()
    output = transformer(dtype="float32").fit_transform(mapped)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * output.nbytes
