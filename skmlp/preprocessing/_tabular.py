"""The automatic preprocessor."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.utils import Tags, check_random_state
from sklearn.utils.metadata_routing import UNUSED

from skmlp._base.checks import check_choice, check_flag, check_integer, check_real, is_word
from skmlp._base.memory import require_memory
from skmlp._base.plain import from_plain, to_plain, upgraded
from skmlp._base.public import public
from skmlp._base.typing import Matrix, NDArray, Table
from skmlp._base.weights import shard_weights
from skmlp.preprocessing._base import SummaryTransformer, check_dtype
from skmlp.preprocessing._context import TableContext
from skmlp.preprocessing._encoders.base import Encoder, Options
from skmlp.preprocessing._encoders.summary import (
    Header,
    Summary,
    merge_parsers,
    merge_summaries,
    sample_size,
    summarize_numbers,
)
from skmlp.preprocessing._fold_encoding.feature_search import check_kinds
from skmlp.preprocessing._fold_encoding.fold_encoder import FoldEncoder
from skmlp.preprocessing._fold_encoding.table import TrainingTable
from skmlp.preprocessing._input.cells import TEXT
from skmlp.preprocessing._input.column_names import require_rows, set_columns
from skmlp.preprocessing._input.containers import as_table
from skmlp.preprocessing._input.parsers import parsed_with_levels
from skmlp.preprocessing._input.reader import TableReader
from skmlp.preprocessing._input.selection import chosen_columns
from skmlp.preprocessing._input.strays import warn_of_strays
from skmlp.preprocessing._layout.layout import as_csr
from skmlp.preprocessing._table_encoder import TableEncoder

_NO_CONTEXT = TableContext()
_NOT_PLAIN = {"categorical_features", "table_encoder_"}


@public("skmlp.preprocessing")
class TabularPreprocessor(SummaryTransformer):
    """Turn a raw table into inputs that suit a neural network.

    Numbers, booleans and durations are scaled and smoothly clipped. A missing one becomes the
    column's median, with an indicator if `fit` saw any there. Dates become linear time plus the
    daily, weekly and yearly cycles that vary. Strings that spell numbers, dates or durations are
    parsed. Other strings and categories are one-hot encoded, and columns with many levels also get
    a frequency and target encoding. Tags get an indicator each, and vectors a column for each
    element. Constant columns, empty columns and identifiers are dropped. Blocks of one-hot columns
    are read as the categories that they came from. A sparse matrix and an array with the same
    values are encoded alike.

    Parameters
    ----------
    categorical_features : "from_dtype", array-like of str, int or bool, or None, \
