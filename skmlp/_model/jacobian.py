"""The derivatives of a fitted model's predictions by the columns of X."""

import numpy as np
import scipy.sparse

from skmlp._base.memory import require_memory
from skmlp._base.typing import Matrix, NDArray, Table, Tensor
from skmlp._data import inputs
from skmlp._data.classes import Classes
from skmlp._model.predictor import Predictor, Voter
from skmlp.preprocessing import AffineScaler, TabularPreprocessor
from skmlp.preprocessing._base import SummaryTransformer, derivative
from skmlp.preprocessing._input.column_names import table_shape

#: Rows in a chunk, times the values that the passes keep for each.
_CHUNK_VALUES = 2**18


def input_jacobian(predictor: Predictor, X: Table) -> NDArray:
    """As the estimators' method, for a table whose columns have been checked."""
    predictor = predictor.saturated
    voters, target = predictor.voters, predictor.target
    n_rows, n_features = table_shape(X)
    n_outputs = len(target.classes) if isinstance(target, Classes) else target.n_targets
    require_memory(
        8 * n_rows * n_outputs * n_features,
        f"A Jacobian of shape ({n_rows}, {n_outputs}, {n_features})",
        "Pass fewer rows at a time.",
    )
    jacobian = np.zeros((n_rows, n_outputs, n_features))
    width = n_features + max(voter.member.network.values_per_row for voter in voters)
    for rows, part in inputs.chunks(X, n_rows, max(1, _CHUNK_VALUES // width)):
        pairs = zip(voters, predictor.inputs(part), strict=True)
        raws = [
            _add_member(v, part, matrix.astype(np.float64), jacobian[rows]) for v, matrix in pairs
        ]
        if predictor.calibration:
            jacobian[rows] = _through_calibration(predictor, raws, jacobian[rows])
        if predictor.lines:
            _along_lines(predictor, part, raws, jacobian[rows])
    if isinstance(voters[0].preprocessor, TabularPreprocessor):
        # A column with a single category has no input that could have carried the NaN.
        kinds = voters[0].preprocessor.table_encoder_.feature_kinds()
        discrete = np.isin(kinds, ("text", "tags", "vector"))
        jacobian[:, :, voters[0].preprocessor.is_categorical_ | discrete] = np.nan
    return jacobian


def require_derivatives(predictor: Predictor) -> None:
    """Refuse a model with a transformer that is not one of ours."""
    for voter in predictor.voters:
        _require_built_in("preprocessor", voter.preprocessor, inputs.BUILT_IN)
        scaler = getattr(voter.target, "transformer", None)
        _require_built_in("target_transformer", scaler, (AffineScaler,))


def _add_member(voter: Voter, X: Table, matrix: Matrix, jacobian: NDArray) -> NDArray:
    """Add one member's share, and return its raw outputs."""
    network, n_inputs = voter.member.network, matrix.shape[1]
    outputs, sources, slopes = np.arange(n_inputs), np.arange(n_inputs), np.ones(())
    if isinstance(voter.preprocessor, SummaryTransformer):
        outputs, sources, slopes = derivative(voter.preprocessor, X)
    # Being sparse, it keeps the NaN of a category out of the other columns.
    to_columns = scipy.sparse.csr_array(
        (np.full(len(sources), voter.weight), (np.arange(len(sources)), sources)),
        shape=(len(sources), jacobian.shape[2]),
    )
    arrays = voter.member.arrays(np.dtype(np.float64)) | network.constants
    tape = network.forward(np, arrays, matrix)
    for output, delta in enumerate(voter.target.slopes(tape.outputs)):
        by_input: Tensor = network.backward(np, arrays, tape, delta, None)
        jacobian[:, output] += (by_input[:, outputs] * slopes) @ to_columns
    return tape.outputs


def _through_calibration(predictor: Predictor, raws: list[NDArray], of_mean: NDArray) -> NDArray:
    """From the derivatives of the members' mean to those of the calibrated predictions."""
    assert predictor.calibration
    target, slope = predictor.target, predictor.calibration.slope[:, None]
    if not isinstance(target, Classes):
        return slope * of_mean
    mean = np.maximum(predictor.mean(predictor.each_prediction(raws)), 1e-300)[:, :, None]
    p, of_log = predictor.predictions(raws)[:, :, None], slope * of_mean / mean
    if target.task == "multilabel":
        return p * (1 - p) * of_log / np.maximum(1 - mean, 1e-16)
    return p * (of_log - (p * of_log).sum(axis=1, keepdims=True))


def _along_lines(predictor: Predictor, X: Table, raws: list[NDArray], jacobian: NDArray) -> None:
    """Take the derivatives through the `moves`, in place."""
    predictions = predictor.predictions(raws)[:, :, predictor.value_target.middle_level]
    kinds = predictor.voters[0].preprocessor.table_encoder_.kinds_read()  # type: ignore[union-attr]
    for column, rows, factor, term, factor_slope, term_slope in predictor.moves(X):
        if kinds[column] != "date":  # Its generated features have stopped too.
            jacobian[rows, :, column] = 0
        jacobian[rows] *= factor[:, :, None]
        jacobian[rows, :, column] += predictions[rows] * factor_slope + term_slope
        predictions[rows] = predictions[rows] * factor + term


def _require_built_in(name: str, transformer: object, known: tuple[type, ...]) -> None:
    if transformer is not None and type(transformer) not in known:
        raise ValueError(
            f"input_jacobian cannot differentiate the {name} {type(transformer).__name__}. Use "
            f"None or a built-in one, such as {name}='standard'."
        )
