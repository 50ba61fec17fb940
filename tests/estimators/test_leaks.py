"""No held-out target reaches a member, and no single row's cell reaches a shipped model."""

import pickle
import string

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from preprocessing.test_copies import MEASURED, POSITIVE, RARE, N, smote
from scipy import sparse
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.preprocessing import StandardScaler

from skmlp import MLPClassifier, MLPRegressor, to_onnx
from skmlp.preprocessing import TabularPreprocessor
from skmlp.preprocessing._context import TableContext
from skmlp.preprocessing._fold_encoding.feature_search import KINDS
from skmlp.preprocessing._fold_encoding.fold_encoder import FoldEncoder
from skmlp.preprocessing._fold_encoding.table import TrainingTable

pytestmark = pytest.mark.filterwarnings("ignore:Column")
QUICK = {"hidden_layer_sizes": (32,), "n_members": 3, "max_iter": 12, "random_state": 0}


def words(rng, n_words):
    return np.array(
        ["".join(row) for row in rng.choice(list(string.ascii_lowercase), (n_words, 7))]
    )


def phrases(rng, n_rows, length, n_words, separator=" "):
    shares = 1 / (np.arange(n_words) + 10)
    drawn = rng.choice(words(rng, n_words), (n_rows, length), p=shares / shares.sum())
    return [separator.join(row) for row in drawn]


