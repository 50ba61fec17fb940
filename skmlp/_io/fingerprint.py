"""Digests of settings and tables that depend on their values alone, in any process.

A pickle would not do: its bytes change with a table's memory layout, with which strings happen to
be the same object, and with the order of a set.
"""

import copyreg
import hashlib
import inspect
import types
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import MAXYEAR, MINYEAR, datetime
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator

from skmlp._base.typing import NDArray
from skmlp._engine.settings import Data
from skmlp._model.predictor import Predictor
from skmlp._params.declare import Params
from skmlp._params.defaults import Defaults
from skmlp.preprocessing._input.containers import column_values, container_of
from skmlp.preprocessing._input.indexing import take_column

#: Parameters that cannot change the result. What ``warm_start`` changes is in the first weights.
_IGNORED = ("verbose", "n_threads", "n_jobs", "callbacks", "warm_start", "random_state")
_CHUNK_CELLS, _SAMPLE_CELLS = 2**18, 2**16
_LIBRARIES = ("builtins", "numpy", "scipy", "sklearn", "skmlp")


def of_arguments(arguments: Mapping[str, Any]) -> str:
    """The digest of the arguments of ``fit``."""
    given = {name: value for name, value in arguments.items() if value is not None}
    # As objects, a list keeps its mix of numbers and strings.
    return digest(
        {k: np.array(v, object) if type(v) in (list, tuple) else v for k, v in given.items()}
    )


def _defaults(kind: type) -> dict[str, Any]:
    return {name: p.default for name, p in inspect.signature(kind).parameters.items()}


class Digester:
    """Feeds values to a hash. ``open_objects`` are those that it is inside of, to find cycles."""

    def __init__(self, open_objects: list[int]) -> None:
        self.hash, self.open_objects = hashlib.sha256(), open_objects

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
        readers = [type(self)(self.open_objects) for _ in items]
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
        elif container_of(value) == "arrow":
            self.add(value.column_names, value.columns)
        elif hasattr(value, "columns") and hasattr(value, "shape"):
            self.write("frame", list(value.columns))
            for j in range(value.shape[1]):
                self.add(take_column(value, j))
        elif hasattr(value, "__array__"):
            kind = str(getattr(value, "dtype", getattr(value, "type", ""))).lower()
            self.write(kind.startswith(("cat", "enum", "dictionary")))
            self._add_array(_as_array(value))
            if isinstance(value, np.ma.MaskedArray):
                self._add_array(np.ma.getmaskarray(value))
        elif hasattr(value, "rvs") and hasattr(value, "dist"):
            # One of SciPy's distributions would pickle NumPy's global generator along.
            self.add(type(value.dist), value.args, value.kwds, getattr(value.dist, "xk", None))
        elif hasattr(value, "get_params"):
            self.add(type(value), self._fields(value))
        else:  # What pickle would save of it. The last parts, if any, are iterators over its items.
            registered = copyreg.dispatch_table.get(type(value))
            parts = registered(value) if registered else value.__reduce_ex__(4)
            parts = (parts,) if isinstance(parts, str) else parts
            self.add(parts[:3], [list(items or ()) for items in parts[3:5]])

    def _fields(self, value: Any) -> dict[str, Any]:
        """An object's parameters, less those at their defaults, which a later release may add."""
        fields, defaults = value.get_params(deep=False), _defaults(type(value))
        return {
            name: field
            for name, field in fields.items()
            if not _is_default(field, defaults.get(name, inspect.Parameter.empty))
        }

    def _code(self, function: types.FunctionType) -> Any:
        """Bytecode changes with Python, so the source stands for it. Lambdas share their lines."""
        if function.__name__ != "<lambda>":
            if function.__module__ and _is_of_library(function):
                return function.__qualname__
            with suppress(OSError):
                return inspect.getsource(function.__code__)
        return function.__code__

    def _add_definition(self, value: Any) -> None:
        """Code counts too: two lambdas have one name, and a notebook's class gets edited."""
        if isinstance(value, types.CodeType):
            self.add(value.co_code, value.co_names, value.co_consts)
        elif isinstance(value, types.FunctionType):
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            defaults = value.__defaults__, value.__kwdefaults__
            self.add(value.__name__, self._code(value), *defaults, cells)
        else:
            self.write(value.__name__)
            if isinstance(value, type) and not _is_of_library(value):
                methods = vars(value).items()
                self.add(
                    {k: self._code(f) for k, f in methods if isinstance(f, types.FunctionType)}
                )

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
                self.write([c if type(c) is str else _steady(c) for c in cells])
            else:
                self.hash.update(chunk.astype(form, copy=False).tobytes())


