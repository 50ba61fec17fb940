"""The members of one job may differ in their plans and in their rows."""

import gc
import re
import weakref
from dataclasses import replace

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skmlp import Trainer
from skmlp._training.executors import train
from skmlp.callbacks._progress import ProgressBar
from steering.cases import RICH, On, X, regressor, y

pytestmark = pytest.mark.filterwarnings("ignore:Maximum iterations", "ignore:.*no effect with")

#: The settings of each member, and how many of the columns it sees.
KINDS = [
    (RICH | {"n_members": 1}, 5),
    ({"hidden_layer_sizes": (3, 2), "solver": "lbfgs"}, 2),
    ({"early_stopping": True, "n_init": 3, "max_iter": 2}, 4),
]


def job_of(params, n_columns=5):
    return Trainer(regressor(**params), X[:, :n_columns], y)._stepper.job


def mixed_job(**settings):
    jobs = [job_of(*kind) for kind in KINDS]
    tasks = [replace(job.tasks[0], slot=slot) for slot, job in enumerate(jobs)]
    fit = replace(jobs[0].fit, n_members=3, n_attempts=3)
    return replace(jobs[0], tasks=tasks, fit=fit, **settings)


@pytest.mark.parametrize("settings", [{"n_threads": 1}, {"n_threads": 2}, {"n_jobs": 2}])
def test_each_member_is_what_its_own_fit_gives(settings):
    job = mixed_job(**settings)
    with joblib.parallel_config("threading"):
        members = train(job)
    assert [*members] == job.tasks
    for member, (params, n_columns) in zip(members.values(), KINDS, strict=True):
        alone = regressor(**params).fit(X[:, :n_columns], y)
        for ours, theirs in zip(member.coefs, alone.coefs_, strict=True):
            assert_array_equal(ours, theirs)
        assert (member.held_out is None) == (alone.validation_scores_ is None)
        assert member.seconds > 0


def test_held_out_outputs_are_those_of_the_kept_weights_before_the_refit():
    params = RICH | {"n_members": 1}
    job = job_of(params)
    task = replace(job.tasks[0], wants_held_out=True)
    member = train(replace(job, tasks=[task]))[task]
    validated = regressor(**params | {"refit": False}).fit(X, y)
    assert not np.array_equal(member.coefs[0], validated.coefs_[0])
    assert_allclose(member.held_out[:, 0], validated.predict(X[task.load().validation_rows]))


def test_a_member_s_matrix_is_let_go_before_the_next_is_built():
    job, built = job_of(RICH), []

    def load():
        assert all(matrix() is None for matrix in built)
        loaded = job.tasks[0].load()
        matrix = loaded.data.X.copy()
        built.append(weakref.ref(matrix))
        return loaded._replace(data=loaded.data._replace(X=matrix))

    gc.disable()  # A reference cycle would hold it for an unknown time.
    try:
        train(replace(job, tasks=[replace(task, load=load) for task in job.tasks], n_threads=1))
    finally:
        gc.enable()
    assert len(built) == 2


def test_a_later_job_keeps_to_its_own_slots():
    class Store(dict):
        load = dict.get

        def save(self, key, state):
            self[key] = state
            return True

    job, store, ended = mixed_job(), Store(), []
    callbacks = [On(member_end=lambda _, member: ended.append(member))]
    train(replace(job, tasks=job.tasks[2:], store=store, callbacks=callbacks))
    assert (sorted(store), ended) == (["m2-a0", "m2-a1", "m2-a2"], [2])


def test_the_progress_bar_gives_unequal_members_equal_shares(capsys):
    job = mixed_job(callbacks=[ProgressBar(every_epoch=True)], n_threads=1)
    job.emit("on_fit_begin")
    train(job)
    lines = capsys.readouterr().out.splitlines()
    shares = [int(re.search(r"(\d+)%", line)[1]) for line in lines]
    assert shares == sorted(shares)
    assert [shares[i] for i in (5, -1)] == [11, 99]  # A third of one member; 100 is the end.
    assert "member 3/3, attempt 3/3" in lines[-1]
    assert not any("attempt" in line for line in lines if "member 2/3" in line)
