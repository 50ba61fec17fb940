"""Which candidates a fit tries: the user's list, the defaults' portfolio, or an earlier model's."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice

from skmlp._fit.context import FitContext
from skmlp._fit.drafts import draft_candidate, draft_continued
from skmlp._fit.splitting import Splitting, resolved_beside
from skmlp._fit.trials import Trial, make_trial
from skmlp._params.declare import Params
from skmlp._params.defaults.candidates import Portfolio
from skmlp._params.listed import MOST_CANDIDATES
from skmlp._params.resolve import CandidateParams, candidate_params, comparable

#: The folds follow from these, so every candidate has those of the first.
_OF_FOLDS = ("n_members", "early_stopping")
#: So many of the latest candidates are checked for one with the same settings.
_REMEMBERED = 50


@dataclass(eq=False)
class Lineup:
    """The trials of one fit. Under a time limit each is made only once there is time for it."""

    trials: list[Trial]
    n_planned: int
    waiting: Iterator[Trial] = field(default_factory=lambda: iter(()))
    heat_size: int = MOST_CANDIDATES  # the most that race against each other
    endless: bool = False  # whether the defaults draw more for as long as the time lasts

    def take(self, n_trials: int | None = None) -> list[Trial]:
        """Make the next trials, by default all."""
        taken = list(islice(self.waiting, n_trials))
        self.trials += taken
        if n_trials is None or len(taken) < n_trials:
            self.n_planned = len(self.trials)
        return taken


def line_up(context: FitContext, splitting: Splitting) -> Lineup:
    """Propose the candidates, and make their trials."""
    if context.call.earlier:
        trials = _continued_trials(context, splitting)
        return Lineup(trials, len(trials))
    first = make_trial(context, splitting, splitting.first, 0, 0)
    changes, more = _portfolio(context, splitting)
    if not changes and more is None:
        return Lineup([first], 1)
    timed = splitting.params["max_time"] is not None and not context.call.stepped
    endless = timed and more is not None
    n_planned = MOST_CANDIDATES if endless else 1 + len(changes)
    proposals = islice(chain(changes, more or ()), n_planned - 1)
    waiting = _further_trials(context, splitting, first, proposals)
    lineup = Lineup([first], n_planned, waiting, 1 + len(changes), endless)
    if not timed:
        lineup.take()
    return lineup


def listed_after_first(first: CandidateParams) -> list[Params]:
    """The user's further candidates. A single member has no folds to compare them on."""
    single = "n_members" not in first.automatic and first.settings.n_members == 1
    return [*map(dict, first.checked["candidates"][1:])] if first.listed and not single else []


def _continued_trials(context: FitContext, splitting: Splitting) -> list[Trial]:
    assert context.call.earlier
    trials: list[Trial] = []
    for start in context.call.earlier.candidates:
        draft = splitting.first
        if trials:
            draft = resolved_beside(context, draft_continued(context, start), splitting)
        n_tasks = sum(len(trial.slots) for trial in trials)
        trials.append(make_trial(context, splitting, draft, start.number, n_tasks))
    return trials


def _portfolio(context: FitContext, splitting: Splitting) -> Portfolio:
    first, settings = splitting.first, splitting.first.params.settings
    if context.call.incremental:
        return Portfolio([])
    # The defaults add candidates only where they chose the folds, and have some to judge by.
    is_free = {"candidates", "n_members"} <= first.params.automatic and settings.preset != "classic"
    if not (is_free and settings.early_stopping and settings.n_members > 1):
        return Portfolio(listed_after_first(first.params))
    today = context.defaults.portfolio(
        first.params.checked, first.fixed, first.profile, context.seed
    )
    changes = context.decisions.settle("candidates", lambda: today.candidates)
    return Portfolio(changes, today.more and _settled_draws(context, today.more))


def _settled_draws(context: FitContext, draws: Iterator[Params]) -> Iterator[Params]:
    for place, changes in enumerate(draws):
        yield context.decisions.settle(f"draw {place}", changes.copy)


def _further_trials(
    context: FitContext, splitting: Splitting, first: Trial, proposals: Iterable[Params]
) -> Iterator[Trial]:
    listed, number = first.candidate.listed, 1
    pinned = {name: splitting.params[name] for name in _OF_FOLDS if name in splitting.params}
    encoded, seen = [first.draft], [_effective_settings(first)]
    for place, changes in enumerate(proposals, 1):
        if not listed and context.call.collective.size > 1:
            # Their search needs all rows in one process.
            changes = {k: v for k, v in changes.items() if k != "generated_features"}
        params = candidate_params(context.call.estimator, changes, listed=listed, pinned=pinned)
        if not (listed or next(iter(changes)) in params.proposed):
            continue  # The user has fixed the very thing that it was to try.
        draft = draft_candidate(context, f"candidate {place}", params, others=encoded)
        if draft.encoding.name == draft.name:
            encoded.append(draft)
        draft = resolved_beside(context, draft, splitting)
        trial = make_trial(context, splitting, draft, number, number * len(splitting.folds))
        if not listed:
            if (settings := _effective_settings(trial)) in seen:
                continue
            seen = [*seen[-_REMEMBERED:], settings]
        yield trial
        number += 1


def _effective_settings(trial: Trial) -> Params:
    """Equal for candidates that come to the same, as when the first fold's search finds nothing."""
    settings = comparable(trial.draft.params.checked)
    if trial.preprocessor(0) is trial.draft.encoding.preprocessor:
        settings["generated_features"] = None
    return settings
