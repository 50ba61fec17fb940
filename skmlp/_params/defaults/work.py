"""What training a member costs, and how much of that the default spends on starting candidates.

Work is counted from sizes alone, so that a seed repeats a fit on any machine. Its unit is about a
microsecond of one AVX2 core, and its terms were fitted to the runs of the portfolio's study.
"""

import math
from itertools import pairwise

from skmlp._params.declare import Params
from skmlp._params.defaults import tokens
from skmlp._params.profile import DataProfile

_PER_RUN, _PER_EPOCH, _PER_ROW, _PER_EMBEDDED = 3000, 90, 0.3, 0.004
#: For each weight: with each row, and with each update of AdamW or of L-BFGS.
_PER_PRODUCT, _PER_STEP, _PER_LBFGS_STEP = 8e-5, 3e-3, 0.1
#: For each update, and each cube of the width of a layer that Muon orthogonalises.
_PER_CUBE = 1e-4
_TOKEN_WIDTH, _USUALLY_GENERATED = 16, 10

#: The budget is the geometric mean of the first candidate's work and of this.
_AMPLE = 8e6
#: But it is at least so many times that work, unless a single member takes seconds.
_USUAL_STARTERS, _FEWEST_STARTERS, _DEAR = 4.5, 1.6, 1.5e6
#: A handful of rows cannot choose among many candidates.
_ROWS_PER_STARTER = 7


def work(params: Params, profile: DataProfile) -> float:
    """That of one member, if it trains for all its epochs. Values may be checked or as written."""
    solver = getattr(params["solver"], "_name", params["solver"])
    n_outputs = profile.n_outputs * getattr(params.get("loss"), "n_levels", 1)
    widths = [*params["hidden_layer_sizes"], n_outputs]
    embedding = params["embedding"] if solver != "lbfgs" else None
    embedding = embedding[0] if isinstance(embedding, list) else embedding
    n_generated = _USUALLY_GENERATED if params["generated_features"] else 0
    n_embedded = (len(profile.numeric) + n_generated) * embedding.n_outputs if embedding else 0
    n_added = n_generated + n_embedded
    n_inner = sum(a * b for a, b in pairwise(widths))
    n_weights = (profile.n_inputs + n_added) * widths[0] + n_inner
    n_read = (profile.nonzeros_per_row or profile.n_inputs) + n_added
    n_products = n_read * widths[0] + n_inner + tokens.per_row(profile) * _TOKEN_WIDTH

    if solver == "lbfgs":
        n_weights += sum(field.n_tokens for field in profile.fields) * profile.n_outputs
        updates = _PER_LBFGS_STEP * n_weights
    else:
        n_cubes = sum(width**3 for width in widths[1:-1]) if solver == "muon" else 0
        size = params["batch_size"] if isinstance(params["batch_size"], int) else profile.n_rows
        updates = profile.n_rows / size * (_PER_STEP * n_weights + _PER_CUBE * n_cubes)
    rows = profile.n_rows * (_PER_ROW + _PER_EMBEDDED * n_embedded + _PER_PRODUCT * n_products)
    return _PER_RUN + params["max_iter"] * (_PER_EPOCH + rows + updates)


def budget(first: float, n_folds: int, n_rows: int, *, is_limited: bool) -> float:
    """The other candidates' work on each of the folds that all get, given the first candidate's.

    The cheaper a table is, the wider is its search, unless the user has limited the epochs.
    """
    least = max(_USUAL_STARTERS * min(math.sqrt(_DEAR / first), 1), _FEWEST_STARTERS)
    if is_limited:
        return first * least / math.sqrt(n_folds)
    n_starters = min(math.sqrt(_AMPLE / first / n_folds), n_rows / _ROWS_PER_STARTER)
    return first * max(n_starters, least)
