"""One-hot columns, frequencies and target means."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import OneHotEncoder

from skmlp.preprocessing import TabularPreprocessor
from skmlp.preprocessing._encoders import counts as _counts

pytestmark = pytest.mark.filterwarnings("error")


def table(values, dtype=None):
    return pd.DataFrame({"c": pd.Series(values, dtype=dtype)})


def wide(n_rows=3000, n_levels=300):
    rng = np.random.default_rng(0)
    codes = rng.integers(n_levels, size=n_rows)
    return table([f"v{code}" for code in codes]), codes, rng


def test_one_hot_agrees_with_scikit_learn():
    train, new = table(list("bcabca")), table([*"cab", "unseen", None])
    expected = OneHotEncoder(handle_unknown="ignore").fit(train).transform(new).toarray()
    assert_array_equal(TabularPreprocessor().fit(train).transform(new), expected)


def test_two_levels_make_one_column():
    fitted = TabularPreprocessor().fit(table(["no", "yes"]))
    assert list(fitted.get_feature_names_out()) == ["c_yes"]
    assert_array_equal(fitted.transform(table(["yes", "no", "maybe"])), [[1], [-1], [0]])


@pytest.mark.parametrize(
    "spellings",
    [
        [
            [1, 2, 30],
            [1.0, 2.0, 30.0],
            ["1", "2", "30"],
            ["1.0", "2.0", "30.0"],
            ["01", "02", "30"],
        ],
        [[0.1, 0.2, 0.3], np.float32([0.1, 0.2, 0.3]), ["0.1", "0.2", "0.3"]],
        [[True, False, True], [1, 0, 1], ["True", "False", "True"], ["true", "false", "true"]],
        [["é", "a", "b"], ["e\u0301", "a", "b"]],
    ],
)
def test_the_same_levels_in_another_dtype(spellings):
    for other in spellings[1:]:
        for train, new in (spellings[0], other), (other, spellings[0]):
            fitted = TabularPreprocessor(categorical_features=[0]).fit(table(train))
            assert_array_equal(fitted.transform(table(new)), fitted.transform(table(train)))


EQUAL_LEVELS = [
    (["TRUE", "FALSE", "maybe"], ["True", "false", "maybe"]),
    (["101", "-202", "x"], ["101.0", "-202.0", "x"]),
    (pd.cut([1, 6, 9], [0, 5, 7, 10]), pd.cut([1, 6, 9], [0.0, 5.0, 7.0, 10.0])),
    ([(1, 2.5), (2, 3), (0, 0)], [(1.0, 2.5), (2.0, 3.0), (0.0, 0.0)]),
]


@pytest.mark.parametrize(("one", "other"), EQUAL_LEVELS + [pair[::-1] for pair in EQUAL_LEVELS])
def test_equal_values_are_one_level(one, other):
    fitted = TabularPreprocessor(categorical_features=[0]).fit(table(one))
    assert_array_equal(fitted.transform(table(other)), fitted.transform(table(one)))
    both = fitted.fit_transform(table([*one, *other], object))
    assert both.shape == (6, 3)
    assert_array_equal(both[:3], both[3:])


def test_codes_and_versions_stay_apart():
    levels = ["7", "07", "1.1", "1.10", "v1", "v1.0"]
    assert TabularPreprocessor(categorical_features=[0]).fit_transform(table(levels)).shape == (
        6,
        6,
    )


def test_a_column_that_stops_matching_is_named():
    fitted = TabularPreprocessor().fit(table(["Oslo", "Lima", "Pune", None]))
    with pytest.warns(UserWarning, match="Column 'c' has hardly any.*'NO'"):
        fitted.transform(table(["NO"] * 20 + [None] * 40 + ["Lima"]))
    for quiet in (
        ["Rome"],
        ["Rome"] * 20 + ["Lima"] * 5,
        [None] * 9,
        ["Rome"] * 140_000 + ["Lima"] * 20_000,
    ):
        fitted.transform(table(quiet))


def test_a_number_with_two_spellings_is_refused():
    fitted = TabularPreprocessor().fit(table(["07", "007", "a"], "category"))
    with pytest.raises(ValueError, match="Column 'c' held text"):
        fitted.transform(table([7]))


def test_long_integers_stay_distinct_beside_floats():
    train = table(2**60 + np.arange(3)).assign(x=0.5)
    fitted = TabularPreprocessor(categorical_features=["c"]).fit(train)
    assert_array_equal(fitted.transform(train), np.eye(3))
    assert_array_equal(fitted.transform(train[1:2]), [[0, 1, 0]])


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        ("from_dtype", [False, True, True]),
        (["a"], [True, False, True]),
        ([0], [True, False, True]),
        ([True, True, False], [True, True, True]),
        ([], [False, False, True]),
    ],
)
def test_categorical_features(selection, expected):
    train = pd.DataFrame({"a": [1, 2], "b": pd.Categorical([3, 4]), "c": ["x", "y"]})
    assert list(TabularPreprocessor(categorical_features=selection).fit(train).is_categorical_) == (
        expected
    )


def test_no_categorical_features_refuses_text():
    with pytest.raises(ValueError, match="Column 'c' holds text"):
        TabularPreprocessor(categorical_features=None).fit(table(["x", "y"]))


def test_text_that_appears_in_a_late_chunk_makes_the_whole_column_categorical():
    output = TabularPreprocessor().fit_transform(table([1, 2] * 70_000 + ["x", "y"] * 9000))
    assert_array_equal(output.sum(axis=0), [70_000, 70_000, 9000, 9000])


@pytest.mark.parametrize("n_rows", [30, 2000])
def test_an_identifier_gives_no_column_and_is_not_stored(n_rows):
    train = table([f"id{i}" for i in range(n_rows)]).assign(x=np.arange(n_rows))
    with pytest.warns(UserWarning, match="Column 'c' never repeats.*ignored.*identifier"):
        fitted = TabularPreprocessor().fit(train, np.arange(n_rows) % 2)
    assert list(fitted.get_feature_names_out()) == ["x"]
    assert "id1" not in repr(vars(fitted))


def test_levels_of_zero_weight_are_unseen():
    fitted = TabularPreprocessor().fit(table(list("abcd")), sample_weight=[1, 1, 0, 1])
    assert list(fitted.get_feature_names_out()) == ["c_a", "c_b", "c_d"]


def test_wide_columns_keep_their_commonest_levels_and_a_frequency():
    train = table(["a"] * 40 + ["b"] * 10 + ["c"] * 20 + ["d"])
    fitted = TabularPreprocessor(max_categories=2).fit(train)
    assert list(fitted.get_feature_names_out()) == ["c_a", "c_c", "c_frequency"]
    a, c, b, once, never = fitted.transform(table(list("acbdz")))[:, 2]
    assert a > c > b > once == never


def test_target_means_by_hand():
    # The levels explain all of the target, so the prior weighs the least that it may: one row.
    train, y = table(list("aaabbbccc")), np.repeat([0.0, 10, 20], 3) + 0.5
    fitted = TabularPreprocessor(max_categories=2, clip=None).fit(train, y)
    expected = np.array([-10, 0, 10, 0]) * 3 / 4 / y.std()
    assert_allclose(fitted.transform(table(list("abcz")))[:, -1], expected, atol=1e-12)


@pytest.mark.parametrize("classes", [False, True])
def test_cross_fitting_keeps_the_signal_and_does_not_leak(classes):
    train, codes, rng = wide()
    effect, noise = rng.normal(size=300)[codes], rng.normal(size=3000)
    signal, noise = (effect + noise > 0, noise > 0) if classes else (effect + noise, noise)
    fitted = TabularPreprocessor()
    assert np.corrcoef(fitted.fit_transform(train, signal)[:, -1], effect)[0, 1] > 0.8
    assert abs(np.corrcoef(fitted.fit_transform(train, noise)[:, -1], noise)[0, 1]) < 0.06
    assert np.corrcoef(fitted.transform(train)[:, -1], noise)[0, 1] > 0.25


def test_target_means_ignore_units():
    train, codes, rng = wide()
    y, weights = np.sin(codes) + rng.normal(size=3000), rng.integers(0, 3, 3000)
    expected = TabularPreprocessor().fit_transform(train, y, weights)
    for unit in 1e200, 1e-200:
        for arguments in (
            (y * unit + unit, weights),
            (y, weights * unit),
            (y * unit, weights * unit),
        ):
            output = TabularPreprocessor().fit_transform(train, *arguments)
            assert_allclose(output, expected, atol=1e-9)


@pytest.mark.parametrize("target_type", ["classes", "continuous"])
def test_many_targets_give_a_few_informative_columns(target_type):
    train, codes, rng = wide(6000, 500)
    y = codes % 2 * 3 + rng.integers(3, size=6000)
    y[:500] = np.arange(500)
    y = y if target_type == "classes" else np.eye(500)[y, :40]
    fitted = TabularPreprocessor(target_type=target_type)
    output = fitted.fit_transform(train, y)
    means = output[:, ["target" in name for name in fitted.get_feature_names_out()]]
    assert means.shape[1] == 8
    assert abs(np.corrcoef(means[:, 0], codes % 2)[0, 1]) > 0.9


def test_target_encoding_can_be_off_or_useless():
    train, codes, _ = wide()
    expected = TabularPreprocessor().fit_transform(train)
    off = TabularPreprocessor(target_encoding=False)
    assert_array_equal(off.fit_transform(train, codes), expected)
    for constant in 1, 0.5:
        names = TabularPreprocessor().fit(train, [constant] * 3000).get_feature_names_out()
        assert names[-1].endswith("_frequency")


def test_counting_stops_admitting_levels(monkeypatch):
    monkeypatch.setattr(_counts, "_MOST_LEVELS", 2)
    fitted = TabularPreprocessor().fit(table(["a", "b"] * 70_000 + ["late"]))
    assert list(fitted.get_feature_names_out()) == ["c_b"]
