"""Checkpoints as files.

A file is named ``<fingerprint>-<seed>-<run>-<number>.ckpt``. It holds a line that names the format,
the SHA-256 of the rest, and a pickle of plain state. ``<fingerprint>-<seed>-decisions`` holds, in
the same way, the fit's candidates, folds and fitted encoders. ``<fingerprint>-<seed>-done`` marks a
finished fit that is not to be loaded again.
"""

import errno
import glob
import hashlib
import os
import pickle
import re
import tempfile
import uuid
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from skmlp._base.plain import FORMAT_VERSION, check_version
from skmlp._io.schema import from_plain, to_plain
from skmlp.callbacks._checkpoint import Checkpoint

_MAGIC = b"skmlp checkpoint\n"
_HEAD = len(_MAGIC) + hashlib.sha256().digest_size


class Folder:
    """The files of one call of ``fit``. It pickles, and each run's files have one writer.

    Parameters
    ----------
    settings : Checkpoint
    fingerprint : str
    seed : int
        For a new fit. An unfinished one in the folder brings its own.
    repeatable : bool
        Whether a finished fit is to be loaded.
    """

    def __init__(
        self, settings: Checkpoint, fingerprint: str, seed: int, *, repeatable: bool
    ) -> None:
        self.directory = Path(os.path.expanduser(settings.directory))
        self.keep, self.on_error = settings.keep, settings.on_error
        self.fingerprint, self.seed, self.repeatable = fingerprint, seed, repeatable
        self.job_digests: dict[str, str] = {}
        #: By run, its files from the oldest to the newest, and the highest number yet.
        self.files: dict[str, list[Path]] = {}
        self.numbers: dict[str, int] = {}
        with self._reporting():
            self._open()

    def _open(self) -> None:
        self.directory = self.directory.absolute()
        self.directory.mkdir(parents=True, exist_ok=True)
        for marker in self._listed(r"-\d+-done"):
            seed = _seed_of(marker)
            _remove([*self._listed(rf"-{seed}-(m.+|decisions.*)"), marker])  # The marker goes last.
        if saved := self._listed(r"-\d+-(.+-\d+\.ckpt|decisions)"):
            self.seed = min(map(_seed_of, saved))
        else:  # Better to fail now than after the first epochs.
            tempfile.TemporaryFile(dir=self.directory).close()

    @property
    def _stem(self) -> str:
        return f"{self.fingerprint}-{self.seed}"

    def _listed(self, pattern: str) -> list[Path]:
        try:
            names = os.listdir(self.directory)
        except (FileNotFoundError, NotADirectoryError):
            return []
        own = re.compile(self.fingerprint + pattern)
        return [self.directory / name for name in names if own.fullmatch(name)]

    @contextmanager
    def _reporting(self, action: str = "write") -> Iterator[None]:
        """Name the folder in an error or, if so asked, warn and go on after the block."""
        try:
            yield
        except Exception as error:  # Unpickling raises errors of every class.
            reason = getattr(error, "strerror", None) or str(error).rstrip(".")
            message = (
                f"Cannot {action} a checkpoint in {str(self.directory)!r}: {reason}. "
                "Earlier checkpoints are unharmed."
            )
            if self.on_error == "raise":
                if not isinstance(error, OSError):
                    raise
                raise OSError(error.errno, message) from error
            warnings.warn(message, UserWarning, stacklevel=2)

    def bind(self, digests: dict[str, str]) -> None:
        """Take what the files must have in common with this fit."""
        self.job_digests = digests

    def load_decisions(self) -> dict[str, Any]:
        """What `save_decisions` was last given, if anything."""
        with self._reporting("read"):
            _remove(self._listed(rf"-{self.seed}-decisions-\w+\.part"))
            return self._read(self.directory / f"{self._stem}-decisions", "decisions") or {}
        return {}

    def save_decisions(self, decisions: dict[str, Any]) -> None:
        """Keep all that the fit has decided before training."""
        self._write(self.directory / f"{self._stem}-decisions", "decisions", decisions)

    def load(self, key: str) -> dict[str, Any] | None:
        files = self.files[key] = []
        with self._reporting("read"):
            _remove(self._listed(rf"-{self.seed}-{key}-\w+\.part"))  # left by a kill in mid-write
            files += sorted(self._listed(rf"-{self.seed}-{key}-\d+\.ckpt"), key=_number_of)
        self.numbers[key] = _number_of(files[-1]) if files else 0
        while files:
            with self._reporting("read"):
                if (state := self._read(files[-1], key)) is not None:
                    return state
            files.pop()
        return None

    def _read(self, path: Path, key: str) -> dict[str, Any] | None:
        try:
            content = memoryview(path.read_bytes())
        except FileNotFoundError:  # An equal fit, running beside this one, may have pruned it.
            return None
        if content[:_HEAD] != _MAGIC + hashlib.sha256(content[_HEAD:]).digest():
            return self._reject(path, "is truncated or corrupt")
        saved = pickle.loads(content[_HEAD:])
        check_version(saved.get("format_version"), f"checkpoint, {str(path)!r},")
        if saved["name"] != f"{self._stem}-{key}":
            return self._reject(path, "belongs to another fit")
        if fault := mismatch(saved["job"], self.job_digests):
            return self._reject(path, fault)
        return from_plain(saved["state"])

    def _reject(self, path: Path, fault: str) -> Any:
        with suppress(OSError):  # Set aside, it can neither be counted as kept nor reported twice.
            path.replace(path.with_suffix(".rejected"))
        warnings.warn(
            f"The checkpoint {str(path)!r} {fault}. Training goes on from the one before it, or "
            "from the start if there is none.",
            UserWarning,
            stacklevel=2,
        )

    def save(self, key: str, state: dict[str, Any]) -> bool:
        self.numbers[key] += 1
        path, files = (
            self.directory / f"{self._stem}-{key}-{self.numbers[key]:06}.ckpt",
            self.files[key],
        )
        if not self._write(path, key, state):
            return False
        files.append(path)
        _remove(files[: -self.keep])
        del files[: -self.keep]
        return True

    def _write(self, path: Path, key: str, state: dict[str, Any]) -> bool:
        name = f"{self._stem}-{key}"
        saved = {"format_version": FORMAT_VERSION, "name": name, "job": self.job_digests}
        try:
            # NumPy 1.26 cannot read the arrays that NumPy 2 writes under protocol 5.
            body = pickle.dumps({**saved, "state": to_plain(state)}, protocol=4)
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise TypeError(
                f"A checkpoint cannot hold what a callback put in state.memory or logged: {error}"
            ) from error
        with self._reporting():
            self.directory.mkdir(parents=True, exist_ok=True)
            _write_whole(path, self.directory / f"{name}-{uuid.uuid4().hex}.part", body)
            _sync(self.directory)
            return True
        return False

    def finish(self) -> None:
        if not self.repeatable:
            with self._reporting():
                (self.directory / f"{self._stem}-done").touch()
                _sync(self.directory)


