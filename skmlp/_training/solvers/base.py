"""What a run asks of its solver."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from skmlp._training.monitor import Monitor


class Solver(ABC):
    """Changes a workspace's weights. ``saved`` is the state that the run resumes from, if any."""

    #: Whether it can carry on from the state between two steps.
    resumable: ClassVar[bool] = True

    def __init__(self, monitor: Monitor, saved: dict[str, Any] | None) -> None:
        self.monitor, self.events, self.space = monitor, monitor.events, monitor.space
        self.plan, self.progress = monitor.plan, monitor.progress

    @abstractmethod
    def advance(self, max_updates: int | None) -> None:
        """Train for a moment, calling `Monitor.end_epoch` whenever one is complete."""

    def save(self) -> dict[str, Any]:
        """What it adds to the run's saved state."""
        return {}
