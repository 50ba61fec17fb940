"""The graph parses numbers, dates and times as `predict` does."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from preprocessing.as_text import AMOUNTS, DATE_FORMS, NUMBER_FORMS, TIME_FORMS, TIMES, in_zones

from deploy.runtime import assert_same_answers, open_session, run, to_onnx
from deploy.test_onnx_tables import linear_model
from skmlp import MLPRegressor

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

STRAYS = [None, "", " n/a ", "?", "ask", "2023-02-29", "2023-13-01", "2024-01-01 25:00", "1,2,3"]


def assert_graph_reads(columns):
    X = pd.DataFrame({name: np.resize(np.array(c, object), 400) for name, c in columns.items()})
    model = linear_model(X, np.arange(400.0))
    assert "ignored" not in model.feature_kinds_
    assert_same_answers(model, pd.concat([X, pd.DataFrame(dict.fromkeys(X, STRAYS))]))
    return X


def written(forms, names):
    return {name: [*map(*forms[name])] for name in names}


def test_numbers_and_times():
    names = "exponent", "no zero", "padded", "french", "nordic", "indian", "accounting"
    names += "trailing minus", "words", "multiples", "bound"
    assert_graph_reads(written(NUMBER_FORMS, names) | written(TIME_FORMS, TIME_FORMS))


def test_dates():
    names = "iso", "basic", "utc", "mail", "ctime", "births", "long", "german", "chinese"
    names += "%Y-%m", "%m.%Y", "%B %Y", "quarters", "weeks", "offset", "camera", "log", "named zone"
    mixed = [cell for cells in written(DATE_FORMS, names).values() for cell in cells[::7]]
    others = written(DATE_FORMS, ["american", "short years first", "%b-%y", "no year"])
    assert_graph_reads(others | {"mixed": mixed})


def test_levels_and_tags_in_another_case():
    cities = [
        "Oslo",
        "São Paulo",
        "Straße",
        "İzmir",
        "Diyarbakır",
        "ΟΔΟΣ",
        "a.b",
        "none",
        "us",
        "US",
    ]
    X = pd.DataFrame(
        {"city": np.resize(cities, 3600), "id": [f"Id{k % 1200}" for k in range(3600)]}
    )
    X["tags"] = X["city"].replace("İzmir", "") + "|" + np.resize(cities[:3], 3600)
    model = linear_model(X, np.sin(np.arange(3600) % 1200))
    changes = str.upper, str.lower, str.title, str.swapcase
    odd = X[:4].assign(id=["", "iD7", "東京", "id"])
    assert_same_answers(model, pd.concat([odd, *(X[::13].map(change) for change in changes)]))
    assert run(model, X[:0])["prediction"].shape == (0,)


def test_a_stream_learns_columns_that_its_first_batch_left_empty():
    rng = np.random.default_rng(0)
    city, code, price = rng.integers(3, size=(3, 4000))
    X = pd.DataFrame(
        {
            "city": np.array(["Oslo", "Lima", "Pune"])[city],
            "code": code,
            "price": [f"${1000 * k + 0.5:,}" for k in price],
            "never": np.nan,
            "x": rng.normal(size=4000),
        }
    )
    y = (city == 1) + 1.0 * (code == 1) + price / 2
    model = MLPRegressor(categorical_features=["code"], random_state=0)
    model.partial_fit(X[:100].assign(city=None, code=np.nan, price=np.nan), y[:100])
    for start in range(100, 3900, 50):
        model.partial_fit(X[start : start + 50], y[start : start + 50])
    assert model.feature_kinds_[:3].tolist() == ["category", "category", "number"]
    assert model.score(X[3900:], y[3900:]) > 0.9
    assert_same_answers(model, X[3900:].assign(city=X["city"].str.upper()))


def test_local_hours_and_words_among_numbers_through_the_manuals_feed():
    X = assert_graph_reads(
        {
            "sent": [date.isoformat() for date in in_zones(TIMES)],
            "sold": list(TIMES.strftime("%d/%m/%Y")),
            "code": [*map(str, AMOUNTS[:20]), "V57", "E888"],
        }
    )
    X["tags"] = [["b", "C"], ["a"], ["d", "a", "C"], []] * 100
    model = linear_model(X, np.arange(400.0))
    page = (Path(__file__).parents[2] / "docs" / "shipping.md").read_text(encoding="utf-8")
    names = {"np": np, "pd": pd}
    exec(re.search(r"^def feed\(.*?\n\n\n", page, re.MULTILINE | re.DOTALL)[0], names)
    session, exported = open_session(model), to_onnx(model)
    typed = X.assign(sold=pd.to_datetime(X["sold"], dayfirst=True).mask(X.index == 3))
    for rows in X, typed:
        served = session.run(None, names["feed"](exported, rows))[0]
        assert_allclose(served, model.predict(rows), atol=1e-4)
