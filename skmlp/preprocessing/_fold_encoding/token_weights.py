"""More weight for the tokens that clearly predict the target. IDF would bury the common ones."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from skmlp._base.typing import Matrix, NDArray
from skmlp._network.inputs import Field, Inputs
from skmlp.preprocessing._encoders.bags import Bags
from skmlp.preprocessing._encoders.counts import level_means
from skmlp.preprocessing._fold_encoding.duplicates import digests, factors
from skmlp.preprocessing._formulas import standardize
from skmlp.preprocessing._moments import Moments
from skmlp.preprocessing._table_encoder import TableEncoder

# Up to this squared z-score a token's link to the target may be chance.
_CHANCE = 12.0
_MOST_EMPHASIS, _MOST_TARGETS, _ROWS_STUDIED = 4.0, 32, 2**16


def fit_emphasis(inputs: Inputs, targets: Matrix, weights: NDArray) -> dict[int, NDArray]:
    """A factor for each token, by the place of its field. Rows of weight zero are ignored."""
    step = -(-len(weights) // _ROWS_STUDIED)
    rows = step * np.flatnonzero(weights[::step])
    tokens, found = inputs.tokens[rows], {}
    for place, (field, span) in enumerate(_spans(inputs.fields)):
        if field.kind in ("text", "tags") and len(rows):
            present = tokens[:, span].sign()
            # A text counts once, however many rows have it.
            _, first, texts = np.unique(digests(present, factors(field.n_tokens)), True, True)
            totals = np.bincount(texts, weights[rows])
            means = level_means(texts, weights[rows], totals, targets[rows])
            found[place] = emphasis(present[first].astype(np.int32), means)
    return found


def emphasis(present: Matrix, targets: Matrix) -> NDArray:
    """From each text's tokens and mean targets, both sparse."""
    n_texts = present.shape[0]
    commonest = np.argsort(-abs(targets).sum(axis=0), kind="stable")[:_MOST_TARGETS]
    values = targets[:, commonest].toarray()
    moments = Moments.of(values, np.ones(n_texts))
    scores = standardize(values, moments.mean, np.where(moments.varies, moments.std, np.inf))
    scores = scores.clip(-3, 3)
    sizes = np.asarray(present.sum(axis=0)).ravel()
    sums = present.T @ (scores - scores.mean(axis=0))
    squares = (sums**2).max(axis=1) / np.maximum(sizes * (1 - sizes / n_texts), 1)
    return np.sqrt(1 + np.clip((squares - _CHANCE) / 2, 0, _MOST_EMPHASIS**2 - 1))


def emphasized_inputs(inputs: Inputs, by_field: dict[int, NDArray]) -> Inputs:
    """The inputs as the `emphasized_encoder` would give them."""
    parts = []
    for place, (_, span) in enumerate(_spans(inputs.fields)):
        bags = inputs.tokens[:, span].copy()
        if place in by_field:
            bags.data *= by_field[place].astype(bags.dtype)[bags.indices]
            bags = normalize(bags, copy=False)
        parts.append(bags)
    return replace(inputs, tokens=parts[0] if len(parts) == 1 else sparse.hstack(parts, "csr"))


def emphasized_encoder(encoder: TableEncoder, by_field: dict[int, NDArray]) -> TableEncoder:
    """The encoder with these factors in the weights of its tokens."""
    found = encoder.find(Bags)
    assert found
    by_column = {encoder.token_sources[place]: values for place, values in by_field.items()}
    vocabularies = [
        replace(v, weights=v.weights * by_column.get(v.column, 1)) for v in found[0].vocabularies
    ]
    return encoder.replacing(found[0], replace(found[0], vocabularies=vocabularies))


def _spans(fields: tuple[Field, ...]) -> list[tuple[Field, slice]]:
    ends = np.cumsum([0, *(field.n_tokens for field in fields)]).tolist()
    return [(field, slice(*ends[k : k + 2])) for k, field in enumerate(fields)]