COLUMNS = {
    "numbers": lambda rng, n: rng.lognormal(0, 2, n),
    "codes": lambda rng, n: rng.integers(60, size=n),
    "categories": lambda rng, n: rng.choice(words(rng, 30), n),
    "ids": lambda rng, n: [f"P{k:04}" for k in rng.integers(n // 4, size=n)],
    "dates": lambda rng, n: pd.to_datetime(rng.integers(900, size=n), unit="D"),
    "prose": lambda rng, n: phrases(rng, n, 40, 5000),
    "titles": lambda rng, n: phrases(rng, n, 2, 500),
    "tags": lambda rng, n: phrases(rng, n, 8, 1000, "|"),
    "vectors": lambda rng, n: list(rng.normal(size=(n, 5))),
}


def table(kinds, n_rows, rng):
    return pd.DataFrame({f"{kind}{k}": COLUMNS[kind](rng, n_rows) for k, kind in enumerate(kinds)})


@pytest.mark.parametrize("kind", COLUMNS)
@settings(max_examples=2, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.sampled_from(list(COLUMNS)))
def test_shuffled_labels_are_at_chance_out_of_fold(kind, seed, other):
    rng = np.random.default_rng(seed)
    X, y = table([kind, other], 300, rng), rng.permutation(300) % 10
    model = MLPClassifier(**QUICK, generated_features=KINDS).fit(X, y)
    # One in ten, and four standard errors.
    assert np.mean(model.oob_decision_function_.argmax(axis=1) == y) < 0.17


def fold_encoder(X, y, target_type):
    fitted = TabularPreprocessor(target_type=target_type)
    encoder = fitted.fit(X, y, context=TableContext(tokens=True)).table_encoder_
    inputs = encoder.transform_training(X, y, None)
    return FoldEncoder.fit(encoder, inputs, TrainingTable.of(X, y, target_type)).with_emphasis()


@settings(max_examples=4, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.sampled_from([2, 5, 25, None]))
def test_a_fold_is_encoded_alike_however_its_held_out_targets_are_shuffled(seed, n_classes):
    rng = np.random.default_rng(seed)
    X = table(COLUMNS, 300, rng)
    y = rng.normal(size=300) if n_classes is None else rng.permutation(300) % n_classes
    found = []
    for targets in y, np.r_[y[:200], rng.permutation(y[200:])]:
        by_fold = fold_encoder(X, targets, "classes" if n_classes else "continuous")
        encoder = by_fold.encoder.with_generated(by_fold.generate(np.arange(200), KINDS))
        found.append(by_fold.matrix(encoder, np.arange(200)))
    assert_allclose(found[0].numbers, found[1].numbers, atol=1e-9)
    assert_array_equal(found[0].tokens.data, found[1].tokens.data)


def test_a_telling_word_weighs_more_in_training_as_it_does_in_prediction():
    rng = np.random.default_rng(0)
    y = np.arange(300) % 2
    texts = [
        f"{t} often {'refund' if k else 'thanks'}"
        for t, k in zip(phrases(rng, 300, 9, 300), y, strict=True)
    ]
    by_fold = fold_encoder(X := pd.DataFrame({"ticket": texts}), y, "classes")
    encoder, vocabulary = by_fold.encoder, by_fold.encoder.encoders[-1].vocabularies[0]
    weights = dict(zip(vocabulary.tokens, vocabulary.weights, strict=True))
    assert weights["refund"] / weights["often"] == pytest.approx(4 * (1 + np.log(301 / 151)))
    training, new = by_fold.matrix(encoder, np.arange(300)), encoder.transform(encoder.reader(X))
    assert_allclose(training.tokens.toarray(), new.tokens.toarray(), atol=1e-12)


@pytest.mark.parametrize("preprocessor", ["auto", StandardScaler(), None])
def test_made_rows_do_not_make_noise_look_predictable(preprocessor):
    rows = np.r_[np.arange(N), POSITIVE.repeat(8)]
    model = MLPClassifier(**QUICK | {"max_iter": 30}, preprocessor=preprocessor)
    for X, y in (MEASURED[rows], RARE[rows]), smote(MEASURED, RARE, 500)[:2]:
        assert roc_auc_score(y, model.fit(X, y).oob_decision_function_[:, 1]) < 0.68


@pytest.mark.parametrize("how", ["copies", "copies in groups", "weights"])
def test_the_frequency_of_a_level_does_not_tell_which_class_was_boosted(how):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"shop": [f"S{k}" for k in rng.integers(300, size=N)], "x": MEASURED[:, 0]})
    rows = np.arange(N) if how == "weights" else np.r_[np.arange(N), POSITIVE.repeat(9)]
    arguments = {
        "weights": {"sample_weight": 1 + 9 * RARE},
        "copies in groups": {"groups": rows // 2},
    }
    model = MLPClassifier(**QUICK).fit(X.iloc[rows], RARE[rows], **arguments.get(how, {}))
    assert roc_auc_score(RARE, model.oob_decision_function_[:N, 1]) < 0.68


def test_a_join_gives_a_random_amount_no_out_of_fold_r2():
    rows = np.r_[np.arange(N), np.arange(30).repeat(6)]
    y = np.random.default_rng(1).normal(size=N)[rows]
    model = MLPRegressor(**QUICK | {"max_iter": 40}).fit(MEASURED[rows], y)
    assert r2_score(y, model.oob_prediction_) < 0.05
    assert_allclose(model.oob_prediction_, model.oob_prediction_[rows], atol=1e-5)


def staff(n_rows=400):
    """A table, its salaries, and the cells that only one person has."""
    rng = np.random.default_rng(0)
    numbers = [
        f"{k * 7919 % 900 + 100}-{k % 90 + 10}-{k * 31 % 9000 + 1000}" for k in range(n_rows)
    ]
    mails = [f"{name}@example.org" for name in words(rng, n_rows)]
    X = pd.DataFrame(
        {
            "number": [*numbers[:-40], *numbers[:40]],
            "mail": ["none"] * (n_rows - 5) + mails[-5:],
            "manager": [*rng.choice(mails[:70], n_rows - 30), *mails[100:130]],
            "age": rng.normal(40, 10, n_rows),
        }
    )
    y = rng.normal(50_000, 9000, n_rows).round(2)
    return X, y, [*numbers[40:-40], *mails[-5:], *mails[100:130]]


@pytest.mark.parametrize("copied", [[], np.arange(100, 400).repeat(2)], ids=["once", "copied"])
def test_a_shipped_model_holds_no_level_of_one_row(copied):
    X, y, secrets = staff()
    rows = np.r_[np.arange(400), copied].astype(int)
    model = MLPRegressor(**QUICK, text_features=None).fit(X.iloc[rows], y[rows])
    pytest.importorskip("onnx")
    for saved in pickle.dumps(model.compact()), to_onnx(model).SerializeToString():
        assert X["manager"].mode()[0].encode() in saved
        assert not [secret for secret in secrets if secret.encode() in saved]


def test_a_cross_holds_no_cell_or_number_of_one_row():
    rng = np.random.default_rng(0)
    a, b = rng.zipf(1.6, size=(2, 2000)).clip(max=3000) * 1.0
    X, y = np.column_stack([a, b]), np.sin(a * b) + rng.normal(0, 0.1, 2000)
    fitted = TabularPreprocessor(generated_features="pairs").fit(X, y)
    (feature,) = fitted.table_encoder_.generated[0].features
    for part, column in zip(feature["parts"], (a, b), strict=True):
        values, sizes = np.unique(column, return_counts=True)
        assert_array_equal(part["numbers"], values[sizes > 1])
    _, sizes = np.unique(fitted.transform(X)[:, -2:], return_counts=True, axis=0)
    assert len(sizes) > 50
    assert sizes.min() > 1


@pytest.mark.parametrize("as_text", [False, True])
def test_integer_ids_that_matter_only_together_get_tokens(as_text):
    rng = np.random.default_rng(0)
    buyer, product, age, week = rng.integers(120, size=(4, 6000))
    tastes = rng.normal(size=(2, 120, 2))
    y = (tastes[0, buyer] * tastes[1, product]).sum(axis=1) + np.sin(age / 9) * np.cos(week / 9) * 2
    X = pd.DataFrame({"buyer": buyer, "product": product, "age": age, "week": week})
    if as_text:
        X["buyer"] = "B" + X["buyer"].astype(str)
    for target, expected in (y, [0, 1]), (rng.permutation(y), [0] * as_text):
        fitted = TabularPreprocessor().fit(X, target, context=TableContext(tokens=True))
        assert fitted.table_encoder_.token_sources.tolist() == expected


def test_a_shipped_stream_holds_no_level_of_one_row_however_many_epochs_it_had():
    X, y, secrets = staff()
    model = MLPRegressor(text_features=None, random_state=0)
    for rows in [slice(0, 200), slice(200, 300), slice(300, 400)] * 2:
        model.partial_fit(X[rows], y[rows])
    small = model.compact()
    assert_array_equal(small.predict(X), model.predict(X))
    pytest.importorskip("onnx")
    for saved in pickle.dumps(small), to_onnx(model).SerializeToString():
        assert not [secret for secret in secrets if secret.encode() in saved]


@pytest.mark.parametrize("columns", [["city"], ["city", "x"]])
def test_a_stream_of_single_rows_learns_each_level_that_recurs(columns):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"city": ["Oslo", "Lima"] * 3 + ["Pune"], "x": rng.normal(size=7)})[columns]
    model = MLPRegressor(random_state=0)
    for row in range(7):
        model.partial_fit(X[row : row + 1], [row % 2])
    names = set(model.preprocessor_.get_feature_names_out())
    assert names & {"city_Oslo", "city_Lima", "city_Pune"} == {"city_Oslo", "city_Lima"}


