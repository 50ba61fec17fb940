"""The whole fitted model: members with their encodings and weights, and how they predict."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np
import scipy.sparse

from skmlp._base.typing import Matrix, NDArray, Preprocessor, Table
from skmlp._data import inputs
from skmlp._data.classes import Classes
from skmlp._data.shared_encoding import SharedEncoding
from skmlp._data.target import Target
from skmlp._data.values import Values
from skmlp._engine.interface import Trained
from skmlp._engine.select import raw_outputs
from skmlp._model import history
from skmlp._model.background import AnyBackground
from skmlp._model.calibration import Calibration
from skmlp._model.intervals import Intervals
from skmlp._model.lines import Line, Move, limits_of, moves_of, saturated
from skmlp._model.member import INTERRUPTIONS, Member
from skmlp._model.sets import Sets
from skmlp.preprocessing import TabularPreprocessor
from skmlp.preprocessing._encoders.saturation import SaturatedNumbers
from skmlp.preprocessing._input.reader import FEW_ROWS, TableReader

#: Values that one chunk of a prediction may hold in any of its arrays.
_CHUNK_VALUES = 2**21
#: A probability below this may have lost digits.
_TINY = 1e-300

#: Makes a prediction of each member's raw outputs, which it gets in float64.
Combine: TypeAlias = Callable[[list[NDArray]], NDArray]


@dataclass(frozen=True, eq=False)
class Candidate:
    """One setting, with the members that were trained under it."""

    number: int
    changes: dict[str, Any]  # to the model's resolved parameters
    target: Target
    members: list[Member]
    preprocessors: list[Preprocessor]  # one for each member; most are shared
    proposed: dict[str, Any] = field(default_factory=dict)  # the changes as they were given
    listed: bool = False  # whether the user gave them, and not the defaults
    weight: float = 1.0


@dataclass(frozen=True, eq=False)
class OutOfFold:
    """Each training row's prediction by the members that did not train on it."""

    n_rows: int  # 0 in a compact model, which keeps only the score
    answers: NDArray | None  # the predictions, under their saved name; None if no row was held out
    score: float
    metrics: dict[str, float] = field(default_factory=dict)  # such as RMSE, by name


class Voter(NamedTuple):
    """A member with all that its prediction needs."""

    member: Member
    preprocessor: Preprocessor
    target: Target
    dtype: np.dtype
    weight: float