def _as_array(value: Any) -> np.ndarray:
    """NumPy's conversion fails on some columns."""
    kind = str(getattr(value, "dtype", ""))
    if kind.endswith(("Int128", "_view[pyarrow]")):
        return column_values(value)
    try:
        return np.asarray(value)
    except (OverflowError, NotImplementedError):  # Dates that Python's objects cannot hold.
        return column_values(value)


def _steady(cell: Any) -> Any:
    """A cell whose ``repr`` is complete, and the same in every process."""
    if isinstance(cell, np.generic):
        return cell.item()
    if isinstance(cell, set | frozenset | np.ndarray | Mapping):
        return digest(cell)
    if isinstance(cell, datetime) and cell.tzinfo and not MINYEAR <= cell.year <= MAXYEAR:
        return cell.isoformat()  # pandas 2 makes such a time, but has no repr for it.
    return cell


def _is_default(value: Any, default: Any) -> bool:
    return value is default or (np.isscalar(value) and np.isscalar(default) and value == default)


def _is_of_library(definition: Any) -> bool:
    return definition.__module__.partition(".")[0] in _LIBRARIES


def digest(value: Any, digester: type[Digester] = Digester) -> str:
    """The digest of any setting or table, as 64 hexadecimal digits."""
    reader = digester([])
    reader.add(value)
    return reader.hash.hexdigest()


@dataclass(frozen=True)
class SavedFormat:
    """How a release recognises its saved fits, and what it makes of ``"auto"``."""

    version: int
    defaults: Defaults
    holds_encoders: bool = True
    digester: type[Digester] = Digester

    def of_call(self, estimator: BaseEstimator, arguments: str, earlier: Predictor | None) -> str:
        """The digest of a call of ``fit`` apart from its seed, given that of its arguments."""
        weights = [
            (m.index, m.arrays(dtype), m.slots, m.progress.update, m.progress.epoch)
            for m, _, _, dtype, _ in (earlier.voters if earlier else ())
        ]
        # Defaults are left out, so that a release that adds a parameter still finds older files.
        defaults = self._of_settings(_defaults(type(estimator)))
        settings = self._of_settings(estimator.get_params(deep=False)).items() - defaults.items()
        kind = type(estimator).__name__, getattr(estimator, "preset", None)
        return self._versioned([kind, settings, arguments, weights])

    def _versioned(self, parts: list[Any]) -> str:
        return digest([*parts, self.version])

    def of_fit(
        self, params: Params, data: Data, rows: NDArray, folds: list[Any], *, refitted: bool
    ) -> dict[str, str]:
        """Digests of what a call has been turned into: resolved settings, splits, and some rows.

        The rows count if a transformer is ``refitted``, since it may have randomness of its own.
        """
        # These two follow the machine, and a fit may be resumed on another.
        params = {name: value for name, value in params.items() if name != "precision"}
        digests = self._of_settings({**params, "engine": None}) | {"the splits": digest(folds)}
        if refitted or not self.holds_encoders:
            step = 1 + len(rows) * data.X.shape[1] // _SAMPLE_CELLS
            X, y, weights = data.take(rows[:: min(step, 1 + len(rows) // 16)])
            digests["the preprocessed rows"] = digest([getattr(X, "parts", X), y, weights])
        return digests

    def _of_settings(self, params: Params) -> dict[str, str]:
        digests = {}
        for name in params.keys() - _IGNORED:
            try:
                digests[name] = digest(params[name], self.digester)
            except TypeError as error:
                raise ValueError(
                    f"A saved state must be able to recognise {name} again, but it cannot be read "
                    f"({error}). Pass a value that can be pickled."
                ) from error
        return digests
