"""Results that look like a fitted model but are less, and must not pass in silence."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from skmlp._base.warn import warn
from skmlp._fit.call import Call
from skmlp._fit.trial import Trial
from skmlp._model.member import Member
from skmlp._training.plan import Plan
from skmlp.preprocessing import TabularPreprocessor


def warn_of_settings(call: Call, trials: list[Trial]) -> None:
    """Say which of the user's settings have no effect. A stream says so only once."""
    if not (call.incremental and call.earlier and call.earlier.streamed):
        own = [trial for trial in trials if trial.candidate.listed] or trials[:1]
        said = [{*trial.resolution.warnings.items()} for trial in own]
        for trial in own:
            for name, message in trial.resolution.warnings.items():
                if name in trial.candidate.proposed:
                    warn(f"Candidate {trial.candidate.number}: {message}")
                elif trial is own[0] and all((name, message) in each for each in said):
                    warn(message)
    if call.incremental and not call.earlier:
        _warn_of_dropped_columns(trials[0].encoding.preprocessor)


def warn_of_problems(trial: Trial, members: list[Member]) -> None:
    """Say what went wrong in training."""
    # A limit that the tabular recipe chose is part of its plan.
    resolution = trial.resolution
    chosen = resolution.settings.preset == "classic" or "max_iter" not in resolution.automatic
    for message in _problems(trial.tasks[0].plan, members, chosen):
        warn(message, ConvergenceWarning)


def _problems(plan: Plan, members: list[Member], limits_chosen: bool) -> Iterator[str]:
    for member in members:
        prefix = f"Member {member.index}: " if len(members) > 1 else ""
        if member.progress.problem:
            yield prefix + member.progress.problem
        elif member.validation_scores and not np.isfinite(member.validation_scores).any():
            yield (
                f"{prefix}No validation score was finite, so the last weights were kept. The "
                "validation rows may lack a class that scoring needs."
            )
    reasons = {member.progress.stop_reason for member in members}
    if "max_time" in reasons and not any(member.progress.n_iter for member in members):
        yield "max_time ran out before the first update, so nothing was learned in this call."
    planned = (
        plan.incremental or not plan.max_iter or getattr(plan.schedule, "needs_horizon", False)
    )
    for limit, value in (("max_iter", plan.max_iter), ("max_fun", plan.max_fun)):
        if limit in reasons and limits_chosen and not planned:
            yield (
                f"Maximum iterations reached ({limit}={value}) and the optimization hasn't "
                "converged yet."
            )


def _warn_of_dropped_columns(preprocessor: Any) -> None:
    """A column that says nothing in a stream's first batch is dropped for all later ones too."""
    if not isinstance(preprocessor, TabularPreprocessor):
        return
    names = getattr(preprocessor, "feature_names_in_", np.arange(preprocessor.n_features_in_))
    if dropped := names[~preprocessor._used_columns()].tolist():
        warn(
            f"{len(dropped)} columns, such as {dropped[:5]}, are constant, empty or unique in the "
            "first batch of partial_fit. The preprocessor is now frozen, so they will be ignored "
            "in every later batch. Pass a larger first batch, or a preprocessor fitted on more "
            "rows inside sklearn.frozen.FrozenEstimator."
        )
