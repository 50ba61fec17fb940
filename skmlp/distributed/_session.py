"""One call of ``fit`` on all ranks: each prepares its own rows, and they agree on the rest."""

import copy
import os
import socket
from collections.abc import Mapping
from typing import Any

import joblib
import numpy as np
import scipy.sparse
from sklearn.base import is_classifier
from sklearn.frozen import FrozenEstimator

from skmlp._base.typing import Matrix, NDArray, Table
from skmlp._engine.settings import Data
from skmlp._estimators import fingerprint, inputs, watchers
from skmlp._estimators.auto import Facts
from skmlp._estimators.base import NetworkEstimator
from skmlp._estimators.judge import Judge
from skmlp._estimators.session import Rows, Session
from skmlp._estimators.validation_rows import group_codes
from skmlp._model.member import Member
from skmlp._training.plan import Job, Plan
from skmlp._training.splits import Fold
from skmlp.callbacks import Checkpoint
from skmlp.callbacks._folder import Folder
from skmlp.distributed import _checks
from skmlp.distributed._arguments import align
from skmlp.distributed._checks import require_same
from skmlp.distributed._group import Group
from skmlp.distributed._judge import SharedJudge
from skmlp.distributed._shards import Layout, Sharded
from skmlp.distributed._transformers import fit_together
from skmlp.preprocessing import TabularPreprocessor


