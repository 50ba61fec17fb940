"""What every step of one fit may read."""

from dataclasses import dataclass

from skmlp._data.shards import Sharded
from skmlp._fit.call import Call
from skmlp._fit.inputs import FitInputs
from skmlp._fit.origin import Decisions, Origin
from skmlp._params.defaults import Defaults


@dataclass(frozen=True, eq=False)
class FitContext:
    """The call, its checked arguments, and where it starts from."""

    call: Call
    inputs: FitInputs
    origin: Origin

    @property
    def seed(self) -> int:
        return self.origin.seed

    @property
    def has_all_rows(self) -> bool:
        """A stream has one batch at a time, and under MPI no process has all rows."""
        return not (self.call.incremental or isinstance(self.inputs.training.X, Sharded))

    @property
    def defaults(self) -> Defaults:
        return self.origin.format.defaults

    @property
    def decisions(self) -> Decisions:
        return self.origin.decisions