default="from_dtype"
        The categorical columns: those with a categorical dtype, or those given by name, position
        or mask. Columns of strings that are not parsed are categorical as well, except under None,
        which refuses them.
    scaling : {"robust", "standard"}, default="robust"
        Subtract the median and divide by the interquartile range, or use the mean and the
        standard deviation.
    clip : float or None, default=3.0
        A scaled value z becomes ``z / sqrt(1 + (z / clip)**2)``. None leaves it as it is.
    max_categories : int, default=64
        The most one-hot columns for one input column. With more levels than this, the commonest
        are one-hot encoded; with target encoding, a quarter as many. A column with more levels than
        this, or than eight, also gets frequency encoding and target encoding.
    target_encoding : bool, default=True
        Whether to add that target encoding, at most eight outputs for a column, when `y` is given.
    target_type : {"auto", "classes", "continuous"}, default="auto"
        How to read `y`. ``"auto"`` takes strings, and up to 20 distinct whole numbers, as classes.
        A multilabel indicator matrix is ``"continuous"``.
    generated_features : str, list of str or None, default=None
        Kinds of features to generate, which needs `y`: ``"differences"``, ``"ratios"`` and
        ``"products"`` of two numbers, and the frequency and target encoding of ``"repeats"`` (a
        number that repeats, as a category), ``"pairs"`` and ``"triples"`` of such columns. Those
        that add most to an additive model are appended, and there may be none. ``"ranks"`` appends
        the ranks of the 24 most predictive numeric columns, and ``"components"`` up to 32 whitened
        principal components of the numbers, if those are strongly correlated.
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
    table_encoder_ : object
        All that was learned, in a form that may change between releases.

    Notes
    -----
    A column that is mostly one value has little or no interquartile range, so the scale is at least
    the median distance of the other values from the median. Quantiles respect `sample_weight`.

    Levels are matched by value: ``1``, ``1.0``, ``"1"``, ``"1.0"`` and ``"TRUE"`` are one level, as
    are intervals with equal edges, while ``"01"`` and ``"1.10"`` stay apart from ``"1"`` and
    ``"1.1"``. Surrounding spaces and Unicode normalization are ignored. So is letter case, unless
    several spellings of a level each recur in the training rows. A missing value, or an empty
    string, is a level of its own. Two levels make one column of −1 and 1, and an unseen level is
    all zeros. A level that only one row has counts as unseen, unless the preprocessor is used alone
    on at most 16 rows. Above `max_categories` levels, a one-hot column needs five rows and 0.2% of
    all. Counting stops admitting new levels after about a million.

    Target encoding is shrunk towards the overall mean, by an amount estimated from how much the
    levels differ. More than eight classes or outputs are reduced to at most eight: the principal
    components that are stronger than chance, and then the commonest classes.

    Where a column of strings is parsed as numbers or dates, cells that cannot be parsed are missing
    values, with a warning. Digits with leading zeros, such as postal codes, stay categories.

    The search for generated features fits an additive model to at most 24,000 rows, and adds those
    whose bins explain most of its residuals, until that could be chance. Among many numbers it
    tries the 2,048 pairs that are most alike, and all pairs of the 12 most predictive. Of many
    classes or outputs it looks at four. A division by zero gives ±3, and a missing value 0.

    In a numeric table, a one-hot block is a set of two-valued columns of which no row has more than
    one set, where that is unlikely to be chance. A new row with several set takes the last one's
    level. Any ``categorical_features`` but the default turns this off.

    A bag of words has 500 columns or more, beside any blocks, of which at most a tenth of the cells
    is not zero. There NaN becomes zero, and a column whose largest magnitude is between 0.001 and 1
    is left alone, which keeps TF-IDF intact. Others are divided by that magnitude, but one that is
    mostly nonzero and far from 0 is centred, and one with an outlier is scaled by its usual values;
    both are cut to ±6. Either kind of fit accepts both sparse and dense rows.

    The estimators also learn embedding tables for text, tags and ids, and for a bag of words beside
    numeric columns. `transform` does not return the tokens for those.

    Examples
    --------
    >>> from skmlp.preprocessing import TabularPreprocessor
    >>> rows = [[1.0, "red"], [None, "blue"], [3.0, "green"]]
    >>> TabularPreprocessor().fit(rows).get_feature_names_out(["size", "hue"]).tolist()
    ['size', 'size_missing', 'hue_blue', 'hue_green', 'hue_red']
    """

    __metadata_request__fit: ClassVar[dict[str, str]] = {"context": UNUSED}

    table_encoder_: TableEncoder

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

    def fit(
        self,
        X: Table,
        y: Any = None,
        sample_weight: Any = None,
        *,
        context: TableContext | None = None,
    ) -> Self:
        """Learn the transformation.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit_transform`.
        context : object, optional
            How the estimators pass on their ``text_features``, ``time_feature`` and constraints.

        Returns
        -------
        self : object
            The fitted transformer.
        """
        self._fit(as_table(X), y, sample_weight, context or _NO_CONTEXT)
        return self

    def fit_transform(self, X: Table, y: Any = None, sample_weight: Any = None) -> Matrix:
        """Learn the transformation, and apply it to the training rows.

        Target encoding is cross-fitted: no row's encoding uses its own target. Where it applies,
        the result therefore differs from that of ``fit(X, y).transform(X)``, and is the one to
        train on.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            An array, a list of rows, a sparse matrix, or a pandas or polars data frame.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
            The targets, for target encoding and generated features.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of the rows. Rows of weight zero are transformed, but not learned from.

        Returns
        -------
        ndarray or CSR matrix of shape (n_samples, n_features_out)
            Sparse if and only if `X` is.
        """
        X = as_table(X)  # A stream of Arrow batches can be read only once.
        folds = self._fit(X, y, sample_weight, _NO_CONTEXT)
        encoder = self.table_encoder_
        if folds is None:
            return self._as_fitted(encoder.transform_training(X, y, sample_weight))
        rows = np.arange(len(folds.table.weights))
        return self._as_fitted(folds.matrix(encoder, rows, encoder.seed))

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
        inputs = super().get_feature_names_out(input_features)[self.table_encoder_.origins]
        given = [name for encoder in self.table_encoder_.encoders for name in encoder.names(inputs)]
        names: dict[str, None] = {}
        for name in given or [f"{inputs[0]}_constant"]:
            while name in names:
                name += "_"
            names[name] = None
        return np.array(list(names), dtype=object)

    def _fit(self, X: Table, y: Any, weights: Any, context: TableContext) -> FoldEncoder | None:
        """Fit, and return what searched for generated features, if any are wanted."""
        kinds = check_kinds(self.generated_features)
        if kinds and y is None:
            raise ValueError(
                "generated_features requires y to be passed, but the target y is None."
            )
        require_rows(X)
        context = self._with_layout(X, weights, context, has_all_rows=not context.streamed)
        self._fit_summaries([self._summarize(X, y, weights, context)], context)
        if not kinds:
            return None
        inputs = self.table_encoder_.transform_training(X, y, weights)
        table = TrainingTable.of(X, y, self.target_type, weights)
        folds = context.rules.fold_encoder.fit(self.table_encoder_, inputs, table)
        generated = folds.generate(np.arange(len(table.weights)), kinds)
        self.table_encoder_ = folds.encoder.with_generated(generated)
        return folds

    def _with_layout(
        self, X: Table, weights: Any, context: TableContext, *, has_all_rows: bool
    ) -> TableContext:
        """Look for one-hot blocks and words, unless the user has said what the columns are."""
        table = TableReader(X)
        require_memory(
            80 * table.n_columns,  # Ten statistics each, even for a sparse matrix's empty ones.
            f"Describing the {table.n_columns:,} columns of X",
            "Drop the empty columns, or hash them into fewer.",
        )
        if self._declared(table, context)[0].any():
            return context
        layout = context.rules.find_layout(
            table,
            shard_weights(weights, table.n_rows),
            context.numeric_columns,
            bundles=has_all_rows and is_word(self.categorical_features, "from_dtype"),
            tokens=context.tokens,
        )
        return replace(context, layout=layout)

    def _summarize(
        self,
        X: Table,
        y: Any = None,
        sample_weight: Any = None,
        context: TableContext = _NO_CONTEXT,
    ) -> Summary:
        given = table = TableReader(X, allow_no_rows=True)
        weights = shard_weights(sample_weight, table.n_rows)
        declared, texts = self._declared(table, context)
        if (layout := context.layout) and layout.is_bag_of_words:
            table = TableReader(as_csr(given), allow_no_rows=True)
        elif layout:
            table, context = layout.narrow(given), context.narrowed()
            declared, texts = layout.is_block, np.zeros(table.n_columns, bool)
        options = self._options(context)
        if options.offset is not None and declared[options.offset]:
            raise table.error(options.offset, "is the offset_feature, so it cannot be categorical.")
        if options.time is not None and declared[options.time]:
            raise table.error(options.time, "is the time_feature, so it cannot be categorical.")
        table.parsers = context.rules.find_parsers(table, np.flatnonzero(~declared))
        n_sampled = sample_size(table.n_columns)
        summary = summarize_numbers(table, weights, declared, n_sampled, self._seed())
        summary.header = Header.of(given)
        summary.parsers, summary.texts = dict(table.parsers), texts
        summary.codes = parsed_with_levels(table.parsers) - {*context.numeric_columns}
        warn_of_strays(table)
        if is_word(self.categorical_features, "from_dtype"):
            summary.may_be_codes = ~np.isin(range(table.n_columns), context.numeric_columns)
        if self.categorical_features is None and (summary.kinds & TEXT).any():
            raise table.error(
                int(summary.kinds.argmax()),
                'holds text, but categorical_features is None. Use "from_dtype", or convert it.',
            )
        for kind in reversed(context.rules.encoders):
            kind.summarize(summary, table, weights, y if self.target_encoding else None, options)
        return summary

    def _declared(
        self, table: TableReader, context: TableContext
    ) -> tuple[NDArray, NDArray | None]:
        """Return masks of the columns to read as they are, and of the listed texts among them."""
        by_dtype = is_word(self.categorical_features, "from_dtype")
        if by_dtype:
            declared = table.declared_categorical()
        else:
            declared = chosen_columns(
                "categorical_features", self.categorical_features, "from_dtype", table
            )
        texts = None
        if not is_word(context.text_features, "auto"):
            texts = chosen_columns("text_features", context.text_features, "auto", table)
            for column in np.flatnonzero(texts & declared & (not by_dtype)).tolist():
                raise table.error(column, "is in both text_features and categorical_features.")
        for name, mask in ("categorical_features", declared), ("text_features", texts):
            if sparse.issparse(table.source) and np.any(mask):
                raise ValueError(f"{name} needs dense input, but X is sparse.")
        return declared if texts is None else declared | texts, texts

    def _fit_summaries(
        self, summaries: Sequence[Summary], context: TableContext = _NO_CONTEXT
    ) -> Self:
        options, seed = self._options(context.narrowed()), self._seed()
        summary = merge_summaries(summaries, seed)
        encoders: list[Encoder] = []
        free = np.arange(len(summary.kinds))
        shards = [shard for shard in summaries if shard.n_rows]
        summary.parsers = merge_parsers(shards)
        for kind in reversed(context.rules.encoders):
            kind.merge(summary, shards)
        for kind in reversed(context.rules.encoders):
            if encoder := kind.fit(summary, free, options):
                encoders.insert(0, encoder)
                taken = np.setdiff1d(encoder.columns, list(summary.codes))
                free = np.setdiff1d(free, taken, assume_unique=True)
        n_columns, names, labels, is_sparse = summary.header
        self.table_encoder_ = TableEncoder(
            encoders,
            summary.parsers,
            options.dtype,
            len(summary.kinds),
            context.streamed,
            seed,
            layout=None if summary.is_sparse else context.layout,
            changes_container=is_sparse != summary.is_sparse,
        )
        is_categorical = np.isin(np.arange(len(summary.kinds)), list(summary.counts))
        self.is_categorical_ = self.table_encoder_.widened(is_categorical, False)
        set_columns(self, n_columns, names, labels)
        return self

    def _transform_checked(self, X: Table) -> Matrix:
        return self.table_encoder_.transform(self.table_encoder_.reader(X))

    def _as_fitted(self, numbers: Matrix) -> Matrix:
        if not self.table_encoder_.changes_container:
            return numbers
        return numbers.toarray() if sparse.issparse(numbers) else sparse.csr_matrix(numbers)

    def _derivative(self, X: Table) -> tuple[NDArray, NDArray, NDArray]:
        encoder = self.table_encoder_
        outputs, sources = encoder.terms()
        return outputs, encoder.origins[sources], encoder.slopes(encoder.reader(X))

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _options(self, context: TableContext) -> Options:
        check_flag("target_encoding", self.target_encoding)
        return Options(
            check_choice("scaling", self.scaling, ("robust", "standard")),
            None if self.clip is None else check_real("clip", self.clip, ends="()"),
            check_integer("max_categories", self.max_categories),
            check_choice("target_type", self.target_type, ("auto", "classes", "continuous")),
            check_dtype(self.dtype),
            context.streamed,
            context.tokens,
            context.time_column,
            context.offset_column,
            context.is_shipped,
            context.rules.text_share * context.max_time,
        )

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return state | {name: to_plain(state[name]) for name in state.keys() & _NOT_PLAIN}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(
            upgraded("preprocessor", state, state.get("_format_version"), type(self).__name__)
        )
        for name in vars(self).keys() & _NOT_PLAIN:
            setattr(self, name, from_plain(getattr(self, name)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = self.categorical_features is not None
        return tags


def with_encoder(
    preprocessor: TabularPreprocessor, encoder: TableEncoder, generated_features: Any = None
) -> TabularPreprocessor:
    """A fitted preprocessor with a variant of its encoder. It shares all else."""
    if encoder is preprocessor.table_encoder_:
        return preprocessor
    other = object.__new__(type(preprocessor))
    other.__dict__ = vars(preprocessor).copy()
    other.table_encoder_, other.generated_features = encoder, generated_features
    return other