class SharedSession(Session):
    """A `Session` whose own attributes describe this rank's rows, and whose job those of all."""

    arguments: dict[str, Any]

    def __init__(
        self, estimator: NetworkEstimator, arguments: Mapping[str, Any], group: Group
    ) -> None:
        super().__init__(estimator, dict(arguments), incremental=False)
        self.group = self.collective = group
        if group.rank:
            self.callbacks = []

    def prepare(self) -> Job:
        group = self.group
        _checks.require_same_parameters(group, self.estimator)
        _checks.refuse_unsupported(self.params, continuing=self.continuing)
        weights = [member.coefs for member in self.starts or ()]
        start = f"weights {fingerprint.digest(weights)[:12]}" if weights else "none"
        require_same(group, "the model to continue", start)
        self.starts = group.broadcast("the members to continue", self.starts)
        read = super()._read
        #: For the training and the validation set, whether the one row here is only borrowed.
        self.empty = {suffix: align(group, self.arguments, suffix, read) for suffix in ("", "_val")}
        return super().prepare()

    def commit(self, members: list[Member]) -> None:
        # Only rank 0's history has what its callbacks logged.
        super().commit(self.group.broadcast("the result", members))

    # Reading

    def _seed(self) -> int:
        return self.group.broadcast("the seed", super()._seed())

    def _open_store(self) -> Folder | None:
        wanted = any(isinstance(callback, Checkpoint) for callback in self.callbacks)
        if not self.group.broadcast("whether to keep checkpoints", wanted):
            return None
        shards = {"shards": self.group.collect("digests", fingerprint.of_arguments(self.arguments))}
        return watchers.open_store(self.estimator, self.callbacks, shards, self.starts, self.seed)

    def _read(self, X: Table, y: Any, weights: Any, suffix: str) -> Rows:
        table = super()._read(X, y, weights, suffix)
        self.borrowing = self.empty[suffix]
        kind = "numbers" if table.y.dtype.kind in "biuf" else "labels"
        form = f"{kind} of shape {('n', *table.y.shape[1:])}"
        require_same(
            self.group, f"the form of y{suffix}", "sparse " * scipy.sparse.issparse(y) + form
        )
        return table

    def _encode_training(self, table: Rows, X: Table) -> None:
        require_same(self.group, "the dtype, which follows X's", self.params["dtype"].name)
        if is_classifier(self.model) and table.y.ndim == 1 and not self.continuing:
            labels = self.group.gather("the classes", np.unique(table.y))
            self.arguments["classes"] = np.concatenate(labels)
        super()._encode_training(table, X)

    def total(self, values: Any) -> Any:
        return sum(self.group.gather("totals", 0 * values if self.borrowing else values))

    def fit_transform(self, transformer: Any, X: Table, y: Any, weights: NDArray | None) -> Any:
        if isinstance(transformer, FrozenEstimator):
            _checks.require_same_transformation(self.group, transformer, X)
            return transformer.transform(X)
        fit_together(self.group, transformer, None if self.borrowing else X, y, weights)
        if isinstance(transformer, TabularPreprocessor):
            return transformer._transform_training(X, y, weights)
        return transformer._transform_checked(X)

    def _data(self, table: Rows, matrix: Matrix, rows: NDArray, y: NDArray) -> Any:
        self.weight_scale = float(self.group.exchange("a scale", self.weight_scale).max())
        return super()._data(table, matrix, rows, y)

    # From this rank's rows to those of all

    def _layout(self, suffix: str, n_rows: int) -> Layout:
        return Layout(self.group, [range(0 if self.empty[suffix] else n_rows)])

    def _settle(
        self, table: Rows, X: Table, validation: Rows | None
    ) -> tuple[list[Fold], Facts, NDArray]:
        """Choose and split as one process would, with a session that sees all rows."""
        self.whole = whole = copy.copy(self)
        layout = self._layout("", len(self.data.y))
        whole.data, whole.rows = layout.spread(self.data), layout.join_rows(self.rows)
        whole.read_rows = layout.join_rows(self.read_rows)
        if self.validation_data is not None:
            held = self._layout("_val", len(self.validation_data.y))
            whole.validation_data = held.spread(self.validation_data)
            whole.validation_rows = held.join_rows(self.validation_rows)
        places, n_given = None, inputs.n_rows_of(X)
        if self.group.sum("dropped rows", table.places is not None):
            own = np.arange(n_given) if table.places is None else table.places
            before = self.group.exchange("kept rows", 0 if self.empty[""] else len(table.y))
            places = layout.join(np.where(own < 0, -1, own + int(before[: self.group.rank].sum())))
        whole.arguments = self._for_splitting(layout, n_given)
        # A splitter is told how many rows there are, but sees none of their columns.
        no_columns = np.empty((layout.n_rows if places is None else len(places), 0))
        table = table._replace(places=places)
        folds, facts, numeric = Session._settle(whole, table, no_columns, validation)
        if self.params["validation_split"] is not None:  # It may have randomness of its own.
            folds = self.group.broadcast("the folds", folds)
        return folds, facts, numeric

    def _for_splitting(self, layout: Layout, n_given: int) -> dict[str, Any]:
        """The groups of all ranks, and their y if a splitter may want it."""
        y, groups = self.arguments["y"], self.arguments["groups"]
        wanted = not isinstance(self.params["validation_split"], str | None)
        joined = {"y": layout.join(np.asarray(y)) if wanted and not hasattr(y, "nnz") else None}
        if groups is not None:
            group_codes(groups, n_given)
            groups = np.asarray(groups)
            require_same(self.group, "whether groups are numbers", groups.dtype.kind in "biuf")
            joined["groups"] = layout.join(groups)
        return joined

    def _task_data(self, plan: Plan) -> tuple[Data, NDArray, Data | None, Data | None]:
        whole, own = self.whole, super()._task_data(plan)[-1]
        return (
            whole.data,
            whole.rows,
            whole.validation_data,
            own and self._refit_layout().spread(own),
        )

    def _judge(self, table: Rows, X: Table, validation: Rows | None) -> Judge:
        judge = super()._judge(table, X, validation)
        scored = (self.whole.validation_data or self.whole.data).X.layout
        y: Any = None if judge.y is None else Sharded(scored, judge.y)
        return SharedJudge(judge.model, judge.scoring, y=y)

    def _refit_layout(self) -> Layout:
        cut = len(self.rows)
        spans = {"": range(cut), "_val": range(cut, cut + len(self.validation_rows))}
        return Layout(self.group, [range(0) if self.empty[s] else spans[s] for s in spans])

    def _n_threads(self) -> int:
        """By default, ranks that run on the same processors divide them."""
        cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
        place = socket.gethostname(), cores
        share = joblib.cpu_count() // self.group.gather("the processors", place).count(place)
        chosen = self.params["n_threads"] not in (None, -1)
        return super()._n_threads() if chosen else max(1, min(super()._n_threads(), share))