@dataclass(frozen=True, eq=False)
class Predictor:
    """Everything that a fit gives. An estimator is its parameters and one of these."""

    columns: dict[str, Any]  # ``n_features_in_`` and the like, as far as X had them
    params: dict[str, Any]  # resolved
    streamed: bool  # whether the last call was partial_fit
    candidates: list[Candidate]  # those that have a weight
    intervals: Intervals | Sets | str  # or why it has neither: a key of `intervals.CAUSES`
    calibration: Calibration | None = None  # of the members' mean
    out_of_fold: OutOfFold | None = None
    trials: dict[str, Any] | None = None  # the table of all candidates
    background: AnyBackground | None = None  # of the training rows, for explain
    lines: Sequence[Line] = ()  # on which a regressor goes on beyond the training range

    def params_of(self, candidate: Candidate) -> dict[str, Any]:
        """A candidate's resolved parameters."""
        return self.params | candidate.changes

    @cached_property
    def voters(self) -> list[Voter]:
        """All members. Their weights add up to 1."""
        return [
            Voter(member, encoding, c.target, np.dtype(self.params_of(c)["dtype"]), share)
            for c in self.candidates
            for member, encoding in zip(c.members, c.preprocessors, strict=True)
            for share in [c.weight / len(c.members)]
        ]

    @cached_property
    def encoding(self) -> SharedEncoding:
        """The members' preprocessors, with what they share computed once."""
        return SharedEncoding.of([voter.preprocessor for voter in self.voters])

    @property
    def target(self) -> Classes | Values:
        """That of the first candidate. All give predictions of the same form."""
        return cast("Classes | Values", self.candidates[0].target)

    @property
    def class_target(self) -> Classes:
        """The `target` of a model that is known to be a classifier."""
        return cast(Classes, self.target)

    @property
    def value_target(self) -> Values:
        """The `target` of a model that is known to be a regressor."""
        return cast(Values, self.target)

    def with_preprocessors(self, preprocessors: list[Preprocessor]) -> "Predictor":
        """The same model with these in place of its members' own."""
        left = iter(preprocessors)
        own = [replace(c, preprocessors=[next(left) for _ in c.members]) for c in self.candidates]
        return replace(self, candidates=own)

    @cached_property
    def saturated(self) -> "Predictor":
        """The model with inputs clipped where its `lines` begin. Their `moves` must be added."""
        if not self.lines:
            return self
        limits = limits_of(self.lines, self.columns["n_features_in_"])
        return self.with_preprocessors(saturated([v.preprocessor for v in self.voters], limits))

    def singles(self) -> Iterator["Predictor"]:
        """A model for each member, with the same live weights."""
        for candidate in self.candidates:
            for member, encoding in zip(candidate.members, candidate.preprocessors, strict=True):
                part = single_member(self.columns, self.params, candidate, member.view(), encoding)
                yield replace(
                    part,
                    streamed=self.streamed,
                    calibration=self.calibration,
                    background=self.background,
                    lines=self.lines,
                )

    def copy(self) -> "Predictor":
        """A model that shares no weights or records with this one."""
        copies = [replace(c, members=[m.copy() for m in c.members]) for c in self.candidates]
        return replace(self, candidates=copies)

    def compact(self) -> "Predictor":
        """The same model without what only training and its record need."""
        own = [replace(c, members=[m.compact() for m in c.members]) for c in self.candidates]
        held = self.out_of_fold and replace(self.out_of_fold, n_rows=0, answers=None)
        return replace(self, candidates=own, out_of_fold=held)

    # The record

    def attributes(self) -> dict[str, Any]:
        """The estimator's fitted attributes, apart from those that it computes on request."""
        first, target = self.voters[0].member, self.target
        progress, validated = first.progress, first.validation_scores is not None
        reasons = [voter.member.progress.stop_reason for voter in self.voters]
        return {
            **self.columns,
            **target.attributes(),
            "out_activation_": target.out_activation,
            "preprocessor_": self.voters[0].preprocessor,
            "resolved_params_": self.params,
            "engine_": self.params["engine"],
            "n_layers_": first.network.blocks[-1].layer + 2,
            "n_iter_": progress.n_iter,
            "t_": progress.samples,
            "loss_": progress.loss,
            "loss_curve_": first.loss_curve,
            "best_loss_": None if validated else progress.best_loss,
            "validation_scores_": first.validation_scores,
            "best_validation_score_": progress.best_score if validated else None,
            "best_iter_": progress.best_epoch,
            "stop_reason_": next((r for r in INTERRUPTIONS if r in reasons), reasons[0]),
            **self._selection(),
        }

    def _selection(self) -> dict[str, Any]:
        """The attributes that describe the candidates, for the estimators that have any."""
        if "n_members" not in self.params:
            return {}
        found: dict[str, Any] = {"member_weights_": np.array([v.weight for v in self.voters])}
        found |= {} if self.trials is None else {"candidates_": self.trials}
        if (held := self.out_of_fold) is None:
            return found
        if not held.n_rows:
            return found | {"oob_score_": held.score}
        target, predictions = self.target, held.answers
        if predictions is None:
            width = len(target.classes) if isinstance(target, Classes) else target.n_targets
            levels = () if isinstance(target, Classes) else (target.n_levels,)
            predictions = np.broadcast_to(np.nan, (held.n_rows, width, *levels))
        if isinstance(target, Classes):
            return found | {"oob_decision_function_": predictions, "oob_score_": held.score}
        middle = target.shaped(predictions[:, :, target.middle_level])
        return found | {"oob_prediction_": middle, "oob_score_": held.score}

    def history(self) -> dict[str, list[Any]]:
        """The members' histories in one, with a column that marks the epochs that were kept."""
        merged, best_rows = history.new_history(), set()
        members = [(c.number, member) for c in self.candidates for member in c.members]
        for place, (number, member) in enumerate(members):
            if member.best_row is not None:
                best_rows.add(history.length(merged) + member.best_row)
            n_rows = history.length(member.history)
            # Where candidates were dropped, a member's number is its place among those that stay.
            own = {"member": [place] * n_rows} if self.params.get("candidates") else {}
            history.extend(merged, member.history | own | {"candidate": [number] * n_rows})
        return {**merged, "best": [row in best_rows for row in range(history.length(merged))]}

    # Predicting

    def predict(
        self, X: Table, n_rows: int, combine: Combine, engine: str, n_threads: int
    ) -> NDArray:
        """``combine`` of the raw outputs for a table whose columns have been checked."""

        def compute(rows: Table) -> NDArray:
            return combine(self.raws(self.pooled(rows), engine, n_threads))

        width = sum(len(c.members) * c.target.n_raw_outputs for c in self.candidates)
        return self.by_chunks(X, n_rows, compute, width)

    def pooled(self, X: Table, *, review: bool = True) -> list[Matrix]:
        """For each member, the outputs of its pool of the `encoding`."""
        return self.encoding.transform(X, [voter.dtype for voter in self.voters], review=review)

    def moves(self, X: Table) -> list[Move]:
        """What the `lines` do to the predictions for a table whose columns have been checked."""
        return self._read_moves(X)[0] if self.lines else []

    def pooled_and_moves(self, X: Table) -> tuple[list[Matrix], list[Move]]:
        """The `pooled` rows of the `saturated` model, and their `moves`."""
        if not self.lines:
            return self.pooled(X), []
        moves, table = self._read_moves(X)
        model, dtypes = self.saturated if moves else self, [voter.dtype for voter in self.voters]
        reader = None if table.memory is None else table
        return model.encoding.transform(X, dtypes, reader=reader), moves

    def _read_moves(self, X: Table) -> tuple[list[Move], TableReader]:
        preprocessor = self.saturated.voters[0].preprocessor
        assert isinstance(preprocessor, TabularPreprocessor)
        table = preprocessor.table_encoder_.reader(X)
        found = preprocessor.table_encoder_.find(SaturatedNumbers)
        if table.n_rows <= FEW_ROWS:  # Reading them is much of their cost, so it is done once.
            table.memory = {}
        is_beyond = found is not None and found[0].stops_any(table)
        return moves_of(self.lines, table, preprocessor) if is_beyond else [], table

    def inputs(self, X: Table) -> Iterator[Matrix]:
        """Each member's inputs."""
        for place, (voter, pooled) in enumerate(zip(self.voters, self.pooled(X), strict=True)):
            yield readable(self.encoding.select(place, pooled), voter.member)

    def raws(self, pooled: list[Matrix], engine: str, n_threads: int) -> list[NDArray]:
        """Each member's raw outputs in float64, from the `pooled` rows."""
        raws: dict[int, NDArray] = {}
        for places in self._passes:
            matrix, dtype, members = pooled[places[0]], self.voters[places[0]].dtype, []
            for place in places:
                member, columns = self.voters[place].member, self.encoding.columns[place]
                members.append(Trained(member.network, member.arrays(dtype), columns))
                matrix = readable(matrix, member)
            found = raw_outputs(engine, members, matrix, dtype, n_threads)
            raws |= dict(zip(places, found, strict=True))
        return [raws[place].astype(np.float64, copy=False) for place in range(len(raws))]

    @cached_property
    def _passes(self) -> list[list[int]]:
        """The places of members that read one matrix, so that one pass over it serves them all."""
        passes: dict[tuple[int, np.dtype], list[int]] = {}
        for place, (voter, share) in enumerate(zip(self.voters, self.encoding.shares, strict=True)):
            passes.setdefault((share.pool, voter.dtype), []).append(place)
        return list(passes.values())

    def by_chunks(
        self, X: Table, n_rows: int, compute: Callable[[Table], NDArray], width: int
    ) -> NDArray:
        """``compute`` of the rows, a few at a time. Its arrays have up to ``width`` columns."""
        network = self.voters[0].member.network
        sparse = type(X) is not np.ndarray and scipy.sparse.issparse(X) and network.takes_sparse
        n_inputs = 0 if sparse else network.n_inputs
        size = max(64, _CHUNK_VALUES // max(width, n_inputs, 32))
        if n_rows <= size:
            return compute(X)
        for rows, part in inputs.chunks(X, n_rows, size):
            values = compute(part)
            if rows.start == 0:
                result = np.empty((n_rows, *values.shape[1:]), values.dtype)
            result[rows] = values
        return result

    def mean(self, values: list[NDArray]) -> NDArray:
        """The weighted mean of an array for each member."""
        return reduce(np.add, (v.weight * x for v, x in zip(self.voters, values, strict=True)))

    def each_prediction(self, raws: list[NDArray]) -> list[NDArray]:
        """Each member's probabilities or predictions."""
        return [v.target.predictions(raw) for v, raw in zip(self.voters, raws, strict=True)]

    def predictions(self, raws: list[NDArray]) -> NDArray:
        """The model's probabilities or predictions."""
        if self.calibration and isinstance(self.target, Classes):
            return self.target.predictions(self.decisions(raws))
        return self.calibrated(self.mean(self.each_prediction(raws)))

    def calibrated(self, mean: NDArray) -> NDArray:
        """The members' mean predictions with the last correction."""
        if (line := self.calibration) is None:
            return mean
        if isinstance(self.target, Classes):
            return self.target.predictions(line.slope * self.target.outputs(mean) + line.shift)
        return line.slope[:, None] * mean + line.shift[:, None]

    def log_probabilities(self, raws: list[NDArray]) -> NDArray:
        """The logarithms of a classifier's `predictions`, finite where those round to 0."""
        if self.calibration:
            return self.class_target.log_probabilities(self.decisions(raws))
        return self._log_mean_probabilities(raws)

    def decisions(self, raws: list[NDArray]) -> NDArray:
        """The raw outputs that a single network would need for a classifier's `predictions`."""
        mean, line = self._mean_decisions(raws), self.calibration
        if line is None:
            return mean
        mean = line.slope * mean + line.shift
        if self.target.task == "multiclass":
            return self.class_target.log_probabilities(mean)
        return mean

    def _mean_decisions(self, raws: list[NDArray]) -> NDArray:
        if len(raws) == 1:
            return raws[0]
        logarithms = self._log_mean_probabilities(raws)
        if self.target.task == "binary":
            return logarithms[:, -1:] - logarithms[:, :1]
        if self.target.task == "multilabel":
            return logarithms - self._log_mean_probabilities([-raw for raw in raws])
        return logarithms

    def _log_mean_probabilities(self, raws: list[NDArray]) -> NDArray:
        """The logarithms of the members' mean probabilities, finite where those round to 0."""
        mean = self.mean(self.each_prediction(raws))
        logarithms = np.log(np.maximum(mean, _TINY))
        if (lost := mean < _TINY).any():
            rows = lost.any(axis=1)
            each = np.array([self.class_target.log_probabilities(raw[rows]) for raw in raws])
            top = each.max(axis=0)
            logarithms[rows] = top + np.log(self.mean([*np.exp(each - top)]))
        return logarithms


def single_member(
    columns: dict[str, Any],
    params: dict[str, Any],
    candidate: Candidate,
    member: Member,
    preprocessor: Preprocessor,
) -> Predictor:
    """The model that one member of a candidate would be by itself."""
    params = params | candidate.changes
    if "n_members" in params:
        params |= {"n_members": 1, "candidates": None}
    only = replace(
        candidate, changes={}, members=[member], preprocessors=[preprocessor], weight=1.0
    )
    return Predictor(columns, params, False, [only], intervals="part")


class OtherRowsError(ValueError):
    """A `Replay` was asked for rows that it does not know."""


@dataclass(frozen=True, eq=False)
class Replay(Predictor):
    """A model of one member whose raw outputs are known already. Scorers want a model."""

    raw: NDArray = field(kw_only=True)

    def attributes(self) -> dict[str, Any]:
        own = {"resolved_params_": self.params, "preprocessor_": None}
        return self.columns | self.target.attributes() | own

    @cached_property
    def voters(self) -> list[Voter]:
        no_member: Any = None
        return [Voter(no_member, None, self.target, np.dtype(np.float64), 1.0)]

    def predict(self, X: Table, n_rows: int, combine: Combine, *_: Any) -> NDArray:  # type: ignore[override]
        if n_rows != len(self.raw):
            raise OtherRowsError("A scorer must predict all the rows that it is given, at once.")
        return combine([self.raw.astype(np.float64)])


def readable(matrix: Matrix, member: Member) -> Matrix:
    """Rows in a form that a network can take. One that was trained on dense rows may need them."""
    dense = isinstance(matrix, np.ndarray) or member.network.takes_sparse
    return matrix if dense or not scipy.sparse.issparse(matrix) else matrix.toarray()