@pytest.mark.parametrize("start", ["fit", "partial_fit"])
def test_further_epochs_on_the_same_rows_do_not_read_their_targets_from_an_id(start):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"id": [f"P{k}" for k in rng.integers(300, size=900)]})
    y = rng.normal(size=900)
    model = getattr(MLPRegressor(n_members=1, token_dropout=1.0, random_state=0), start)(X, y)
    for _ in range(10):
        model.partial_fit(X, y)
    # Each level's mean would explain a third of its rows' targets, and one-hot columns a tenth.
    assert model.score(X, y) < 0.15


@pytest.mark.parametrize("form", [pd.DataFrame, sparse.csr_array, np.ndarray.tolist])
def test_copies_go_with_weights_refits_warm_starts_and_a_time(form):
    rows = np.r_[np.arange(N), POSITIVE.repeat(5)]
    X, y = np.column_stack([np.arange(N), MEASURED])[rows], RARE[rows] + MEASURED[rows, 0] > 0.9
    X, weights = form(X), 1.0 * (rows % 10 > 0)
    model = MLPClassifier(**QUICK, refit=True).fit(X, y, weights)
    held = model.oob_decision_function_[weights > 0]
    assert_allclose(held, model.oob_decision_function_[rows][weights > 0], atol=1e-5)
    assert model.set_params(warm_start=True).fit(X, y).score(X, y) > 0.7
    if form is pd.DataFrame:
        assert MLPClassifier(**QUICK, time_feature=0).fit(X, y).score(X, y) > 0.7
