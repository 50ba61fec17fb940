"""One network, the student, that is trained to imitate a fitted model, the teacher."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from skmlp._base.blas import one_blas_thread
from skmlp._base.typing import Matrix, NDArray, Preprocessor, Table
from skmlp._data import inputs
from skmlp._data.classes import Classes
from skmlp._data.dataset import Dataset
from skmlp._data.target import Target
from skmlp._data.values import Values
from skmlp._engine.select import resolve_engine
from skmlp._engine.settings import Data, LossSettings
from skmlp._fit.augmentation import made_rows
from skmlp._fit.constraints import read_constraints, with_constraints
from skmlp._fit.merging import merged_first_layer, merged_tables
from skmlp._fit.planning import layered_plan
from skmlp._fit.profiling import numeric_inputs
from skmlp._fit.scoring import Scorer
from skmlp._model.predictor import Candidate, Predictor, Voter
from skmlp._network.base import Network
from skmlp._network.initializers import Design, Sample
from skmlp._network.inputs import numbers_of, stack_rows, take_columns
from skmlp._params.declare import Params, declarations
from skmlp._params.defaults import student
from skmlp._params.fields import MLPSettings
from skmlp._params.profile import DataProfile
from skmlp._params.resolve import CandidateParams, candidate_params
from skmlp._training.executors import train
from skmlp._training.plan import FitState, MemberTask, Plan, TaskData, TrainingJob
from skmlp.preprocessing import AffineScaler
from skmlp.preprocessing._input.indexing import take_rows

#: Of X, which is held as objects if its columns have several types.
_MOST_ROWS, _MOST_CELLS = 200_000, 2**23
_SAMPLE_ROWS, _SAMPLE_CELLS = 4096, 2**22
#: By the link, the loss that is least where the student predicts the teacher's mean.
_LOSSES = {
    "identity": "squared_error",
    "exp": "poisson",
    "logistic": "soft_logistic",
    "softmax": "soft_softmax",
}


class _Lesson(NamedTuple):
    """The student's inputs for some made rows, and the raw outputs that it should give."""

    X: Matrix
    raw: NDArray


def student_parameters(estimator: BaseEstimator, teacher: Predictor) -> Params:
    """The student's constructor parameters: one network, and the teacher's for the data.

    So it can be trained further, and a clone of it is fitted as a single network usually is.
    """
    first, declared = teacher.candidates[0], declarations(estimator.__class__)
    given = vars(estimator) | (first.proposed if first.listed else {})
    kept = (*student.OF_DATA, "random_state", "engine", "n_threads", "verbose")
    values = {name: given[name] if name in kept else d.default for name, d in declared.items()}
    if isinstance(target := teacher.target, Values) and target.averaged:
        values["loss"] = "squared_error"
    if _needs_scaler(teacher):
        values["target_transformer"] = "standard"
    return values | {"n_members": 1}


def _needs_scaler(teacher: Predictor) -> bool:
    """Whether its targets may be of any size. Merged tables keep the teacher's units."""
    target = teacher.target
    is_unscaled = target.out_activation == "identity" and teacher.value_target.transformer is None
    return is_unscaled and not _has_tokens(teacher)


def _has_tokens(teacher: Predictor) -> bool:
    return any(block.field for voter in _alike(teacher) for block in voter.member.network.blocks)


