"""Ids, tags and short strings are exported. Prose and vectors are refused by name."""

import numpy as np
import pandas as pd
import pytest

from deploy.runtime import assert_same_answers, run, to_onnx
from deploy.tables import QUICK
from skmlp import MLPClassifier, MLPRegressor

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

RNG = np.random.default_rng(0)
WORDS = ["Été", "ΟΔΟΣ", "İzmir", "a.b", "c++", "nurse", "x", "東京"]
TAGS = [f"{word} {k}" for word in WORDS for k in range(10)]
X = pd.DataFrame(
    {
        "user": [f"u{k}" for k in RNG.integers(80, size=600)],
        "item": pd.Categorical(RNG.integers(80, size=600)),
        "title": [" ".join(row) for row in RNG.choice(WORDS, (600, 3))],
        "tags": ["|".join(row) for row in RNG.choice(TAGS, (600, 3))],
        "sent": pd.Timestamp("2020") + pd.to_timedelta(RNG.integers(900, size=600), "D"),
    }
)
X["paid"] = X["sent"] + pd.to_timedelta(RNG.integers(9, size=600), "D")
y = X["title"].str.count("nurse") + X["tags"].str.count("x") + RNG.normal(size=600)
NEW = X[:6].assign(
    user=["u1", "new", None, " u2", "u3", "u4"],
    title=["ÉTÉ\tNURSES", "οδος  a-b", None, "izmir\u00a0x", "東", "?"],
    tags=["x 1", " x 2 |x 2|new", None, "|", "x 11|x\u00a03", "a,b 1"],
)


@pytest.mark.parametrize("task", ["regression", "classes", "stream", "forecast"])
def test_the_graph_reads_tokens_as_predict_does(task):
    model = (MLPClassifier if task == "classes" else MLPRegressor)(**QUICK, n_members=2)
    model.set_params(time_feature="sent" if task == "forecast" else None)
    (model.partial_fit if task == "stream" else model.fit)(
        X, y.round() % 3 if task == "classes" else y
    )
    assert model.feature_kinds_[2:4].tolist() == ["text", "tags"]
    assert model.preprocessor_.table_encoder_.token_sources.tolist() == [0, 1, 2, 3]
    assert_same_answers(model, pd.concat([X[:50], NEW]))


def test_integer_codes_in_generated_columns():
    rng = np.random.default_rng(0)
    store, side = rng.integers(5, 75, size=3000), rng.integers(2, size=3000)
    table = pd.DataFrame({"store": store, "side": np.where(side, "left", "right")})
    sales = rng.normal(size=75)[store] + rng.normal(size=(75, 2))[store, side]
    model = MLPRegressor(**QUICK, n_members=1, generated_features="pairs").fit(table, sales)
    assert model.feature_kinds_[0] == "category"
    assert any("&" in name for name in model.preprocessor_.get_feature_names_out())
    assert_same_answers(model, table[:50])


def test_text_that_the_graph_would_read_otherwise_gets_no_answer():
    model = MLPRegressor(**QUICK, n_members=1).fit(X[["title"]], y)
    titles = pd.DataFrame({"title": ["e\u0301te\u0301", "x" * 1001, "x" * 1000]})
    assert np.isnan(run(model, titles)["prediction"]).tolist() == [True, True, False]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([" ".join(row) for row in RNG.choice(WORDS, (600, 9))], "is read as prose"),
        (list(RNG.normal(size=(600, 3))), "holds vectors"),
    ],
)
def test_refusals_name_the_column(cells, message):
    model = MLPRegressor(**QUICK, n_members=1).fit(pd.DataFrame({"c": cells}), y)
    with pytest.raises(ValueError, match=f"Column 'c' {message}"):
        to_onnx(model)
