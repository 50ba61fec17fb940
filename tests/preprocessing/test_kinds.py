"""Text, tags, vectors, ids and dates as text, as the estimators have the preprocessor read them."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import MultiLabelBinarizer, StandardScaler, normalize

from preprocessing.as_estimators import Folds, kinds, updated
from skmlp.preprocessing import TabularPreprocessor
from skmlp.preprocessing._context import TableContext
from skmlp.preprocessing._encoders import vocabulary as _vocabulary

pytestmark = pytest.mark.filterwarnings("error")

ENGLISH = [a + b for a in ("br", "st", "m", "gl", "p") for b in ("ing", "ow", "and", "ick", "ate")]
HINDI = ["अच्छा", "बुरा", "खाना", "बहुत", "नहीं", "किताब", "पानी", "दुकान"]
CHINESE = ["很好", "不好", "东西", "质量", "快递", "喜欢", "失望", "价格"]


def read(X, y=None, *, params=None, **context):
    preprocessor = TabularPreprocessor(clip=None, **(params or {}))
    return preprocessor.fit(X, y, context=TableContext(tokens=True, **context))


def table(values):
    return pd.DataFrame({"c": pd.Series(list(values), dtype=object)})


def sentences(words, n_words=12, joint=" ", n_rows=200):
    return [joint.join(row) for row in np.random.default_rng(0).choice(words, (n_rows, n_words))]


def vocabulary(fitted):
    return next(
        e for e in fitted.table_encoder_.encoders if hasattr(e, "vocabularies")
    ).vocabularies[0]


def tag_lists(n_tags=12, n_rows=200):
    present = np.random.default_rng(0).random((n_rows, n_tags)) < 3 / n_tags
    return [[f"tag {j}" for j in np.flatnonzero(row)] for row in present]


def test_prose_is_tf_idf_of_words_and_pairs():
    texts = sentences(ENGLISH)
    fitted = read(table(texts))
    theirs = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True, norm=None).fit(texts)
    tokens, new = vocabulary(fitted).tokens, [texts[0].upper(), "unheard of", None, texts[1] * 2]
    assert sorted(tokens) == sorted(theirs.vocabulary_)
    expected = theirs.transform([text or "" for text in new]).toarray()
    expected = expected[:, [theirs.vocabulary_[token] for token in tokens]]
    expected *= [0.7 if " " in token else 1 for token in tokens]
    assert_allclose(fitted._transform_checked(table(new)).tokens.toarray(), normalize(expected))


@pytest.mark.parametrize(
    ("texts", "form", "token"),
    [
        (sentences(HINDI), "words", "अच्छा"),
        (sentences(CHINESE, joint=""), "words", "很 好"),
        (sentences(CHINESE, 3, joint=""), "letters", "很好"),
        (sentences(ENGLISH, 2), "letters", " bri"),
    ],
)
def test_text_is_found_in_any_script(texts, form, token):
    fitted = read(table(texts))
    assert kinds(fitted) == ["text"]
    assert vocabulary(fitted).form == form
    assert token in vocabulary(fitted).tokens


@pytest.mark.parametrize(
    "values",
    [
        [f"shop {k % 150}" for k in range(200)],
        [f"P{k % 150:04}" for k in range(200)],
        sentences([*"abcdefghijklmnopqrstuvwxyz"], 8, joint="", n_rows=100) * 2 + ["x", "y"] * 9,
        sentences(ENGLISH, 2, n_rows=100) * 5,
        sentences(ENGLISH, n_rows=10) * 5,
        [f"{a}{b}, {b[0]}" for a in ENGLISH[:9] for b in ENGLISH] * 3,
    ],
)
def test_ordinary_categories_and_codes_are_no_text(values):
    assert kinds(read(table(values))) == ["category"]


def test_text_features_overrides_the_content():
    X = table(sentences(ENGLISH)).assign(code=[f"E{k % 50}" for k in range(200)])
    with pytest.warns(UserWarning, match="Column 'c' never repeats.*text_features"):
        fitted = read(X, text_features=["code"])
    assert kinds(fitted) == ["ignored", "text"]
    with pytest.raises(ValueError, match="Column 'c' is in both"):
        read(X, params={"categorical_features": ["c"]}, text_features=[0])
    with pytest.raises(ValueError, match="text_features names 'd'"):
        read(X, text_features=["d"])


@pytest.mark.parametrize("n_words", [3, 12])
def test_the_fitted_state_holds_no_text_of_a_row(n_words):
    texts = sentences(ENGLISH, n_words)
    texts[0] = texts[1] = "my secret " + texts[0]
    assert b"secret" not in pickle.dumps(read(table(texts[n_words < 6 :])))


def test_limits_cut_cells_and_vocabularies(monkeypatch):
    monkeypatch.setitem(_vocabulary.MOST_TOKENS, "words", 25)
    texts = sentences(ENGLISH)
    with pytest.warns(UserWarning, match="Column 'c' .* first 20000 characters"):
        fitted = read(table([*texts, "x " * 10_000 + "bring"]))
    assert sorted(vocabulary(fitted).tokens) == sorted(ENGLISH)
    assert fitted._transform_checked(table(["x " * 10_000 + "bring"])).tokens.nnz == 0


@pytest.mark.parametrize("pack", [list, tuple, set, np.array, "|".join, ", ".join, ";".join, str])
def test_tags_are_indicators(pack):
    lists = tag_lists()
    fitted, binarizer = read(table(map(pack, lists))), MultiLabelBinarizer().fit(lists)
    names = fitted.get_feature_names_out().tolist()
    places = [names.index(f"c_has_{tag}") for tag in binarizer.classes_]
    assert kinds(fitted) == ["tags"]
    for rows in table(map(pack, lists)), pl.DataFrame({"c": lists}), pa.table({"c": lists}):
        for part in slice(None), slice(1):
            assert_array_equal(
                fitted.transform(rows[part])[:, places], binarizer.transform(lists[part])
            )


def test_rarer_tags_are_tokens():
    lists = tag_lists(100, 600)
    fitted = read(table(lists))
    inputs = fitted._transform_checked(table(lists))
    expected = MultiLabelBinarizer(classes=vocabulary(fitted).tokens).fit_transform(lists)
    assert inputs.fields == (("tags", 100),)
    assert_allclose(inputs.tokens.toarray(), normalize(expected))
    assert_array_equal(inputs.numbers[:, -64:], expected[:, :64])


def test_lists_of_whole_numbers_of_several_lengths_are_tags():
    fitted = read(table([[1, 2], [2], [1.0, 3, 2], []]))
    assert fitted.get_feature_names_out()[-2:].tolist() == ["c_has_2", "c_has_1"]


VECTORS = np.random.default_rng(0).normal(5, 3, (30, 3))


@pytest.mark.parametrize(
    "X",
    [
        table(VECTORS),
        table(map(tuple, VECTORS)),
        table(map(str, VECTORS.tolist())),
        table(dict(zip("xyz", row, strict=True)) for row in VECTORS),
        pl.DataFrame({"c": VECTORS}),
        pl.DataFrame(VECTORS).select(c=pl.struct(pl.all())),
        pa.table({"c": VECTORS.tolist()}),
        [[row, "same"] for row in VECTORS.tolist()],
    ],
    ids=range(8),
)
def test_vectors_are_standardized(X):
    fitted = read(X)
    assert kinds(fitted)[0] == "vector"
    assert_allclose(fitted.transform(X), StandardScaler().fit_transform(VECTORS))
    assert_array_equal(fitted.transform(X[:1]), fitted.transform(X)[:1])


def test_missing_vectors_and_reordered_keys():
    fitted = read(table([{"x": 0, "y": 1}, {"y": 5, "x": 2}, None]))
    assert fitted.get_feature_names_out().tolist() == ["c_x", "c_y", "c_missing"]
    new = table([{"y": 7, "x": 0}, {"x": None, "y": 1}, None])
    assert_allclose(fitted.transform(new), [[-1, 2, 0], [0, -1, 0], [0, 0, 1]])


def test_unusable_vectors_are_refused_by_name():
    for cells, message in [
        ([[0.5], [0.5, 1]], "vectors of 1 to 2 numbers"),
        ([np.zeros(20_000)] * 2, "limit is 16384"),
        ([[0.5, np.inf], [0, 1]], "infinity"),
    ]:
        with pytest.raises(ValueError, match=f"Column 'c' .*{message}"):
            read(table(cells))
    for cell in [1, 2], "abc", 7, {"x": 1, "y": 2, "z": 3}:
        with pytest.raises(ValueError, match="Column 'c' should hold vectors of 3 numbers"):
            read(table(VECTORS)).transform(table([cell]))


TIMES = pd.Series(pd.date_range("2021-12-25 03:30", periods=40, freq="31h"))


def test_zones_in_text_and_text_for_typed_dates():
    zoned = TIMES.dt.tz_localize("Asia/Kolkata").to_frame("c")
    text, fitted = table(map(str, zoned["c"])), read(zoned)
    assert_array_equal(fitted.transform(text), fitted.transform(zoned))
    with pytest.warns(UserWarning, match="Column 'c' has dates with and without a time zone"):
        mixed = TabularPreprocessor(clip=None).fit_transform(
            table(["2021-12-24 22:00", *text["c"][1:]])
        )
    assert_array_equal(mixed, fitted.transform(zoned))


def test_the_time_between_dates_is_an_input():
    days = np.arange(40) % 5
    X = pd.DataFrame({"sent": TIMES, "paid": TIMES + pd.to_timedelta(days, "D")})
    fitted = read(X)
    z = (days - 2) / 2
    place = fitted.get_feature_names_out().tolist().index("paid - sent")
    assert_allclose(fitted.transform(X)[:, place], z / np.sqrt(1 + (z / 3) ** 2))


def test_rows_past_the_training_dates_get_a_warning():
    X = TIMES.to_frame("c")
    with pytest.warns(UserWarning, match="Column 'c' lies well past.*2022-01-18.*time_feature"):
        read(X[:20]).transform(X[20:])
    read(X[:20]).transform(X[:30])
    read(X[:20], time_column=0).transform(X[20:])


def test_ids_share_unknown_with_rare_levels():
    fitted = read(table([f"u{k:02}" for k in range(70)] * 3 + ["rare"]))
    inputs = fitted._transform_checked(table(["u00", "rare", "u69", "new", None]))
    assert inputs.fields == (("id", 70),)
    assert_array_equal(
        inputs.tokens.toarray(), np.eye(71)[[0, 70, 69, 70, 70], :70] * np.sqrt(3 / 13)
    )


def test_ids_that_name_a_group_get_no_tokens():
    rows = np.arange(1400)
    X, y = pd.DataFrame({"patient": rows // 14, "drug": rows % 70}).astype("category"), rows % 3 / 2
    folds = Folds(read(X, y), X, y, groups=rows // 14)
    for inputs in folds.matrix(folds.shared, rows[:700]), folds.shared._transform_checked(X):
        assert inputs.fields == (("id", 70),)
        assert_array_equal(inputs.tokens[:70].toarray(), inputs.tokens[70:140].toarray())


def test_an_id_that_is_hidden_in_training_has_no_token_either():
    patient = np.arange(600) // 4
    X, y = pd.DataFrame({"c": pd.Categorical(patient)}), np.sin(patient * 7.0)
    folds = Folds(fitted := read(X, y), X, y)
    inputs, unknown = folds.matrix(folds.shared, np.arange(600)), fitted.transform(table([-1]))
    is_hidden = (inputs.numbers == unknown).all(axis=1)
    assert 100 < is_hidden.sum() < 200
    assert_array_equal(np.diff(inputs.tokens.indptr) == 0, is_hidden)


def test_whole_numbers_are_codes_only_if_their_order_says_nothing():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(200, size=(3000, 3)), columns=["store", "amount", "noise"])
    y = rng.normal(size=200)[X["store"]] + np.sin(X["amount"] / 20) + rng.normal(size=3000)
    assert kinds(read(X, y)) == ["category", "number", "number"]
    assert not read(X, y, params={"categorical_features": []}).is_categorical_.any()
    assert not read(pd.concat([X[:60]] * 5), np.tile(y[:60], 5)).is_categorical_.any()


def test_a_stream_admits_new_words_and_ids():
    first = table(sentences(ENGLISH[:10])).assign(user=[f"u{k % 70}" for k in range(200)])
    later = table(sentences(ENGLISH[10:])).assign(user=[f"v{k % 70}" for k in range(200)])
    before = read(first, streamed=True)
    after = updated(before, later)
    old, kept, new = (
        p._transform_checked(X) for p, X in [(before, first), (after, first), (after, later)]
    )
    assert old.fields == new.fields
    assert (old.tokens != kept.tokens).nnz == 0
    assert len(set(new.tokens.indices) - set(old.tokens.indices)) > 70 + 15


def every_kind():
    return pd.DataFrame(
        {
            "review": sentences(ENGLISH, n_rows=240),
            "title": sentences(ENGLISH, 2, n_rows=240),
            "tags": tag_lists(80, 240),
            "vector": [*VECTORS] * 8,
            "user": [f"u{k % 70}" for k in range(240)],
            "sent": [*TIMES.astype(str)] * 6,
        }
    )


def test_shards_and_pickles_give_the_same_reading():
    X = every_kind()
    whole, joint, context = read(X), TabularPreprocessor(clip=None), TableContext(tokens=True)
    shards = slice(100), slice(0), slice(100, None)
    joint._fit_summaries([joint._summarize(X[rows], context=context) for rows in shards], context)
    expected = whole._transform_checked(X)
    assert kinds(whole) == ["text", "text", "tags", "vector", "category", "date"]
    for other in joint, pickle.loads(pickle.dumps(whole)):
        inputs = other._transform_checked(X)
        assert_allclose(inputs.numbers, expected.numbers, atol=1e-12)
        assert (inputs.tokens != expected.tokens).nnz == 0


@pytest.fixture(scope="module")
def fitted_on_every_kind():
    return read(every_kind())


@pytest.mark.filterwarnings("ignore:.*hardly any value")
@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.text(max_size=30), st.integers(0, 7))
def test_a_row_is_read_alone_as_it_is_among_others(fitted_on_every_kind, text, row):
    X = every_kind()[:8].astype({"review": object, "title": object})
    X.loc[row, ["review", "title", "tags"]] = f"{text} bring"
    whole, alone = (fitted_on_every_kind._transform_checked(part) for part in (X, X[row : row + 1]))
    assert_array_equal(alone.numbers, whole.numbers[[row]])
    assert_array_equal(alone.tokens.toarray(), whole.tokens[[row]].toarray())
