"""Interleaved rounds, and the figures made from them."""

import gc
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.speed.results import Result
from benchmarks.speed.workloads import SHAPES, Shape

#: BLAS and OpenMP threads spin for a while after their work, on the next contender's time.
SETTLE_SECONDS = 0.1
#: A model has learned if it removes this share of the held-out error of a constant guess.
LEAST_SKILL = 0.5


@dataclass(frozen=True)
class Settings:
    """What the command line chose."""

    engine: str
    rounds: int
    scale: float
    only: str
    data: Path | None = None

    def scaled(self, count: int) -> int:
        """A number of epochs or rows, under ``--scale``."""
        return max(1, round(count * self.scale))

    def shapes(self, among: Sequence[Shape] = SHAPES) -> list[Shape]:
        """The shapes that ``--only`` leaves, with their epochs scaled."""
        chosen = [shape for shape in among if self.only in shape.name]
        return [replace(shape, epochs=self.scaled(shape.epochs)) for shape in chosen]


@dataclass(frozen=True)
class Race:
    """Each contender's seconds in every round, and the skill of what it made."""

    case: str
    seconds: dict[str, np.ndarray]
    skills: dict[str, float]
    least_skill: float

    def median(self, name: str) -> float:
        """A contender's usual seconds."""
        return float(np.median(self.seconds[name]))

    def figure(
        self, measure: str, values: np.ndarray, unit: str, names: list[str], **fields: Any
    ) -> Result:
        """The median of a value per round, which rests on the named contenders."""
        learned = all(self.skills[name] >= self.least_skill for name in names if self.skills)
        spread = (float(values.min()), float(values.max())) if len(values) > 1 else None
        median = float(np.median(values))
        return Result(self.case, measure, median, unit, spread, learned=learned, **fields)

    def times(self, unit: str, per_second: float) -> list[Result]:
        """Each contender's time, in a unit of which a second has ``per_second``."""
        notes = {name: f"skill {skill:.2f}" for name, skill in self.skills.items()}
        return [
            self.figure(name, seconds * per_second, unit, [name], note=notes.get(name, ""))
            for name, seconds in self.seconds.items()
        ]

    def ratio(self, measure: str, over: str, under: str, **fields: Any) -> Result:
        """The time of one contender over another's, round by round."""
        ratios = self.seconds[over] / self.seconds[under]
        return self.figure(measure, ratios, "x", [over, under], **fields)

    def speed_up(self, peer: str, at_least: float | None = None) -> Result:
        """How many times faster skmlp is than a peer."""
        return self.ratio(f"speed-up over {peer}", peer, "skmlp", at_least=at_least)


def race(
    case: str,
    contenders: Mapping[str, Callable[[], Any]],
    rounds: int,
    skill: Callable[[Any], float] | None,
    *,
    least_skill: float = LEAST_SKILL,
    settle: float = SETTLE_SECONDS,
    clock: Callable[[], float] = time.perf_counter,
) -> Race:
    """Time the contenders in turn, and judge what each returns in its last round by ``skill``.

    Every other round runs backwards, so that a drift in the machine's speed favours nobody.
    """
    names = list(contenders)
    seconds = {name: np.empty(rounds) for name in names}
    skills = {}
    for turn in range(rounds):
        gc.collect()
        for name in reversed(names) if turn % 2 else names:
            time.sleep(settle)
            start = clock()
            outcome = contenders[name]()
            seconds[name][turn] = clock() - start
            if skill and turn == rounds - 1:
                skills[name] = skill(outcome)
            del outcome
    return Race(case, seconds, skills, least_skill)
