"""Levels and tags in another case, and lists of numeric codes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from skmlp import MLPRegressor
from skmlp.preprocessing import TabularPreprocessor
from skmlp.preprocessing._context import TableContext

from .as_text import table

pytestmark = pytest.mark.filterwarnings("error")

CITIES = ["Oslo", "São Paulo", "Straße", "İzmir", "Diyarbakır", "ΟΔΟΣ", "lima"]


@pytest.mark.parametrize("change", [str.upper, str.title, str.swapcase])
def test_a_level_is_known_in_any_case(change):
    cities = [city for city in CITIES if city != "İzmir" or change is str.upper]
    fitted = TabularPreprocessor().fit(table(cities * 2))
    for rows in cities, cities[:1]:
        assert_array_equal(
            fitted.transform(table(map(change, rows))), fitted.transform(table(rows))
        )


def test_cases_that_both_recur_stay_apart():
    fitted = TabularPreprocessor().fit(table(["US", "us", "Oslo"] * 2))
    assert fitted.get_feature_names_out().tolist() == ["c_Oslo", "c_US", "c_us"]
    assert_array_equal(fitted.transform(table(["OSLO", "US", "us", "Us"])), np.eye(4, 3))


def test_a_slip_in_one_training_row_counts_for_its_level():
    cells, y = [f"Shop {k % 12}" for k in range(120)], np.sin(np.arange(120))
    slipped = TabularPreprocessor().fit_transform(table(["SHOP 0", *cells[1:]]), y)
    np.testing.assert_allclose(slipped, TabularPreprocessor().fit_transform(table(cells), y))


def test_ids_tags_and_a_streams_new_levels_in_capitals():
    rng = np.random.default_rng(0)
    tags = [list(row) for row in rng.choice(["Vegan", "local", "Sale"], (400, 2))]
    X = pd.DataFrame({"id": [f"u{k % 80}" for k in range(400)], "tags": tags, "city": "Oslo"})
    later = X.assign(id=X["id"] + "x", city="Rome")
    first = TabularPreprocessor().fit(X, context=TableContext(tokens=True, streamed=True))
    encoder = first.table_encoder_.updated(later)
    for rows in X, later:
        shouted = rows.map(lambda c: c.upper() if isinstance(c, str) else [t.upper() for t in c])
        known, given = (encoder.transform(encoder.reader(t)) for t in (rows, shouted))
        assert_array_equal(given.numbers, known.numbers)
        assert (given.tokens != known.tokens).nnz == 0 < known.tokens.nnz


def _joined(separator):
    return lambda codes: separator.join(map(str, codes))


@pytest.mark.parametrize("pack", [list, np.array, str, *map(_joined, [",", ", ", " ", ";", "|"])])
@pytest.mark.parametrize("sizes", [(3, 4), (1, 5)], ids=["one length", "several"])
@pytest.mark.parametrize("first_code", [0, 100, 70_000])
def test_lists_of_numeric_codes_are_tags(pack, sizes, first_code):
    rng = np.random.default_rng(0)
    lists = [
        (first_code + rng.permutation(30)[: rng.integers(*sizes)]).tolist() for _ in range(200)
    ]
    X = table([None, *map(pack, lists)])
    fitted = TabularPreprocessor().set_output(transform="pandas").fit(X)
    assert fitted.table_encoder_.feature_kinds().tolist() == ["tags"]
    for rows in X[1:], X[1:3]:
        found = fitted.transform(rows)[f"c_has_{first_code + 7}"]
        assert_array_equal(found, [first_code + 7 in codes for codes in lists[: len(rows)]])


def test_whole_numbers_of_one_length_stay_a_vector_too():
    rng = np.random.default_rng(0)
    colours = rng.integers(256, size=(500, 3))
    y = (colours[:, 0] - colours[:, 2]) / 100
    X = table(colours.tolist())
    model = MLPRegressor(n_members=1, random_state=0).fit(X[:400], y[:400])
    assert model.score(X[400:], y[400:]) > 0.95
    assert model.explain(X[:2]).values.shape == (2, 1)
    counts = TabularPreprocessor().fit(table(rng.poisson(1, (100, 8)).tolist()))
    assert counts.table_encoder_.feature_kinds().tolist() == ["vector"]
