"""The saved format: the tag and the fields of each part of a model, or of a run in a checkpoint.

Stages and encoders are saved under tags of their own. To add a field, give it a default, which
older states then get. To change one, raise `FORMAT_VERSION` and migrate, in `legacy/`.
"""

from typing import Any

from skmlp._base.plain import from_plain, saved_as, to_plain
from skmlp._data.classes import Classes
from skmlp._data.folds import Fold
from skmlp._data.values import Values
from skmlp._evolution.individual import Individual
from skmlp._model.background import Background, SparseBackground
from skmlp._model.calibration import Calibration
from skmlp._model.error_sizes import ErrorSizes
from skmlp._model.intervals import Band, Intervals
from skmlp._model.lines import Line, Series
from skmlp._model.member import Member, Progress
from skmlp._model.novelty import Novelty
from skmlp._model.predictor import Candidate, OutOfFold, Predictor
from skmlp._model.sets import Sets
from skmlp._model.support import Support
from skmlp._network.dense import DenseNetwork
from skmlp._network.graph import GraphNetwork
from skmlp._training.scheduler import Attempts

__all__ = ["from_plain", "to_plain"]

_SCHEMA: dict[str, tuple[Any, str]] = {
    "predictor": (
        Predictor,
        "columns params streamed candidates intervals calibration out_of_fold trials background "
        "lines",
    ),
    "candidate": (Candidate, "number changes target members preprocessors proposed listed weight"),
    "calibration": (Calibration, "link slope shift"),
    "out_of_fold": (OutOfFold, "n_rows answers score metrics"),
    "intervals": (Intervals, "columns bands support novelty"),
    "band": (Band, "sizes seen slopes knots scores mix shifts n_rows"),
    "support": (Support, "step atoms gaps origin low high"),
    "novelty": (Novelty, "numeric low high if_missing walk tilt categorical if_unseen"),
    "line": (Line, "column edge width levels slopes relative series season"),
    "series": (Series, "column values"),
    "sets": (Sets, "misses thresholds n_rows"),
    "error_sizes": (ErrorSizes, "columns low high coefs intercepts"),
    "background": (Background, "quantiles ranks kinds cells"),
    "sparse_background": (SparseBackground, "size n_columns columns values"),
    "fold": (Fold, "training validation"),
    "classes": (Classes, "classes form class_weight"),
    "values": (Values, "n_targets form link quantiles transformer averaged moments"),
    "member": (
        Member,
        "index network coefs intercepts extras rule slots progress history best_row loss_curve "
        "validation_scores held_out seconds unmatched",
    ),
    "progress": (
        Progress,
        "attempt update epoch samples clock_update clock_epoch clock_samples time_share "
        "plateau_factor stale_epochs best_score best_loss solver_state n_iter best_epoch "
        "rate_override stop_reason halted ends_member problem offset summed_loss seconds loss rate "
        "score peak_iter",
    ),
    "layered_network": (DenseNetwork, "n_inputs stages directions"),
    "graph_network": (GraphNetwork, "n_inputs n_hidden n_units sources targets activation"),
    "course": (Attempts, "slot attempts refit"),
    "individual": (Individual, "network weights strength training_loss loss"),
}
for _tag, (_kind, _fields) in _SCHEMA.items():
    saved_as(_tag, _fields.split())(_kind)
