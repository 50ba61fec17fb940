"""Preprocessors of one table that differ only in generated columns: apply and save them as one."""

from collections.abc import Sequence
from typing import Any

import joblib
import numpy as np

from skmlp._base.plain import from_plain, to_plain
from skmlp.preprocessing._encode import blocks
from skmlp.preprocessing._encoders.generated import Generated
from skmlp.preprocessing._tabular import TabularPreprocessor


def share(transformers: Sequence[Any]) -> list[Any]:
    """Return equal transformers which, given one cache, compute each of their columns once."""
    return _assemble(*_factor(transformers))


def pack(transformers: Sequence[Any]) -> dict[str, Any]:
    """Return plain state that holds each shared part once. Other transformers pass through."""
    pools, members = _factor(transformers)
    return {"pools": pools, "members": to_plain(members)}


def unpack(state: dict[str, Any]) -> list[Any]:
    """Undo `pack`, and `share` the result."""
    return _assemble(state["pools"], from_plain(state["members"]))


def _factor(transformers: Sequence[Any]) -> tuple[list[Any], list[dict[str, Any]]]:
    """Return a preprocessor with all generated columns of each base, and what each one takes."""
    bases: dict[Any, tuple[Any, dict[Any, Any]]] = {}
    digests: dict[tuple[int, ...], Any] = {}
    taken = []
    for transformer in transformers:
        key, base, features = id(transformer), transformer, {}
        if type(transformer) is TabularPreprocessor and len(transformers) > 1:
            own = [e for e in transformer._encoders if not isinstance(e, Generated)]
            base, identity = transformer._with(own, None), tuple(map(id, own))
            # Workers return copies of the base.
            key = digests[identity] = digests.get(identity) or joblib.hash(base)
            features = dict(_features(transformer))
        bases.setdefault(key, (base, {}))[1].update(features)
        taken.append((list(bases).index(key), list(features), transformer))
    pools = [_extended(base, [*found.items()], None) for base, found in bases.values()]
    places = [
        {name: k for k, (name, _) in enumerate(_features(pool))} if found else {}
        for pool, (_, found) in zip(pools, bases.values(), strict=True)
    ]
    return pools, [
        {
            "pool": pool,
            "features": [places[pool][name] for name in names] if places[pool] else None,
            "generated_features": getattr(transformer, "generated_features", None),
        }
        for pool, names, transformer in taken
    ]


def _assemble(pools: list[Any], members: list[dict[str, Any]]) -> list[Any]:
    result: list[Any] = []
    for place, member in enumerate(members):
        pool = transformer = pools[member["pool"]]
        if (twin := members.index(member)) < place:  # One object gives one matrix.
            transformer = result[twin]
        elif member["features"] is not None:
            own = [e for e in pool._encoders if not isinstance(e, Generated)]
            features = _features(pool)
            ends = np.cumsum([blocks(own)[-1][1].stop, *(len(f["names"]) for _, f in features)])
            chosen = [features[k] for k in member["features"]]
            base = pool._with(own, member["generated_features"])
            transformer = _extended(base, chosen, member["generated_features"])
            outputs = [np.arange(ends[k], ends[k + 1]) for k in member["features"]]
            transformer._pool = pool, (int(ends[0]), np.hstack([ends[:0], *outputs]))
        result.append(transformer)
    return result


def _features(preprocessor: TabularPreprocessor) -> list[tuple[Any, dict[str, Any]]]:
    """List the generated features, each with what identifies it."""
    return [
        ((type(encoder), *feature["parents"], *feature["names"]), feature)
        for encoder in preprocessor._encoders
        if isinstance(encoder, Generated)
        for feature in encoder.features
    ]


def _extended(base: Any, features: list[tuple[Any, dict[str, Any]]], parameter: Any) -> Any:
    kinds: dict[type[Generated], list[dict[str, Any]]] = {}
    for name, feature in features:
        kinds.setdefault(name[0], []).append(feature)
    generated = [kind.of(found) for kind, found in kinds.items()]
    return base._with(base._encoders + generated, parameter) if generated else base
