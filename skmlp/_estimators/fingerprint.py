"""Digests of settings and tables that depend on their values alone, in any process.

A pickle would not do: its bytes change with a table's memory layout, with which strings happen to
be the same object, and with the order of a set.
"""

import copyreg
import hashlib
import inspect
import types
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.utils import _safe_indexing

from skmlp._model.member import Member
from skmlp._training.plan import Job
from skmlp.preprocessing._tables import is_instance

#: Parameters that cannot change the result. What ``warm_start`` changes is in the first weights.
_IGNORED = ("verbose", "n_threads", "n_jobs", "callbacks", "warm_start", "random_state")
_CHUNK_CELLS, _SAMPLE_CELLS = 2**18, 2**16
_LIBRARIES = ("builtins", "numpy", "scipy", "sklearn", "skmlp")


def digest(value: Any) -> str:
    """The digest of any setting or table, as 64 hexadecimal digits."""
    reader = _Reader([])
    reader.add(value)
    return reader.hash.hexdigest()


def of_arguments(arguments: Mapping[str, Any]) -> str:
    """The digest of the arguments of ``fit``."""
    given = {name: value for name, value in arguments.items() if value is not None}
    # As objects, a list keeps its mix of numbers and strings.
    return digest(
        {k: np.array(v, object) if type(v) in (list, tuple) else v for k, v in given.items()}
    )


def of_call(estimator: Any, arguments: Mapping[str, Any], starts: list[Member] | None) -> str:
    """The digest of a call of ``fit``, apart from its seed."""
    weights = [
        (m.index, m.arrays(estimator._dtype), m.slots, m.progress.update, m.progress.epoch)
        for m in starts or ()
    ]
    # Defaults are left out, so that a release that adds a parameter still finds older files.
    parameters = inspect.signature(type(estimator)).parameters
    defaults = _of_settings({name: parameter.default for name, parameter in parameters.items()})
    settings = _of_settings(estimator.get_params(deep=False)).items() - defaults.items()
    kind = type(estimator).__name__, getattr(estimator, "preset", None)
    return digest([kind, settings, of_arguments(arguments), weights])


def of_job(job: Job) -> dict[str, str]:
    """Digests of what a call has been turned into: resolved settings, splits, and some rows.

    It differs for one and the same call if a transformer or a splitter has randomness of its own,
    or if a new release has another recipe.
    """
    loaded = [task.load() for task in job.tasks]
    data, rows = loaded[0].data, loaded[0].rows
    step = 1 + len(rows) * data.X.shape[1] // _SAMPLE_CELLS
    sample = data.take(rows[:: min(step, 1 + len(rows) // 16)])
    return {
        **_of_settings({**job.fit.params, "engine": None}),
        "the preprocessed rows": digest(tuple(sample)),
        "the splits": digest([(each.training_rows, each.validation_rows) for each in loaded]),
    }


def _of_settings(params: Mapping[str, Any]) -> dict[str, str]:
    digests = {}
    for name in params.keys() - _IGNORED:
        try:
            digests[name] = digest(params[name])
        except TypeError as error:
            raise ValueError(
                f"A saved state must be able to recognise {name} again, but it cannot be read "
                f"({error}). Pass a value that can be pickled."
            ) from error
    return digests


class _Reader:
    def __init__(self, open_objects: list[int]) -> None:
        self.hash = hashlib.sha256()
        self.open_objects = open_objects

    def write(self, *words: Any) -> None:
        self.hash.update(repr(words).encode(errors="backslashreplace"))

    def add(self, *values: Any) -> None:
        for value in values:
            if isinstance(value, np.generic):
                value = value.item()
            if value is None or isinstance(value, bool | int | float | complex | str | bytes):
                self.write(value)
            elif id(value) in self.open_objects:
                self.write("cycle", self.open_objects.index(id(value)))
            else:
                self.open_objects.append(id(value))
                self._add_object(value)
                self.open_objects.pop()

    def _add_unordered(self, items: Any) -> None:
        readers = [_Reader(self.open_objects) for _ in items]
        for reader, item in zip(readers, items, strict=True):
            reader.add(item)
        self.write("unordered", sorted(reader.hash.digest() for reader in readers))

    def _add_object(self, value: Any) -> None:
        if isinstance(value, list | tuple | range):
            self.write("sequence", len(value))
            self.add(*value)
        elif isinstance(value, Mapping):
            self._add_unordered(list(value.items()))
        elif isinstance(value, set | frozenset):
            self._add_unordered(value)
        elif isinstance(value, type | types.FunctionType | types.CodeType | types.ModuleType):
            self._add_definition(value)
        elif scipy.sparse.issparse(value):
            self._add_sparse(value.tocsr())
        elif is_instance(value, "pyarrow", "Table"):
            self.add(value.column_names, value.columns)
        elif hasattr(value, "columns") and hasattr(value, "shape"):
            self.write("frame", list(value.columns))
            for j in range(value.shape[1]):
                self.add(_safe_indexing(value, j, axis=1))
        elif hasattr(value, "__array__"):
            kind = str(getattr(value, "dtype", getattr(value, "type", ""))).lower()
            self.write(kind.startswith(("cat", "enum", "dictionary")))
            self._add_array(np.asarray(value))
            if isinstance(value, np.ma.MaskedArray):
                self._add_array(np.ma.getmaskarray(value))
        elif hasattr(value, "get_params"):
            self.add(type(value), value.get_params(deep=False))
        else:  # What pickle would save of it. The last parts, if any, are iterators over its items.
            registered = copyreg.dispatch_table.get(type(value))
            parts = registered(value) if registered else value.__reduce_ex__(4)
            parts = (parts,) if isinstance(parts, str) else parts
            self.add(parts[:3], [list(items or ()) for items in parts[3:5]])

    def _add_definition(self, value: Any) -> None:
        """Code counts too: two lambdas have one name, and a notebook's class gets edited."""
        if isinstance(value, types.CodeType):
            self.add(value.co_code, value.co_names, value.co_consts)
        elif isinstance(value, types.FunctionType):
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            self.add(
                value.__name__, value.__code__, value.__defaults__, value.__kwdefaults__, cells
            )
        else:
            self.write(value.__name__)
            if isinstance(value, type) and value.__module__.partition(".")[0] not in _LIBRARIES:
                methods = vars(value).items()
                self.add({k: f.__code__ for k, f in methods if isinstance(f, types.FunctionType)})

    def _add_sparse(self, matrix: Any) -> None:
        if not (matrix.has_canonical_format and matrix.data.all()):
            matrix = matrix.copy()
            matrix.sum_duplicates()
            matrix.eliminate_zeros()
        self.write("sparse", matrix.shape)
        self.add(matrix.indptr, matrix.indices, matrix.data)

    def _add_array(self, array: np.ndarray) -> None:
        array, kind = np.atleast_1d(array), array.dtype.kind
        form = "object" if kind in "OUT" else "int64" if kind == "i" else array.dtype.name
        self.write(form, array.shape)
        step = max(1, _CHUNK_CELLS // max(1, array[:1].size))
        for start in range(0, len(array), step):
            chunk = array[start : start + step]
            if form == "object":
                cells = chunk.ravel().tolist()
                self.write([c.item() if isinstance(c, np.generic) else c for c in cells])
            else:
                self.hash.update(chunk.astype(form, copy=False).tobytes())
