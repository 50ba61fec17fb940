"""Levels that only name a group. They are encoded as unknown, as those of new groups will be."""

from dataclasses import replace

import numpy as np

from skmlp._base.typing import Matrix
from skmlp._network.inputs import Inputs, numbers_of, with_numbers
from skmlp.preprocessing._encoders import Categories
from skmlp.preprocessing._encoders.ids import Ids
from skmlp.preprocessing._encoders.levels import table_levels
from skmlp.preprocessing._fold_encoding.table import TrainingTable
from skmlp.preprocessing._table_encoder import TableEncoder


def forget_levels_of_one_group(
    encoder: TableEncoder, inputs: Matrix, table: TrainingTable
) -> tuple[TableEncoder, Matrix]:
    """Return the encoder without them, and the training rows' inputs to match."""
    if (found := encoder.find(Categories)) is None:
        return encoder, inputs
    old, block = found
    reader = encoder.reader(table.X)
    all_levels = np.array([c["first_level"] + table_levels(c, reader) for c in old.categories])
    hot_value, categories, forgets = old.hot_value.copy(), [], False
    for levels, category in zip(all_levels, old.categories, strict=True):
        first, wide = category["first_level"], category["wide"]
        kept = table.spans_groups(levels - first, len(category["levels"]) + 1)
        forgets |= not kept[1:].all()
        hot_value[first : first + len(kept)] *= kept
        if wide:
            wide = wide | {"values": np.where(kept[:, None], wide["values"], wide["values"][0])}
        is_open = category.get("is_open") or bool(kept[levels - first].mean() < 0.5)
        categories.append(category | {"wide": wide, "is_open": is_open})
    if not forgets:
        return encoder, inputs
    new = replace(old, hot_value=hot_value, categories=categories)
    numbers = numbers_of(inputs).copy()
    numbers[:, block] = 0
    new.write(all_levels, numbers[:, block])
    return encoder.replacing(old, new), with_numbers(inputs, numbers)


def forget_ids_of_one_group(
    encoder: TableEncoder, inputs: Matrix, table: TrainingTable
) -> tuple[TableEncoder, Matrix]:
    """Likewise for tokens, of which those of ids come first."""
    if (found := encoder.find(Ids)) is None:
        return encoder, inputs
    ids, tokens, start = found[0], inputs.tokens, 0
    kept = np.ones(tokens.shape[1], bool)
    for size in ids.sizes:
        field = slice(start, start + size)
        levels = (tokens[:, field].sign() @ np.arange(1, size + 1)).astype(np.intp)
        kept[field] = table.spans_groups(levels, size + 1)[1:]
        start += size
    encoder = encoder.replacing(ids, ids.only(kept[:start]))
    if not encoder.fields:
        return encoder, inputs.numbers
    return encoder, Inputs(inputs.numbers, tokens[:, kept], encoder.fields)
