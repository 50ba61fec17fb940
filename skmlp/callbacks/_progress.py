"""What ``verbose`` shows: one bar for the whole fit, or plain lines where it cannot be redrawn."""

import math
import multiprocessing
import shutil
import sys
import threading
import time
from collections.abc import Sequence

from skmlp._model.member import INTERRUPTIONS
from skmlp._training.callback import Callback, RunStatus, TrainingState
from skmlp._training.plan import Control, FitState

#: Seconds between two displays.
_INTERVALS = {"terminal": 0.1, "notebook": 0.25, "log": 10.0}
_NOTEBOOK_COLUMNS, _BAR_CELLS = 110, 20


class ProgressBar(Callback):
    """Writes to standard output. With ``every_epoch``, a log gets a line for each epoch.

    It shows nothing for ``delay`` seconds, and a ``transient`` one is erased at the end.
    """

    _travels = False

    def __init__(
        self, *, every_epoch: bool = False, transient: bool = False, delay: float = 0
    ) -> None:
        self.every_epoch, self.transient = every_epoch, transient
        self.due = time.monotonic() + delay  # of the next display
        self.runs: dict[tuple[float, float], RunStatus] = {}
        self.going: dict[str, TrainingState] = {}  # on this process's threads
        self.places: dict[float, int] = {}  # of the members, in the order in which they began
        self.ended_members: set[int] = set()
        self.latest: RunStatus | None = None
        self.logged: tuple[float, ...] = ()  # the run and epoch of the log's last line
        self.width = 0  # of the line that is on show

    def on_fit_begin(self, fit: FitState) -> None:
        self.fit, self.stream, self.medium = fit, sys.stdout, _medium()
        self.began, self.n_planned = time.monotonic(), fit.n_members
        if self.medium == "log":
            self.due = self.began + _INTERVALS["log"]

    def _events(self) -> set[str]:
        return super()._events() - (set() if self.every_epoch else {"on_epoch_end"})

    def on_member_begin(self, fit: FitState, member: int) -> None:
        self.places.setdefault(member, len(self.places) + 1)

    def on_attempt_begin(self, state: TrainingState) -> None:
        self.going[state._run.spec.key] = state

    def on_progress(self, state: TrainingState) -> None:
        if time.monotonic() >= self.due:
            # The one noted last is shown: the earliest, so that the line does not jump about.
            for run in reversed(self.going.values()):
                self._note(run._status())
            self._show()

    def on_epoch_end(self, state: TrainingState) -> None:
        if self.medium == "log":
            self._note(state._status())
            self._show()

    def on_attempt_end(self, state: TrainingState) -> None:
        self.going.pop(state._run.spec.key, None)
        self._note(state._status())

    on_abort = on_attempt_end

    def on_member_end(self, fit: FitState, member: int) -> None:
        self.ended_members.add(member)

    def _oversee(self, control: Control, runs: Sequence[RunStatus]) -> None:
        if not self.runs:  # Starting the workers says nothing about the pace.
            self.began = time.monotonic() - 0.05
            if self.medium == "log":
                self.due = self.began + _INTERVALS["log"]
            elif not self.width and time.monotonic() >= self.due:
                self._replace_line("  0% starting the workers")
                self.stream.flush()
        for run in sorted(runs, key=lambda run: (run.share < 1, -run.slot, -run.attempt)):
            self._note(run)
        if self.runs and time.monotonic() >= self.due:
            self._show()

    def on_fit_end(self, fit: FitState) -> None:
        if self.transient:
            return
        reason = fit.estimator.stop_reason_  # Any but an interruption is only the first member's.
        self._show(reason if fit.n_members == 1 or reason in INTERRUPTIONS else "done")

    def _close(self) -> None:
        if self.width:
            ending = f"\r{' ' * self.width}\r" if self.transient else "\n"
            self.width = 0
            print(end=ending, file=self.stream, flush=True)

    def _note(self, run: RunStatus) -> None:
        self.runs[run.slot, -1 if run.refit else run.attempt] = self.latest = run

    def _shares(self) -> tuple[float, float]:
        """How much of the fit is done, and how much of that came from checkpoints."""
        runs, ended = self.runs.values(), self.ended_members
        done = len(ended) + sum(run.share / run.n_runs for run in runs if run.slot not in ended)
        loaded = sum(run.first_share / run.n_runs for run in runs)
        return done / self.fit.n_members, loaded / self.fit.n_members

    def _show(self, reason: str | None = None) -> None:
        now, run = time.monotonic(), self.latest
        self.due = now + _INTERVALS[self.medium]
        if run is None or self.stream is None:
            return
        (share, loaded), seconds = self._shares(), max(now - self.began, 1e-9)
        if limit := self.fit.params.get("max_time"):
            share = max(share, min(seconds / limit, 0.99))
        share = 1.0 if reason not in (None, "cancelled") else share
        if reason:
            timing = f"{reason} after {_duration(seconds)}"
        elif share >= 1:  # A race refits its members after all of them have ended.
            share, timing = 0.99, "finishing"
        else:
            known = share > loaded and seconds > 0.2
            timing = f"{_duration(seconds * (1 - share) / (share - loaded)) if known else '?'} left"
            # Until a race has dropped candidates, it counts on training all of them to the end.
            if known and self.n_planned == self.fit.n_members > self.fit.params.get("n_members", 1):
                timing = f"<{timing}"
        speed = 1e-9 * sum(each.flops for each in self.runs.values()) / seconds
        timing_and_speed = [
            timing,
            f"{speed:.3g} GFLOP/s" if speed < 1000 else f"{speed:.0f} GFLOP/s",
        ]
        if self.medium == "log":
            words = [f"Iteration {run.epoch:.0f}", f"loss = {run.loss:.8f}"]
            words += [f"validation score = {run.score:.6f}"] * (not math.isnan(run.score))
            words += [*self._place(run), f"{share:.0%}", *timing_and_speed]
            if reason and self.every_epoch and self.logged == run[:4]:
                words = [f"Stopped: {timing}", timing_and_speed[1]]  # That epoch has its line.
            self.logged = run[:4]
            self.stream.write(", ".join(words) + "\n")
        else:
            self._draw(run, share, timing_and_speed)
        self.stream.flush()

    def _place(self, run: RunStatus) -> list[str]:
        fit, words = self.fit, []
        if fit.n_members > 1:
            endless = fit.params.get("preset") == "best" and fit.params["max_time"]
            place = self.places.get(run.slot, run.slot + 1)
            words.append(f"member {place:.0f}" + f"/{fit.n_members}" * (not endless))
        if run.refit:
            words.append("refit")
        elif run.n_attempts > 1:
            words.append(f"attempt {run.attempt + 1:.0f}/{run.n_attempts:.0f}")
        return words

    def _draw(self, run: RunStatus, share: float, ending: list[str]) -> None:
        terminal = self.medium == "terminal"
        # A line that wraps, or just fills the last column, cannot be redrawn.
        room = shutil.get_terminal_size().columns - 1 if terminal else _NOTEBOOK_COLUMNS
        place = [*self._place(run), f"epoch {run.epoch:.0f}"]
        figures = [f"loss {run.loss:.4g}"] * (not math.isnan(run.loss))
        sign = -1 if self.fit.params.get("scoring", "loss") == "loss" else 1
        figures += [f"val {sign * run.score:.4g}"] * (not math.isnan(run.score))
        if room < 79 + 14 * (len(place) - 1):
            place = [" ".join(word[0] + word.partition(" ")[2] for word in place)]
        text = "  ".join([*place, *figures, *ending])
        # Its length follows the room alone, so that it holds still while the figures change.
        cells = min(max(room - 72 - 14 * (len(place) - 1), 5), _BAR_CELLS)
        cells = max(0, min(cells, room - 6 - len(text)))  # Yet the figures come first.
        full, empty = "█░" if "utf" in (self.stream.encoding or "").lower() else "#-"
        filled = int(share * cells)
        self.width = min(self.width, room)
        self._replace_line(f"{share:4.0%} {full * filled}{empty * (cells - filled)} {text}"[:room])

    def _replace_line(self, line: str) -> None:
        self.stream.write("\r" + line.ljust(self.width))
        self.width = len(line)


def is_watched() -> bool:
    """Whether a person sees standard output, and no other worker of a search draws on it."""
    return _medium() != "log" and threading.current_thread() is threading.main_thread()


def _medium() -> str:
    if multiprocessing.parent_process() is not None:
        return "log"  # The workers of a search would draw over each other.
    if type(sys.stdout).__module__.startswith(("ipykernel", "google.colab", "pyodide_kernel")):
        return "notebook"
    return "terminal" if getattr(sys.stdout, "isatty", bool)() else "log"


def _duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f}s" if seconds < 10 else f"{seconds:.0f}s"
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes}m{seconds:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"
