"""Cancelling a fit from another thread."""

import threading
import uuid
from collections.abc import Sequence
from typing import Any, Self
from weakref import WeakValueDictionary

from skmlp._base.option import Option
from skmlp._base.public import public
from skmlp._training.callback import Callback, RunStatus, TrainingState
from skmlp._training.plan import Control

#: By a token's name, the flag that all its copies in this process share.
_FLAGS: WeakValueDictionary[str, threading.Event] = WeakValueDictionary()


@public("skmlp.callbacks")
class CancelToken(Callback, Option):
    """Lets another thread, or a signal handler, end a fit early.

    ``fit`` then returns a usable model with the best weights so far, and ``stop_reason_`` is
    ``"cancelled"``. A `Checkpoint` is saved, and counts as unfinished.

    Clones and pickled copies in this process are the same token, and it reaches the estimator's
    own ``n_jobs`` workers. It does not reach fits that a search has sent to other processes.

    Attributes
    ----------
    cancelled : bool

    Examples
    --------
    >>> from sklearn.base import clone
    >>> from skmlp.callbacks import CancelToken
    >>> token = CancelToken()
    >>> copy = clone(token)
    >>> token.cancel()
    >>> copy.cancelled
    True
    """

    def __init__(self) -> None:
        self.__setstate__({"name": uuid.uuid4().hex, "cancelled": False})

    @property
    def cancelled(self) -> bool:
        """Whether `cancel` has been called, and `reset` not since."""
        return self._flag.is_set()

    def cancel(self) -> None:
        """End every fit that has this token, and every later one, until `reset`."""
        self._flag.set()

    def reset(self) -> None:
        """Let fits run again."""
        self._flag.clear()

    def on_progress(self, state: TrainingState) -> None:
        if self.cancelled:
            state.stop("cancelled", scope="fit")

    def _oversee(self, control: Control, runs: Sequence[RunStatus]) -> None:
        if self.cancelled:
            control.halt_reason = "cancelled"

    # A worker hears of a cancel from the original, and so keeps no flag that could go stale.
    _travels = False

    def __sklearn_clone__(self) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {"name": self._name, "cancelled": self.cancelled}

    def __setstate__(self, state: dict[str, Any]) -> None:
        flag = threading.Event()
        if state["cancelled"]:
            flag.set()
        self._name, self._flag = state["name"], _FLAGS.setdefault(state["name"], flag)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CancelToken) and other._name == self._name

    def __hash__(self) -> int:
        return hash(self._name)
