"""The stages of `_network/stages/tokens.py`.

In a graph the ``tokens`` of `GraphInputs` are a dict. For the first column of each field it has the
rows' tokens, counted from that column, and their values, both as (rows, the longest bag). With
None for the tokens, there is a value for each token of the field.
"""

from functools import reduce
from itertools import accumulate
from operator import add
from typing import Any

from skmlp._network.stages.tokens import Pooled, Products, TokenPath, TokenStage
from skmlp._onnx.graph import Value, side_by_side


def _sums(stage: TokenStage, arrays: dict[str, Any]) -> list[Value]:
    sums = []
    for i, (_, start, _) in enumerate(stage.fields):
        tokens, values = arrays["inputs"].tokens[start]
        table = values.like(arrays.pop(f"{stage.tag}_{i}"))
        if tokens is None:
            sums.append(values @ table)
            continue
        rows = table.shaped("Gather", tokens)
        sums.append((rows * values.shaped("Unsqueeze", [2])).shaped("ReduceSum", [1], keepdims=0))
    return sums


def pooled(stage: Pooled, arrays: dict[str, Any], values: Value) -> Value:
    return side_by_side([values, *_sums(stage, arrays)])


def token_path(stage: TokenPath, arrays: dict[str, Any], values: Value) -> Value:
    return reduce(add, _sums(stage, arrays), values)


def products(stage: Products, arrays: dict[str, Any], values: Value) -> Value:
    sums = _sums(stage, arrays)
    terms = (a * b for a, b in zip(accumulate(sums[:-1]), sums[1:], strict=True))
    return values + reduce(add, terms) @ stage.spread
