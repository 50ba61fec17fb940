"""The automatic preprocessor."""

import operator
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import Tags, check_random_state

from skmlp._base.checks import check_choice, check_flag, check_integer, check_real, is_word
from skmlp._base.memory import require_memory
from skmlp._base.plain import from_plain, to_plain
from skmlp._base.public import public
from skmlp._base.weights import shard_weights
from skmlp._network.inputs import numbers_of
from skmlp.preprocessing._base import SummaryTransformer, check_dtype
from skmlp.preprocessing._encode import blocks, encode, slopes, terms, with_numbers
from skmlp.preprocessing._encoders import ENCODERS, Numbers, SparseNumbers
from skmlp.preprocessing._encoders.base import Encoder, Options
from skmlp.preprocessing._encoders.summary import (
    Summary,
    merge_readings,
    merge_summaries,
    sample_size,
    summarize_numbers,
)
from skmlp.preprocessing._encoders.vectors import Vectors
from skmlp.preprocessing._fold_encoding.fold_encoder import FoldEncoder, check_kinds
from skmlp.preprocessing._input.cells import DATE, TEXT, ZONED_DATE
from skmlp.preprocessing._input.column_names import column_label, set_columns
from skmlp.preprocessing._input.containers import as_table
from skmlp.preprocessing._input.detection import find_readings
from skmlp.preprocessing._input.parsers import CellParser, DateText
from skmlp.preprocessing._input.reader import TableReader
from skmlp.preprocessing._input.selection import chosen_columns
from skmlp.preprocessing._state import from_format_1

_SHORT_VECTOR = 16


