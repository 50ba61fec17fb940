"""The search: all candidates start on a few folds, and only those that add to the blend go on.

Once the weights are settled, the members that have one are refitted, if ``refit`` says so.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from skmlp._base.typing import NDArray
from skmlp._fit.judging import Entry, Judge, Standings, entry_of
from skmlp._fit.setup import Setup
from skmlp._fit.timetable import Timetable
from skmlp._fit.trials import Trial
from skmlp._model.member import INTERRUPTIONS, Member
from skmlp._training.plan import MemberTask, TrainingJob

#: A few folds cannot tell which candidates ``max_size`` should leave, so a few more go on.
SPARE_SIZE = 1.5


def least_weight(n_held_out: int) -> float:
    """What a candidate needs to go on under ``max_size``. On many rows a small weight stays so."""
    return min(n_held_out / 15_000, 0.1)


class _Dropped(NamedTuple):
    """A candidate that is out of the race. Its score is on the folds that it has had."""

    entry: Entry
    leader: int  # the best of the candidates that went on
    leader_score: float  # on the same folds


class Race:
    """Says what to train next. Train ``job``, hand its members to `advance`, and repeat."""

    job: TrainingJob | None

    def __init__(self, setup: Setup, judge: Judge) -> None:
        self._setup, self._judge = setup, judge
        self._n_folds, held_out = len(setup.splitting.folds), setup.splitting.folds[0].validation
        self._n_held_out = 0 if held_out is None else len(held_out)
        self._members: dict[int, Member] = {}  # by slot
        self._dropped: dict[int, _Dropped] = {}  # by candidate, in the order of their leaving
        self._weights: dict[int, float] | None = None  # by candidate, once they are settled
        self._n_spared = 0  # the members that dropped candidates will never have
        self._stop_reasons: set[str] = set()
        self._is_contest = setup.lineup.n_planned > 1 and not setup.context.call.earlier
        self._jobs = self._contest() if self._is_contest else iter([setup.job])
        self.job = None

    @classmethod
    def start(cls, setup: Setup) -> "Race":
        """A race with its first ``job``. Preparing that may search for generated features."""
        race = cls(setup, Judge.of(setup))
        race.job = next(race._jobs)
        return race

    def advance(self, members: Mapping[MemberTask, Member]) -> None:
        """Take the members of ``job``, and put the next job in its place, or None."""
        self._stop_reasons |= {member.progress.stop_reason or "" for member in members.values()}
        self._members = self._with(members)
        halted = self._setup.job.control.halt_reason
        self.job = None if halted else next(self._jobs, None)
        self._setup.context.origin.save_decisions()

    def standings(self, under_way: Mapping[MemberTask, Member] | None = None) -> Standings:
        """The candidates as they are now, with any members that ``job`` has given so far."""
        setup = self._setup
        members = self._members if under_way is None else self._with(under_way)
        entries = [
            entry_of(setup, self._judge, trial, members)
            if trial.number not in self._dropped
            else self._dropped[trial.number].entry
            for trial in setup.lineup.trials
        ]
        # Folds differ in difficulty. How far a candidate lay behind the leader differs less.
        for number, (entry, leader, leader_score) in reversed(self._dropped.items()):
            shift = entries[leader].score - leader_score
            entries[number] = replace(entry, score=entry.score + shift)
        weights = None
        if self._weights is not None:
            weights = np.array([self._weights.get(k, 0.0) for k in range(len(entries))])
        return Standings(entries, weights, self._stop_reason())

    def _with(self, members: Mapping[MemberTask, Member]) -> dict[int, Member]:
        # Only rank 0's history has what its callbacks logged.
        shared = self._setup.context.call.collective.broadcast("the members", [*members.values()])
        new = {task.slot: member for task, member in zip(members, shared, strict=True)}
        everyone = self._members | new
        if not self._is_contest:
            return everyone
        # A half-trained member would spoil its candidate, or win by having had the most folds.
        return {slot: m for slot, m in everyone.items() if not _is_half_trained(m)} or everyone

    def _stop_reason(self) -> str | None:
        """What has cut a search short, even if the candidate that it struck was dropped."""
        lineup = self._setup.lineup
        if lineup.n_planned == 1:
            return None
        late = "max_time" if len(lineup.trials) < lineup.n_planned else None
        struck = max(self._stop_reasons & {*INTERRUPTIONS}, default=None)
        unfinished = "unfinished" if self.job else None
        return self._setup.job.control.halt_reason or unfinished or late or struck

    # The course

    def _contest(self) -> Iterator[TrainingJob]:
        """One heat of candidates, or under ``preset="best"`` as many as ``max_time`` allows."""
        setup, lineup = self._setup, self._setup.lineup
        n_first = setup.context.defaults.n_first_folds(self._n_folds, self._n_held_out)
        timetable = Timetable(setup.job, lineup.trials[0], n_first)
        finishers: list[Trial] = []
        starters = list(lineup.trials)
        while starters:
            heat: list[Trial] = []
            timetable.begin_heat(len(finishers))
            while starters:
                yield self._job(starters, range(n_first), timetable.deadline_of_starters())
                timetable.note_starters(len(starters))
                heat += starters
                is_open = len(heat) < lineup.heat_size and timetable.has_room(len(heat))
                starters = lineup.take(timetable.n_at_once) if is_open else []
            if later := range(n_first, self._n_folds):
                most = timetable.most_survivors(len(heat))
                if heat := self._survivors(heat, finishers, n_first, most):
                    yield self._job(heat, later, timetable.deadline_of_folds())
            finishers = self._weighted([*finishers, *heat])
            if lineup.endless and timetable.has_room(0):
                starters = lineup.take(timetable.n_at_once)
        refits = [
            replace(task, validated=member, load=partial(task.load, validated=True))
            for trial in finishers
            for task in trial.tasks
            if task.plan.refit
            and (member := self._members.get(task.slot))
            and _awaits_refit(member)
        ]
        if refits and timetable.has_time():
            yield replace(setup.job, tasks=refits, deadline=timetable.deadline)

    def _job(self, trials: list[Trial], folds: range, deadline: float | None) -> TrainingJob:
        self._weights = None
        tasks = [_without_refit(trial.task(fold)) for trial in trials for fold in folds]
        self._setup.context.origin.save_decisions()
        # The later folds' searches for features hold the GIL, which training leaves free.
        later = range(folds.stop, self._n_folds if deadline is None else 0)
        chores = [partial(trial.task, fold) for fold in later for trial in trials]
        return replace(self._setup.job, tasks=tasks, deadline=deadline, chores=chores)

    def _survivors(
        self, heat: list[Trial], finishers: list[Trial], n_folds: int, most: int
    ) -> list[Trial]:
        """Those of a heat that have a weight on the first folds, beside the earlier finishers."""
        entries = self._entries([*finishers, *heat], n_folds)
        if all(entry.predictions is None for entry in entries):
            return heat[:most]

        def choose() -> list[int]:
            weights = self._weigh(entries, SPARE_SIZE)[len(finishers) :]
            if self._judge.max_size is not None:
                weights *= weights >= min(least_weight(self._n_held_out), weights.max())
            places = np.argsort(-weights, kind="stable")[: min(most, np.count_nonzero(weights))]
            return [heat[place].number for place in places]

        name = f"survivors of {[trial.number for trial in heat]}"
        numbers = self._setup.context.decisions.settle(name, choose)
        self._drop(entries, {*numbers, *(trial.number for trial in finishers)}, n_folds)
        return [trial for trial in heat if trial.number in numbers]

    def _weighted(self, trials: list[Trial]) -> list[Trial]:
        """Settle the weights on all folds, and return the trials that have one."""
        entries = self._entries(trials, self._n_folds)
        if not any(entry.candidate.members for entry in entries):
            return []
        pairs = zip(trials, self._weigh(entries, 1.0).tolist(), strict=True)
        self._weights = {trial.number: weight for trial, weight in pairs if weight}
        self._drop(entries, set(self._weights), self._n_folds)
        return [trial for trial in trials if trial.number in self._weights]

    def _entries(self, trials: list[Trial], n_folds: int) -> list[Entry]:
        slots = {slot for trial in trials for slot in trial.slots[:n_folds]}
        members = {slot: member for slot, member in self._members.items() if slot in slots}
        return [entry_of(self._setup, self._judge, trial, members) for trial in trials]

    def _weigh(self, entries: list[Entry], spare: float) -> NDArray:
        everyone = [*entries, *(dropped.entry for dropped in self._dropped.values())]
        return self._judge.weigh(entries, spare * self._judge.most_size(everyone))

    def _drop(self, entries: list[Entry], staying: set[int], n_folds: int) -> None:
        """Let go of the other candidates' networks."""
        rivals = [entry for entry in entries if entry.candidate.number in staying]
        leader = max(rivals, key=lambda entry: np.nan_to_num(entry.score, nan=-math.inf))
        for entry in entries:
            if (number := entry.candidate.number) in staying:
                continue
            out = replace(entry, candidate=replace(entry.candidate, members=[]), predictions=None)
            self._dropped[number] = _Dropped(out, leader.candidate.number, leader.score)
            for slot in self._setup.lineup.trials[number].slots:
                self._members.pop(slot, None)
            self._n_spared += self._n_folds - n_folds
        self._setup.job.fit.n_members = (
            self._setup.lineup.n_planned * self._n_folds - self._n_spared
        )


def _without_refit(task: MemberTask) -> MemberTask:
    """A refit is wasted on a candidate that ends with no weight, so it has to wait."""
    return replace(task, plan=replace(task.plan, refit=False), load=partial(task.load, refit=False))


def _awaits_refit(member: Member) -> bool:
    return bool(member.progress.best_epoch) and not any(member.history["refit"])


def _is_half_trained(member: Member) -> bool:
    """Under ``max_time`` the schedule shortens, so such a member is whole once it has an epoch."""
    return member.progress.halted or (member.was_cut and not member.progress.n_iter)