def distill(
    teacher: Predictor,
    X: Table,
    estimator: BaseEstimator,
    wrap: Callable[[Predictor], BaseEstimator],
    n_threads: int,
) -> Predictor:
    """From a compact model and a table whose columns have been checked.

    ``estimator`` has the student's parameters, and ``wrap`` is as in `Call`.
    """
    engine, seed = resolve_engine(estimator.engine), teacher.params["random_state"]
    rng, n_given = np.random.default_rng(seed), inputs.n_rows_of(X)
    n_columns = 1 if hasattr(X, "nnz") else teacher.columns.get("n_features_in_", 1)
    if n_given > (n_used := min(_MOST_ROWS, _MOST_CELLS // n_columns + 1)):
        X = take_rows(X, np.sort(rng.choice(n_given, n_used, replace=False)))
    weights = [voter.weight for voter in teacher.voters]
    preprocessor, columns = teacher.encoding.narrowed(weights, student.LEAST_SHARE)
    # Beyond the training range, the student gets the same lines added as the teacher.
    target, lesson = _teach(teacher.saturated, X, columns, engine, n_threads, rng)

    n_sampled = min(_SAMPLE_ROWS, _SAMPLE_CELLS // _size_of_row(numbers_of(lesson.X)) + 8)
    drawn = np.sort(rng.permutation(len(lesson.raw))[: int(n_sampled)])
    sample = _Lesson(lesson.X[drawn], lesson.raw[drawn])
    profile = _profile(target, preprocessor, sample, len(lesson.raw))
    params = _params(estimator, teacher, profile, n_given)
    params = params.with_values({"random_state": seed, "engine": engine})
    settings = params.settings
    given = Dataset(X, np.zeros(inputs.n_rows_of(X)), None, None, None, "")
    given = read_constraints(given, settings, teacher.columns)
    profile = with_constraints(profile, given, preprocessor)

    candidate = Candidate(0, {}, target, [], [preprocessor])
    y = np.ascontiguousarray(_soft_targets(target, lesson.raw), settings.dtype)
    rows = np.arange(len(y))
    task = MemberTask(
        plan=_plan(teacher, params, profile, target, sample),
        scorer=Scorer(wrap, teacher.columns, params.written, candidate, preprocessor, "loss"),
        load=lambda: TaskData(Data(lesson.X, y, None), rows, rows),
        index=0,
        slot=0,
    )
    state = FitState(params.written, n_members=1, n_attempts=1, incremental=False)
    member = train(TrainingJob(tasks=[task], seed=seed, fit=state, n_threads=n_threads))[task]
    # The teacher's calibration is part of what was learned. Its error model and summary stay.
    return replace(
        teacher,
        params=params.written,
        streamed=False,
        candidates=[replace(candidate, members=[member.compact()])],
        calibration=None,
        out_of_fold=None,
        trials=None,
    )


def _teach(
    teacher: Predictor,
    X: Table,
    columns: NDArray | None,
    engine: str,
    n_threads: int,
    rng: np.random.Generator,
) -> tuple[Target, _Lesson]:
    """Make the rows and predict them. The student reads some ``columns`` of the first pool."""
    pooled, matrices, parts = teacher.pooled(X), [], []
    numbers, tokens = numbers_of(pooled[0]), getattr(pooled[0], "tokens", None)
    if not isinstance(numbers, np.ndarray):
        tokens = numbers
    n_tokens = 0 if tokens is None else _size_of_row(tokens)
    n_made = student.n_made_rows(numbers.shape[0], _size_of_row(numbers), n_tokens)
    is_classifier = isinstance(teacher.target, Classes)
    for made in made_rows(teacher, X, pooled, n_made, rng):
        raws = teacher.raws(made, engine, n_threads)
        parts.append(teacher.decisions(raws) if is_classifier else teacher.predictions(raws))
        matrices.append(take_columns(made[0], columns))
    matrix, predictions = stack_rows(matrices), np.concatenate(parts)
    if not np.isfinite(predictions).all():
        raise ValueError("The model cannot be distilled, as some predictions are not finite.")
    if is_classifier:
        return teacher.target, _Lesson(matrix, predictions)
    target = teacher.value_target
    if target.averaged:  # One output takes the place of the quantiles.
        target = replace(target, quantiles=np.empty(0), averaged=False)
    if _needs_scaler(teacher):
        scaler = AffineScaler().fit(predictions[:, :, target.middle_level])
        target = replace(target, transformer=scaler)
    return target, _Lesson(matrix, target.outputs(predictions))


def _size_of_row(matrix: Matrix) -> float:
    """The values that are stored for one."""
    return max(matrix.size / matrix.shape[0], 1)


def _soft_targets(target: Target, raw: NDArray) -> NDArray:
    """What one of the `_LOSSES` compares the outputs with."""
    if isinstance(target, Classes):
        return target.predictions(raw)[:, -raw.shape[1] :]
    return np.exp(raw) if target.out_activation == "exp" else raw


def _profile(
    target: Target, preprocessor: Preprocessor, sample: _Lesson, n_rows: int
) -> DataProfile:
    """That of a fit whose y is the teacher's prediction."""
    X, raw = sample
    if isinstance(target, Values):
        y = _soft_targets(target, raw)[:, target.middle_level :: target.n_levels]
    else:
        assert isinstance(target, Classes)
        y = target.encode(target.labels(raw, target.classes), "y")
    return DataProfile(
        task=target.task,
        out_activation=target.out_activation,
        n_rows=n_rows,
        n_units=n_rows,
        n_inputs=X.shape[1],
        numeric=numeric_inputs(X, preprocessor),
        n_outputs=target.n_raw_outputs,
        nonzeros_per_row=X.nnz / X.shape[0] if hasattr(X, "nnz") else None,
        sample=Data(X, y, None),
        has_validation_set=False,
        incremental=False,
        fields=getattr(X, "fields", ()),
    )


def _params(
    estimator: BaseEstimator, teacher: Predictor, profile: DataProfile, n_given: int
) -> CandidateParams:
    """The student's, with none left open."""
    params = candidate_params(estimator, {}, listed=False)
    first = teacher.params_of(teacher.candidates[0])
    values = student.settings(first, profile, n_given, has_tokens=_has_tokens(teacher))
    values |= {name: first[name] for name in student.OF_DATA if name in first}
    return params.with_values(params.open_among(values))


def _alike(teacher: Predictor) -> list[Voter]:
    """The members that read the same tokens and sparse columns as the student."""
    pairs = zip(teacher.voters, teacher.encoding.shares, strict=True)
    return [voter for voter, share in pairs if share.pool == 0]


def _plan(
    teacher: Predictor,
    params: CandidateParams,
    profile: DataProfile,
    target: Target,
    sample: _Lesson,
) -> Plan:
    """The usual plan for those settings, with soft targets, and merged weights that stay."""
    assert isinstance(params.settings, MLPSettings)
    plan = layered_plan(params.settings, profile, target, weight_scale=1.0)
    design = plan.initializer
    assert isinstance(design, Design)
    network, voters = design.with_tokens(sample.X), _alike(teacher)
    with one_blas_thread():
        merged = merged_tables(voters, network, sample.X)
        takes_words = all(voter.member.network.takes_sparse for voter in voters)
        if student.projects_words(params.written, profile) and takes_words:
            merged["coef_0"] = merged_first_layer(voters, network.widths[0], *sample)
    return replace(
        plan,
        initializer=_FromTeacher(design, merged, sample),
        frozen=frozenset(merged),
        method=replace(plan.method, loss=LossSettings(_LOSSES[target.out_activation])),
    )


@dataclass(frozen=True, eq=False)
class _FromTeacher:
    """Draws a network that has the merged weights, and the teacher's mean output."""

    design: Design
    merged: dict[str, NDArray]
    sample: _Lesson

    reads_data = True

    def draw(
        self, member: int, rng: np.random.Generator, sample: Sample, dtype: np.dtype
    ) -> tuple[Network, NDArray]:
        network, weights = self.design.draw(member, rng, sample, dtype)
        arrays = network.split(weights)
        for name, values in self.merged.items():
            arrays[name][...] = values
        X, raw = (part[::8] for part in self.sample)
        outputs = network.forward(np, arrays | network.constants, X.astype(np.float64)).outputs
        arrays[f"intercept_{len(network.activations)}"] += (raw - outputs).mean(axis=0)
        return network, weights