def has_checkpoints(settings: Checkpoint, fingerprint: str) -> bool:
    """Whether the folder holds a fit of this name that is to be resumed or loaded."""
    names = glob.glob(f"{fingerprint}-*", root_dir=os.path.expanduser(settings.directory))
    return any(n.endswith(".ckpt") for n in names) and not any(n.endswith("-done") for n in names)


def mismatch(saved: dict[str, str], current: dict[str, str]) -> str | None:
    """How a saved job differs from this one, if it does. A setting that it lacks is newer."""
    if parts := sorted(
        name for name, digest in current.items() if saved.get(name, digest) != digest
    ):
        return (
            f"differs from this fit in {', '.join(parts)} (a transformer of your own without a "
            "random_state does that)"
        )
    return None


def _write_whole(path: Path, part: Path, body: bytes) -> None:
    """Whatever happens meanwhile, ``path`` is either complete or absent."""
    try:
        with open(part, "wb") as file:
            file.write(_MAGIC + hashlib.sha256(body).digest())
            file.write(body)
            file.flush()
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):  # An equal fit that just began took it for a leftover.
            os.replace(part, path)
    except BaseException:
        _remove([part])
        raise


def _sync(directory: Path) -> None:
    """Put the folder's names on the disk. Until then a power cut may undo a rename."""
    if os.name == "nt":  # It cannot open a folder.
        return
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # as some network file systems say
            raise
    finally:
        os.close(descriptor)


def _remove(paths: Iterable[Path]) -> None:
    for path in paths:
        with suppress(OSError):
            path.unlink()


def _seed_of(path: Path) -> int:
    return int(path.name.split("-")[1])


def _number_of(path: Path) -> int:
    return int(path.stem.rpartition("-")[2])
