"""New rows that are far from the training rows, or lack a column, get a warning that names it."""

import numpy as np
import pandas as pd
import pytest

from skmlp import MLPRegressor
from skmlp.preprocessing import TabularPreprocessor

pytestmark = pytest.mark.filterwarnings("error")


def rows(seed, n_rows=400):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "price": rng.uniform(50, 200, n_rows),
            "income": rng.lognormal(8, 1.2, n_rows),
            "degrees": rng.uniform(0, 30, n_rows),
            "rare": np.arange(n_rows) == 7,
            "seldom": np.where(rng.random(n_rows) < 0.2, rng.random(n_rows), np.nan),
            "sold": pd.Timestamp("2020") + pd.to_timedelta(rng.integers(900, size=n_rows), "D"),
            "city": rng.choice(["Oslo", "Lima", "Pune"], n_rows),
            "tags": [list(tags) for tags in rng.choice([*"abcde"], (n_rows, 2))],
            "constant": 1.0,
        }
    )


X, NEW = rows(0), rows(1)
X.loc[5, "price"] = 999_999
FITTED = TabularPreprocessor().fit(X)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("price", NEW["price"] * 100),
        ("price", NEW["price"] / 100),
        ("price", NEW["price"].mask(NEW.index % 5 == 0, -999)),
        ("income", NEW["income"] * 1000),
        ("degrees", NEW["degrees"] * 1.8 + 46),
        ("sold", pd.Timestamp(0)),
    ],
    ids=range(6),
)
def test_far_values(name, values):
    for changed in NEW.assign(**{name: values}), NEW.assign(**{name: values})[:1]:
        with pytest.warns(UserWarning, match=f"Column '{name}' holds values far outside"):
            FITTED.transform(changed)


@pytest.mark.parametrize("name", ["price", "sold", "city", "tags"])
def test_a_column_that_is_suddenly_missing(name):
    with pytest.warns(UserWarning, match=f"Column '{name}' is missing in all 400 rows"):
        FITTED.transform(NEW.assign(**{name: None}))
    FITTED.transform(NEW.assign(**{name: None})[:5])


def test_ordinary_rows_pass_in_silence():
    FITTED.transform(NEW.assign(seldom=np.nan, constant=1e6, price=NEW["price"] * 1.2))
    FITTED.transform(NEW[7:8])
    long = pd.concat([NEW[:1].assign(city=None, price=np.nan)] * 2 + [NEW[:1]])
    FITTED.transform(long.iloc[[0] * 20_000 + [2]])


def test_a_stream_widens_its_ranges():
    first = NEW[["price"]]
    model = MLPRegressor(random_state=0).partial_fit(first, first["price"])
    with pytest.warns(UserWarning, match="'price' holds values far outside"):
        model.predict(10 * first)
    model.partial_fit(10 * first, first["price"]).predict(10 * first)


def test_one_warning_names_several_columns():
    wide = np.random.default_rng(0).normal(size=(50, 30))
    with pytest.warns(UserWarning, match="Column 0 .* Likewise 1, 2, .*10 and 19 more") as caught:
        TabularPreprocessor().fit(wide).transform(wide + 100)
    assert len(caught) == 1
