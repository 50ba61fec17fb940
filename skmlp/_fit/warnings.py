"""Warnings for fits that end normally, but have not done what the user asked for."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from skmlp._base.typing import Preprocessor
from skmlp._base.warn import warn
from skmlp._fit.call import Call
from skmlp._fit.drafts import Draft
from skmlp._fit.resemblance import warn_of_unlike_validation
from skmlp._fit.trials import Trial
from skmlp._model.member import Member
from skmlp._params.fields import MLPSettings
from skmlp._training.plan import Plan
from skmlp.preprocessing import TabularPreprocessor


def warn_of_settings(call: Call, trials: list[Trial]) -> None:
    """Say which of the user's settings have no effect. A stream says so only once."""
    if not (call.incremental and call.earlier and call.earlier.streamed):
        own = [trial for trial in trials if trial.candidate.listed] or trials[:1]
        said = [{*trial.draft.params.warnings.items()} for trial in own]
        for trial in own:
            for name, message in trial.draft.params.warnings.items():
                if name in trial.candidate.proposed:
                    warn(f"Candidate {trial.candidate.number}: {message}")
                elif trial is own[0] and all((name, message) in each for each in said):
                    warn(message)
    warn_of_unlike_validation(trials[0].draft.encoding)
    if call.incremental and not call.earlier:
        _warn_of_dropped_columns(trials[0].draft.encoding.preprocessor)


def warn_of_problems(trial: Trial, members: list[Member]) -> None:
    """Say what went wrong in training."""
    # A limit that the preset chose is part of its plan, and further candidates go by their scores.
    params = trial.draft.params
    given = "max_iter" not in params.automatic and not trial.candidate.number
    chosen = given or params.settings.preset == "classic"
    for message in _problems(trial.task(0).plan, members, chosen):
        warn(message, ConvergenceWarning)
    judged = params.settings.preset != "classic" and params.settings.early_stopping
    if judged and all(m.progress.stop_reason in ("max_iter", "no_improvement") for m in members):
        for message in _settings_that_backfired(trial.draft, members):
            warn(message, ConvergenceWarning)


def _settings_that_backfired(draft: Draft, members: list[Member]) -> Iterator[str]:
    """The user's values that are far from the defaults, and have visibly cut the result short."""
    settings, automatic = draft.params.settings, draft.params.automatic
    if not isinstance(settings, MLPSettings) or not settings.solver._first_order:
        return
    interval, rate = settings.validation_interval, settings.learning_rate_init
    sparse_looks = "validation_interval" not in automatic and interval >= 10
    if sparse_looks and all(map(_peaked_at_first_look, members)):
        yield (
            f"With validation_interval={interval} no validation was better than the first, so the "
            "best epoch has probably passed unseen. Validate more often."
        )
    if "learning_rate_init" in automatic or "max_iter" not in automatic:
        return
    usual = draft.usual["learning_rate_init"]
    advice = f"learning_rate_init={rate:g} is far from the {usual:.2g} that suits these settings"
    if rate < usual / 30 and all(m.progress.stop_reason == "max_iter" for m in members):
        yield f"{advice}, and the epochs ran out while the networks were still improving."
    elif rate > 10 * usual and any(map(_lost_ground, members)):
        yield f"{advice}, and training became unstable."


def _peaked_at_first_look(member: Member) -> bool:
    scores = member.validation_scores or []
    return len(scores) > 1 and np.argmax(scores) == 0


def _lost_ground(member: Member) -> bool:
    """Whether the training loss of some run rose to twice the least that it had reached."""
    record = member.history
    least: dict[Any, float] = {}
    for *run, loss in zip(record["attempt"], record["refit"], record["loss"], strict=True):
        if loss > 2 * least.setdefault(key := tuple(run), np.inf):
            return True
        least[key] = min(least[key], loss)
    return False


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


def _warn_of_dropped_columns(preprocessor: Preprocessor) -> None:
    """A column that says nothing in a stream's first batch is dropped for all later ones too."""
    if not isinstance(preprocessor, TabularPreprocessor):
        return
    names = getattr(preprocessor, "feature_names_in_", np.arange(preprocessor.n_features_in_))
    if dropped := names[~preprocessor.table_encoder_.used_columns()].tolist():
        warn(
            f"{len(dropped)} columns, such as {dropped[:5]}, are constant, empty or unique in the "
            "first batch of partial_fit. The preprocessor is now frozen, so they will be ignored "
            "in every later batch. Pass a larger first batch, or a preprocessor fitted on more "
            "rows inside sklearn.frozen.FrozenEstimator."
        )
