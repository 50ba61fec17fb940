"""The members' preprocessors as one shared encoding, and each member's own generated features."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from skmlp._base.typing import Matrix, NDArray, Preprocessor, Table
from skmlp._data import inputs
from skmlp._network.inputs import take_columns
from skmlp.preprocessing import TabularPreprocessor
from skmlp.preprocessing._encoders.generated import Feature, Generated
from skmlp.preprocessing._input.reader import TableReader
from skmlp.preprocessing._tabular import with_encoder

#: Generated features with their kinds of encoder, by what identifies each within one table.
_Features = dict[Hashable, tuple[type[Generated], Feature]]


class Share(NamedTuple):
    """What one member takes of a pool."""

    pool: int
    features: (
        list[int] | None
    )  # places among the pool's generated features; None is the pool itself
    generated_features: Any  # its preprocessor's parameter


@dataclass(frozen=True, eq=False)
class SharedEncoding:
    """A pool is a preprocessor with the generated features of all members that share its encoders.

    Most models have one. Each of its outputs is computed, and saved, once.
    """

    pools: list[Preprocessor]
    shares: list[Share]  # one for each member

    @classmethod
    def of(cls, preprocessors: Sequence[Preprocessor]) -> Self:
        """From each member's preprocessor."""
        families: dict[Hashable, list[int]] = {}
        for member, preprocessor in enumerate(preprocessors):
            families.setdefault(_shared_part(preprocessor), []).append(member)
        pools: list[Preprocessor] = []
        shares = {}
        for members in families.values():
            pool, taken = _pooled([preprocessors[member] for member in members])
            for member, features in zip(members, taken, strict=True):
                kinds = getattr(preprocessors[member], "generated_features", None)
                shares[member] = Share(len(pools), features, kinds)
            pools.append(pool)
        return cls(pools, [shares[member] for member in range(len(preprocessors))])

    def preprocessors(self) -> list[Preprocessor]:
        """The inverse of `of`."""
        own: list[Preprocessor] = []
        for member, share in enumerate(self.shares):
            pool = self.pools[share.pool]
            if (twin := self.shares.index(share)) < member:
                own.append(own[twin])
            elif share.features is None:
                own.append(pool)
            else:
                assert isinstance(pool, TabularPreprocessor)
                features = list(_features(pool).values())
                chosen = [features[place] for place in share.features]
                own.append(_with_features(pool, chosen, share.generated_features))
        return own

    def transform(
        self,
        X: Table,
        dtypes: Sequence[np.dtype],
        *,
        review: bool = True,
        reader: TableReader | None = None,
    ) -> list[Matrix]:
        """For each member the outputs of its pool, from a table whose columns have been checked.

        A review warns of rows that are unlike the training rows. A ``reader`` has begun on X.
        """
        readers = [reader] if reader else []
        keys = [(share.pool, dtype) for share, dtype in zip(self.shares, dtypes, strict=True)]
        pooled = {
            (pool, dtype): _transform(self.pools[pool], X, dtype, readers, review)
            for pool, dtype in dict.fromkeys(keys)
        }
        return [pooled[key] for key in keys]

    def select(self, member: int, pooled: Matrix) -> Matrix:
        """A member's inputs, from the outputs of its pool."""
        return take_columns(pooled, self.columns[member])

    def narrowed(
        self, weights: Sequence[float], least: float
    ) -> tuple[Preprocessor, NDArray | None]:
        """The first pool with only its popular generated features, and its `columns`.

        Those are the ones whose members have at least a share of the weight. Ranks are left out,
        as an embedding learns any rising function of one column.
        """
        pool = self.pools[0]
        if not isinstance(pool, TabularPreprocessor) or not (features := _features(pool)):
            return pool, None
        totals = np.zeros(len(features))
        for share, weight in zip(self.shares, weights, strict=True):
            if share.pool == 0:
                totals[slice(None) if share.features is None else share.features] += weight
        is_new = np.array([not kind.rising for kind, _ in features.values()])
        kept = Share(0, np.flatnonzero(is_new & (totals >= least)).tolist(), None)
        narrow = SharedEncoding([pool], [kept])
        return narrow.preprocessors()[0], narrow.columns[0]

    @cached_property
    def columns(self) -> list[NDArray | None]:
        """For each member, the places of its inputs among its pool's outputs. None is all."""
        columns: list[NDArray | None] = []
        for share in self.shares:
            pool = self.pools[share.pool]
            if share.features is None or not isinstance(pool, TabularPreprocessor):
                columns.append(None)
                continue
            widths = [len(feature["names"]) for _, feature in _features(pool).values()]
            ends = np.cumsum([pool.table_encoder_.n_outputs - sum(widths), *widths])
            generated = [np.arange(ends[k], ends[k + 1]) for k in share.features]
            columns.append(np.concatenate([np.arange(ends[0]), *generated], dtype=np.int64))
        return columns


def _transform(
    pool: Preprocessor, X: Table, dtype: np.dtype, readers: list[TableReader], review: bool
) -> Matrix:
    """Pools that parse the cells alike share a reader, which remembers what it has read."""
    if type(pool) is not TabularPreprocessor:
        return inputs.transform(pool, X, dtype)
    encoder = pool.table_encoder_
    if encoder.layout:
        return encoder.transform(encoder.reader(X), review=review)
    if not readers or readers[-1].parsers != encoder.parsers:
        readers.append(encoder.reader(X))
        readers[-1].memory = {}
    return encoder.transform(readers[-1], review=review)


def _shared_part(preprocessor: Preprocessor) -> Hashable:
    if type(preprocessor) is not TabularPreprocessor:
        return id(preprocessor)
    encoders = preprocessor.table_encoder_.encoders
    return tuple(id(encoder) for encoder in encoders if not isinstance(encoder, Generated))


def _pooled(family: list[Any]) -> tuple[Preprocessor, list[list[int] | None]]:
    """The pool of preprocessors that share their encoders, and the features that each takes."""
    if all(preprocessor is family[0] for preprocessor in family):
        return family[0], [None] * len(family)
    own = [_features(preprocessor) for preprocessor in family]
    united = {key: feature for features in own for key, feature in features.items()}
    pool = _with_features(family[0], list(united.values()), None)
    places = {key: place for place, key in enumerate(_features(pool))}
    return pool, [[places[key] for key in features] for features in own]


def _features(preprocessor: TabularPreprocessor) -> _Features:
    return {
        (type(encoder), *feature["parents"], *feature["names"]): (type(encoder), feature)
        for encoder in preprocessor.table_encoder_.generated
        for feature in encoder.features
    }


def _with_features(
    preprocessor: TabularPreprocessor,
    features: list[tuple[type[Generated], Feature]],
    parameter: Any,
) -> TabularPreprocessor:
    by_kind: dict[type[Generated], list[Feature]] = {}
    for kind, feature in features:
        by_kind.setdefault(kind, []).append(feature)
    generated = [kind.of(found) for kind, found in by_kind.items()]
    return with_encoder(
        preprocessor, preprocessor.table_encoder_.with_generated(generated), parameter
    )