@public("skmlp.preprocessing")
class TabularPreprocessor(SummaryTransformer):
    """Turn a raw table into inputs that suit a neural network.

    Numbers, booleans and durations are scaled and smoothly clipped. A missing one becomes the
    column's median, with an indicator if `fit` saw any there. Dates become linear time plus the
    daily, weekly and yearly cycles that vary. Text and categories are one-hot encoded, and columns
    with many levels also get a frequency and target means. Constant columns, empty columns and
    identifiers are dropped. Sparse input stays sparse, and is at most divided by each column's
    largest magnitude.

    Parameters
    ----------
    categorical_features : "from_dtype", array-like of str, int or bool, or None, \
default="from_dtype"
        The categorical columns: those with a categorical dtype, or those given by name, position
        or mask. Text columns are categorical as well, except under None, which refuses them.
    scaling : {"robust", "standard"}, default="robust"
        Subtract the median and divide by the interquartile range, or use the mean and the
        standard deviation.
    clip : float or None, default=3.0
        A scaled value z becomes ``z / sqrt(1 + (z / clip)**2)``. None leaves it as it is.
    max_categories : int, default=64
        The most one-hot columns for one input column. With more levels than this, the commonest
        are one-hot encoded; inside the estimators a quarter as many, if there are target means.
        A column with more than this or more than eight levels is also described by their
        frequency and target means.
    target_encoding : bool, default=True
        Whether to add those target means, at most eight to a column, when `y` is given.
    target_type : {"auto", "classes", "continuous"}, default="auto"
        How to read `y`. ``"auto"`` takes strings, and up to 20 distinct whole numbers, as classes.
        A multilabel indicator matrix is ``"continuous"``.
    generated_features : str, list of str or None, default=None
        Kinds of further columns to search for, with `y`: ``"differences"``, ``"ratios"`` and
        ``"products"`` of two numbers, and the frequency and target means of ``"repeats"`` (a
        number that repeats, as a category), ``"pairs"`` and ``"triples"`` of such columns. Those
        that add most to an additive model are appended, and there may be none. ``"ranks"`` appends
        the ranks of the 24 most telling numbers.
    dtype : {"float64", "float32"}, default="float64"
        The dtype of the result. Arithmetic is always float64.
    random_state : int, RandomState instance or None, default=0
        Seeds the sample of at most 100,000 rows (fewer above 200 columns) that gives the
        quantiles, and the folds of `fit_transform`.

    Attributes
    ----------
    is_categorical_ : ndarray of bool, of shape (n_features_in_,)
        Which columns were taken as categorical.
    n_features_in_ : int
        The number of columns seen by `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if they were all strings.

    Notes
    -----
    A column that is mostly one value has little or no interquartile range, so the scale is at least
    the median distance of the other values from the median. Quantiles respect `sample_weight`.

    Levels are matched by value: ``1``, ``1.0``, ``"1"``, ``"1.0"`` and ``"TRUE"`` are one level, as
    are intervals with equal edges, while ``"01"`` and ``"1.10"`` stay apart from ``"1"`` and
    ``"1.1"``. Surrounding spaces and Unicode normalization are ignored, and case is not. Missing,
    or an empty string, is a level of its own. Two levels make one column of −1 and 1, and an unseen
    level is all zeros. Above 16 levels a one-hot column needs two rows, and above `max_categories`
    five rows and 0.2% of all. Counting stops admitting new levels after about a million.

    Target means are shrunk towards the overall mean, by an amount estimated from how much the
    levels differ. More than eight classes or outputs are reduced to their eight main directions.

    The search for generated columns fits an additive model to at most 24,000 rows, and adds those
    whose bins explain most of its residuals, until that could be chance. Among many numbers it
    tries the 2,048 pairs that are most alike, and all pairs of the 12 most telling. Of many classes
    or outputs it looks at four. A division by zero gives ±3, and a missing value 0.

    In sparse input NaN becomes zero, and a column whose largest magnitude is between 0.001 and 1 is
    left alone, which keeps TF-IDF intact. In the estimators, a column that is mostly nonzero and
    far from 0 is also centred, and one with a wild value is scaled by its usual ones; both are cut
    to ±6. Either kind of fit accepts both sparse and dense rows.

    The estimators' own copy also reads text, tags, vectors and dates as text. Its `transform`
    returns the numbers, without the tokens.

    Examples
    --------
    >>> from skmlp.preprocessing import TabularPreprocessor
    >>> rows = [[1.0, "red"], [None, "blue"], [3.0, "green"]]
    >>> TabularPreprocessor().fit(rows).get_feature_names_out(["size", "hue"]).tolist()
    ['size', 'size_missing', 'hue_blue', 'hue_green', 'hue_red']
    """

    #: The estimators set these on their own copy; see `Options`.
    _recipe, _streamed, _tokens = 0, False, False
    _text_features: Any = None
    _time_feature: int | None = None
    _offset_feature: int | None = None
    _numeric_features: Sequence[int] = ()  # columns that are never taken for codes
    #: How the cells of some columns are read; see _readings.py.
    _readings: Mapping[int, CellParser] = MappingProxyType({})
    #: One with the same first outputs, their number, and where it has this one's other outputs.
    _pool: "tuple[TabularPreprocessor, tuple[int, np.ndarray]] | None" = None

    def __init__(
        self,
        *,
        categorical_features: Any = "from_dtype",
        scaling: str = "robust",
        clip: float | None = 3.0,
        max_categories: int = 64,
        target_encoding: bool = True,
        target_type: str = "auto",
        generated_features: Any = None,
        dtype: Any = "float64",
        random_state: Any = 0,
    ) -> None:
        self.categorical_features = categorical_features
        self.scaling = scaling
        self.clip = clip
        self.max_categories = max_categories
        self.target_encoding = target_encoding
        self.target_type = target_type
        self.generated_features = generated_features
        self.dtype = dtype
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the transformation. The arguments are those of `fit_transform`."""
        if not check_kinds(self.generated_features):
            return super().fit(X, y, sample_weight)
        self._fit_generated(X, y, sample_weight)
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Learn the transformation, and apply it to the training rows.

        Target means are cross-fitted: no row's mean includes its own target. Where there are any,
        the result therefore differs from that of ``fit(X, y).transform(X)``, and is the one to
        train on.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            An array, a list of rows, a sparse matrix, or a pandas or polars data frame.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
            The targets, for target means and generated columns.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of the rows. Rows of weight zero are transformed, but not learned from.

        Returns
        -------
        ndarray or CSR matrix of shape (n_samples, n_features_out)
            Sparse if and only if `X` is.
        """
        X = as_table(X)  # A stream of Arrow batches can be read only once.
        if check_kinds(self.generated_features):
            return self._fit_generated(X, y, sample_weight)
        return self.fit(X, y, sample_weight)._transform_training(X, y, sample_weight)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the output columns.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Names of the input columns: by default those that `fit` saw, or x0, x1 and so on.

        Returns
        -------
        ndarray of str objects, of shape (n_features_out,)
            Distinct names, each starting with that of its input column.
        """
        inputs = super().get_feature_names_out(input_features)
        given = [name for encoder in self._encoders for name in encoder.names(inputs)]
        names: dict[str, None] = {}
        for name in given or [f"{inputs[0]}_constant"]:
            while name in names:
                name += "_"
            names[name] = None
        return np.array(list(names), dtype=object)

    def _fit_generated(self, X: Any, y: Any, sample_weight: Any) -> Any:
        if y is None:
            raise ValueError(
                "generated_features requires y to be passed, but the target y is None."
            )
        base = self._with([], None)
        matrix = base.fit(X, y, sample_weight)._transform_training(X, y, sample_weight)
        folds, rows = base._by_fold(X, y, sample_weight, matrix), np.arange(matrix.shape[0])
        fitted = folds.fit(rows, self.generated_features)
        matrix = folds.matrix(fitted, rows, self._seed())
        self.__dict__ = vars(fitted) | {"generated_features": self.generated_features}
        return matrix

    def _by_fold(
        self, X: Any, y: Any, weights: Any, matrix: Any, groups: Any = None, time: Any = None
    ) -> FoldEncoder:
        """Prepare to encode the fitted table for each fold. See `FoldEncoder`."""
        return FoldEncoder(self, X, y, weights, matrix, groups, time)

    def _updated(self, X: Any, sample_weight: Any = None) -> Self:
        """Return a copy that also reads the columns and levels that are new in a stream's batch."""
        if not self._streamed:
            return self
        table = self._table(X)
        weights = shard_weights(sample_weight, table.n_rows)
        encoders = [encoder.updated(table, weights) for encoder in self._encoders]
        same = all(map(operator.is_, encoders, self._encoders))
        return self if same else self._with(encoders, self.generated_features)

    def _with(self, encoders: list[Encoder], generated_features: Any) -> Self:
        """Return a copy that has other encoders, and shares all else."""
        other = object.__new__(type(self))
        other.__dict__ = vars(self) | {"generated_features": generated_features}
        other._encoders, other._pool = encoders, None
        return other

    def _summarize(self, X: Any, y: Any = None, sample_weight: Any = None) -> Summary:
        if check_kinds(self.generated_features):
            raise ValueError("generated_features cannot be searched for over several processes.")
        options = self._options()
        table = TableReader(X, allow_no_rows=True)
        weights = shard_weights(sample_weight, table.n_rows)
        require_memory(
            80 * table.n_columns,  # Ten statistics each, even for a sparse matrix's empty ones.
            f"Describing the {table.n_columns:,} columns of X",
            "Drop the empty columns, or hash them into fewer.",
        )
        declared, texts = self._declared(table)
        if options.offset is not None and declared[options.offset]:
            raise table.error(options.offset, "is the offset_feature, so it cannot be categorical.")
        if options.time is not None and declared[options.time]:
            raise table.error(options.time, "is the time_feature, so it cannot be categorical.")
        if options.recipe >= 2:
            table.readings = find_readings(table, np.flatnonzero(~declared))
        n_sampled = sample_size(table.n_columns)
        summary = summarize_numbers(table, weights, declared, n_sampled, self._seed())
        summary.readings, summary.texts = dict(table.readings), texts
        if options.recipe >= 2 and is_word(self.categorical_features, "from_dtype"):
            summary.may_be_codes = ~np.isin(
                range(table.n_columns),
                [*self._numeric_features, -1 if options.time is None else options.time],
            )
        if self.categorical_features is None and (summary.kinds & TEXT).any():
            raise table.error(
                int(summary.kinds.argmax()),
                'holds text, but categorical_features is None. Use "from_dtype", or convert it.',
            )
        for kind in reversed(ENCODERS):
            kind.summarize(summary, table, weights, y if self.target_encoding else None, options)
        return summary

    def _declared(self, table: TableReader) -> tuple[np.ndarray, np.ndarray | None]:
        """Return masks of the columns to read as they are, and of the listed texts among them."""
        by_dtype = is_word(self.categorical_features, "from_dtype")
        if by_dtype:
            declared = table.declared_categorical()
        else:
            declared = chosen_columns(
                "categorical_features", self.categorical_features, "from_dtype", table
            )
        texts = None
        if not is_word(self._text_features, "auto"):
            texts = chosen_columns("text_features", self._text_features, "auto", table)
            for column in np.flatnonzero(texts & declared & (not by_dtype)).tolist():
                raise table.error(column, "is in both text_features and categorical_features.")
        for name, mask in ("categorical_features", declared), ("text_features", texts):
            if sparse.issparse(table.source) and np.any(mask):
                raise ValueError(f"{name} needs dense input, but X is sparse.")
        return declared if texts is None else declared | texts, texts

    def _fit_summaries(self, summaries: Sequence[Summary]) -> Self:
        options, summary = self._options(), merge_summaries(summaries, self._seed())
        encoders: list[Encoder] = []
        free = np.arange(len(summary.kinds))
        shards = [shard for shard in summaries if shard.n_rows]
        summary.readings = merge_readings(shards)
        for kind in reversed(ENCODERS):
            kind.merge(summary, shards)
        for kind in reversed(ENCODERS):
            if encoder := kind.fit(summary, free, options):
                encoders.insert(0, encoder)
                taken = np.setdiff1d(encoder.columns, list(summary.codes))
                free = np.setdiff1d(free, taken, assume_unique=True)
        self._encoders, self._dtype, self._pool = encoders, options.dtype, None
        if options.recipe >= 2:  # A service gets its dates as text.
            dates = np.flatnonzero(np.isin(summary.kinds, (DATE, ZONED_DATE)) & ~summary.declared)
            self._readings = dict.fromkeys(dates.tolist(), DateText()) | summary.readings
        self.is_categorical_ = np.isin(np.arange(len(summary.kinds)), list(summary.counts))
        set_columns(self, len(summary.kinds), summary.names, summary.labels)
        return self

    def _table(self, X: Any, *, allow_no_rows: bool = False) -> TableReader:
        return TableReader(X, self._readings, allow_no_rows=allow_no_rows)

    def _transform_checked(self, X: Any, cache: dict[Any, Any] | None = None) -> Any:
        if cache is None:
            return encode(self._encoders, self._table(X), self._dtype, new=True)
        pool, outputs = self._pool or (self, None)
        if id(pool) not in cache:
            table = cache.get(TableReader)
            if table is None or table.readings != pool._readings:
                table = cache[TableReader] = pool._table(X)
                table.memory = {}
            cache[id(pool)] = encode(pool._encoders, table, pool._dtype, new=True)
        whole = cache[id(pool)]
        if outputs is None:
            return whole
        (n_base, generated), numbers = outputs, numbers_of(whole)
        own = np.concatenate([numbers[:, :n_base], numbers.take(generated, axis=1)], axis=1)
        return with_numbers(whole, own)

    def _transform_training(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Transform the arguments of one `_summarize` call, cross-fitting the target means."""
        table = self._table(X, allow_no_rows=True)
        output = encode(self._encoders, table, self._dtype)
        if table.n_rows and not sparse.issparse(output):
            weights = shard_weights(sample_weight, table.n_rows)
            for encoder, block in blocks(self._encoders):
                encoder.transform_training(
                    table, numbers_of(output)[:, block], y, weights, self._seed
                )
        return output

    def _derivative(self, X: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return *terms(self._encoders), slopes(self._encoders, self._table(X))

    def _sources(self) -> np.ndarray:
        """For each output, the input column that it comes from."""
        sources = np.concatenate([encoder.sources for encoder in self._encoders])
        return sources if len(sources) else np.zeros(1, np.intp)

    def _used_columns(self, outputs: Any = None) -> np.ndarray:
        """Tell which input columns lie behind some outputs, or behind any."""
        users, sources = terms(self._encoders)
        if outputs is not None:
            sources = sources[np.isin(users, outputs)]
        else:
            sources = np.append(sources, self._token_sources())
        return np.isin(np.arange(self.n_features_in_), sources)

    def _constrain(self, directions: np.ndarray | None, offset: int | None) -> None:
        """Before `fit`, note the columns that have a direction, and the one that is the offset."""
        constrained = [] if directions is None else np.flatnonzero(directions).tolist()
        self._offset_feature = offset
        self._numeric_features = constrained + ([] if offset is None else [offset])

    def _directions(self, of_columns: np.ndarray) -> np.ndarray:
        """Give each output's direction from those of the input columns, which must be in order."""
        unordered = np.ones(len(of_columns), bool)
        for encoder in self._encoders:
            unordered[encoder.columns] &= not isinstance(encoder, Numbers | SparseNumbers)
        unordered[self.is_categorical_] = unordered[self._token_sources()] = True
        for column in np.flatnonzero(of_columns * unordered).tolist():
            raise ValueError(
                f"{column_label(getattr(self, 'feature_names_in_', None), column)} does not hold "
                "numbers or dates, so monotonic_cst cannot constrain it. For ordered categories, "
                "pass their codes as numbers."
            )
        directions = np.hstack([encoder.directions(of_columns) for encoder in self._encoders])
        return directions if len(directions) else np.zeros(1, np.int64)

    def _token_sources(self) -> np.ndarray:
        """For each field of tokens, the input column that it comes from."""
        return np.array([column for e in self._encoders for column, _ in e.fields()], np.intp)

    def _feature_kinds(self) -> np.ndarray:
        """Say in a word what each input column was taken for."""
        kinds = np.full(self.n_features_in_, "number", dtype=object)
        for encoder in self._encoders:
            for column, kind in encoder.kinds_read().items():
                kinds[column] = kind
        kinds[~self._used_columns()] = "ignored"
        return kinds

    def _texts(self) -> Any:
        """The columns that are read as text, as `text_features` would list them."""
        kinds = {c: kind for encoder in self._encoders for c, kind in encoder.kinds_read().items()}
        names = vars(self).get("feature_names_in_", range(self.n_features_in_))
        return [names[column] for column in sorted(kinds) if kinds[column] == "text"] or None

    def _long_vectors(self) -> np.ndarray:
        """The outputs that are elements of long vectors. No single one of them says much."""
        places = [(e.sources, b.start) for e, b in blocks(self._encoders) if isinstance(e, Vectors)]
        found = [start + np.flatnonzero(np.bincount(s)[s] > _SHORT_VECTOR) for s, start in places]
        return found[0] if found else np.zeros(0, np.intp)

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _options(self) -> Options:
        check_flag("target_encoding", self.target_encoding)
        return Options(
            check_choice("scaling", self.scaling, ("robust", "standard")),
            None if self.clip is None else check_real("clip", self.clip, ends="()"),
            check_integer("max_categories", self.max_categories),
            check_choice("target_type", self.target_type, ("auto", "classes", "continuous")),
            check_dtype(self.dtype),
            self._recipe,
            self._streamed,
            self._tokens,
            self._time_feature,
            offset=self._offset_feature,
        )

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state.pop("_pool", None)
        state["categorical_features"] = to_plain(self.categorical_features)
        if "_encoders" in state:
            state["_encoders"] = to_plain(state["_encoders"])
            state["_readings"] = to_plain(dict(self._readings))
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"generated_features": None, **state})
        self.categorical_features = from_plain(self.categorical_features)
        if "_state" in state:
            self._dtype = state["_state"]["dtype"]
            self._encoders = from_format_1(self.__dict__.pop("_state"))
        elif "_encoders" in state:
            self._encoders, self._readings = from_plain([self._encoders, self._readings])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = self.categorical_features is not None
        return tags
