"""What single columns of X add to a fitted regressor's predictions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse

from skmlp._base.typing import Matrix, NDArray, Preprocessor, Table
from skmlp._data import inputs, shards
from skmlp._data.dataset import Dataset
from skmlp._data.values import Values
from skmlp._engine.interface import Trained
from skmlp._engine.select import raw_outputs
from skmlp._model.novelty import origins_of
from skmlp._model.predictor import Candidate, Predictor
from skmlp._network.inputs import Inputs, numbers_of, with_numbers
from skmlp.preprocessing import TabularPreprocessor
from skmlp.preprocessing._encoders import Cycles
from skmlp.preprocessing._encoders.calendar import Calendar

_MOST_PROBES = 3


def has_plain_columns(preprocessor: Preprocessor, X: Table) -> bool:
    """Whether the inputs are dense, and skmlp knows which come from which column."""
    if type(preprocessor) is TabularPreprocessor:
        return not preprocessor.table_encoder_.is_sparse
    is_ours = preprocessor is None or type(preprocessor) in inputs.BUILT_IN
    return is_ours and not scipy.sparse.issparse(shards.local(X))


def reads_like_first(model: Predictor, preprocessor: Preprocessor) -> bool:
    """Whether a preprocessor numbers the columns as the model's first does."""
    first, n_columns = model.voters[0].preprocessor, model.columns["n_features_in_"]
    return np.array_equal(origins_of(preprocessor, n_columns), origins_of(first, n_columns))


def sample_of(dataset: Dataset, rows: NDArray) -> Table:
    """Some of a dataset's rows of X."""
    return shards.take(dataset.X, rows if dataset.kept is None else dataset.kept[rows])


class _Probe(NamedTuple):
    """One member, which stands for its candidate, and its inputs."""

    candidate: Candidate
    matrix: Matrix
    dtype: np.dtype

    def predict(self, matrix: Matrix, engine: str) -> NDArray:
        member, target = self.candidate.members[0], self.candidate.target
        assert isinstance(target, Values)
        trained = Trained(member.network, member.arrays(self.dtype))
        (raw,) = raw_outputs(engine, [trained], matrix, self.dtype, 1)
        return target.predictions(raw.astype(np.float64))[:, :, target.middle_level]

    def without(self, columns: Sequence[int], n_rows: int, *, calendar: bool) -> Matrix:
        """Its first rows again for each column, whose inputs are set to their means."""
        preprocessor, means = self.candidate.preprocessors[0], numbers_of(self.matrix).mean(axis=0)
        matrix = self.matrix[np.tile(np.arange(n_rows), len(columns))]
        outputs = sources = np.arange(len(means))
        if isinstance(preprocessor, TabularPreprocessor):
            encoder = preprocessor.table_encoder_
            outputs, sources = encoder.terms()
            for part, block in encoder.blocks:
                if isinstance(part, Cycles | Calendar) and not calendar:
                    sources = np.where(
                        (block.start <= outputs) & (outputs < block.stop), -1, sources
                    )
            if isinstance(matrix, Inputs):
                owners = encoder.token_sources.repeat([field.n_tokens for field in encoder.fields])
                hidden = np.repeat(columns, n_rows).repeat(np.diff(matrix.tokens.indptr))
                tokens = matrix.tokens.copy()
                tokens.data[owners[tokens.indices] == hidden] = 0
                tokens.eliminate_zeros()
                matrix = replace(matrix, tokens=tokens)
        numbers = numbers_of(matrix).reshape(len(columns), n_rows, -1)
        for block_of_rows, column in zip(numbers, columns, strict=True):
            own = outputs[sources == column]
            block_of_rows[:, own] = means[own]
        return with_numbers(matrix, numbers.reshape(-1, len(means)))


@dataclass(frozen=True, eq=False)
class Effects:
    """A model's predictions for some rows, with and without each column."""

    probes: list[_Probe]
    engine: str

    @classmethod
    def of(cls, model: Predictor, X: Table, n_rows: int) -> Self:
        """For a table of which the model's first preprocessor `has_plain_columns`."""
        probes: list[_Probe] = []
        for candidate in sorted(model.candidates, key=lambda candidate: -candidate.weight):
            if len(probes) == _MOST_PROBES:
                break
            preprocessor = candidate.preprocessors[0]
            if has_plain_columns(preprocessor, X) and reads_like_first(model, preprocessor):
                dtype = np.dtype(model.params_of(candidate)["dtype"])
                matrix = shards.apply(partial(_inputs, preprocessor, dtype), X)[np.arange(n_rows)]
                probes.append(_Probe(candidate, matrix, dtype))
        return cls(probes, "numpy" if model.params["engine"] == "numpy" else "native")

    def predictions(
        self, columns: Sequence[int], n_rows: int, *, calendar: bool = True
    ) -> tuple[NDArray, NDArray]:
        """Those for the first rows, by row and target, and the same without each column in turn.

        Without ``calendar``, a date keeps its weekday and season, and loses only its linear time.
        """
        total = sum(probe.candidate.weight for probe in self.probes)
        parts = []
        for probe in self.probes:
            matrix = probe.without([-2, *columns], n_rows, calendar=calendar)  # No column is −2.
            parts.append(probe.predict(matrix, self.engine) * (probe.candidate.weight / total))
        found = np.sum(parts, axis=0).reshape(len(columns) + 1, n_rows, -1)
        return found[0], found[1:]


def _inputs(preprocessor: Preprocessor, dtype: np.dtype, X: Table) -> Matrix:
    if not isinstance(preprocessor, TabularPreprocessor):
        return inputs.transform(preprocessor, X, dtype)
    encoder = preprocessor.table_encoder_
    return encoder.transform(encoder.reader(X), review=False).astype(dtype, copy=False)
