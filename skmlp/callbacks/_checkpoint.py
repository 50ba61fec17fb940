"""When to save a checkpoint. `skmlp._io.checkpoint` says how."""

import os
from dataclasses import KW_ONLY, dataclass

from skmlp._base.checks import check_choice, check_flag, check_integer, invalid
from skmlp._base.option import Option
from skmlp._base.public import public
from skmlp._training.callback import Callback, TrainingState


@public("skmlp.callbacks")
@dataclass(eq=False, repr=False)
class Checkpoint(Callback, Option):
    """Saves the state of a fit, so that the same call of ``fit`` resumes where it ended.

    Besides the moments chosen here, it saves when a callback asks, when the fit is cancelled or
    ended by an exception or Ctrl-C, and at the end of each attempt. Files are named by a
    fingerprint of the settings and the data, so any number of fits can share a folder.

    A finished fit is loaded if its ``random_state`` was an integer, and otherwise a new one
    starts. L-BFGS replays an unfinished attempt. ``partial_fit`` neither saves nor loads.

    A checkpoint is a pickle, and loading one can run code. Use a folder that only you can write.

    Parameters
    ----------
    directory : str or path
        It is created if need be.
    every : int or None, default=1
        Epochs between two checkpoints. None saves only at the other moments.
    at_best : bool, default=False
        Also save at each new best.
    keep : int, default=2
        The files kept for each attempt. With two, a damaged one has another to fall back on.
    on_error : {"raise", "warn"}, default="raise"
        What to do when the folder or a file in it cannot be read or written. Earlier checkpoints
        are unharmed either way.

    Notes
    -----
    Each attempt has its own files. They hold the weights, the optimizer's state, the schedule, the
    patience, the best weights so far, the history and the callbacks' ``state.memory``. One more
    file holds what the fit decided: its candidates, its folds and the fitted built-in encoders. So
    a release with other defaults resumes it unchanged. No file holds the rows. A transformer of
    your own is fitted again, so one with randomness needs a ``random_state``: if it gives other
    rows, ``fit`` warns and starts afresh.

    The fingerprint covers the settings, the arguments of ``fit`` and a warm start's weights, by
    value. It ignores ``verbose``, ``n_threads``, ``n_jobs`` and ``callbacks``. A function counts
    with its code, defaults and closure, but not with the global variables that it reads.

    With ``random_state=None`` an unfinished fit is resumed with the seed that it had drawn, so
    equal fits that run at the same time need separate folders. A fit that ``max_time`` ended is
    finished, and a resumed one has the whole of ``max_time`` again. A second Ctrl-C does not wait
    for the checkpoint, nor does joblib when it ends its workers after an error.

    A file is written under another name, flushed and renamed, so a kill leaves the last whole one.
    A damaged file is renamed to ``.rejected`` with a warning, and the one before it is used; the
    checksum detects damage, not tampering. Diverged weights are not saved. A file of a newer format
    raises ``ValueError``.
    """

    directory: str | os.PathLike[str]
    every: int | None = 1
    _: KW_ONLY
    at_best: bool = False
    keep: int = 2
    on_error: str = "raise"

    def _check(self, name: str) -> None:
        path = os.fsdecode(self.directory) if isinstance(self.directory, str | os.PathLike) else ""
        if not path or "\0" in path:
            raise invalid(f"{name}.directory", self.directory, "the path of a folder")
        if self.every is not None:
            check_integer(f"{name}.every", self.every)
        check_flag(f"{name}.at_best", self.at_best)
        check_integer(f"{name}.keep", self.keep)
        check_choice(f"{name}.on_error", self.on_error, ("raise", "warn"))

    def on_new_best(self, state: TrainingState) -> None:
        if self.at_best:
            state.request_checkpoint()

    def on_epoch_end(self, state: TrainingState) -> None:
        if self.every is not None and state.epoch % self.every == 0:
            state.request_checkpoint()
