import threading

import pytest

from skmlp._base.pool import ThreadPool


def test_calls_run_side_by_side_and_closing_waits_for_all():
    before, pair = threading.active_count(), threading.Barrier(2, timeout=60)
    with ThreadPool(2, "test") as pool:
        futures = [pool.submit(lambda n: (pair.wait(), n)[1], n) for n in range(6)]
        assert threading.active_count() == before + 2
    assert [future.result(timeout=0) for future in futures] == list(range(6))
    assert threading.active_count() == before


def test_an_interrupt_reaches_the_caller_and_spares_the_thread():
    def interrupt():
        raise KeyboardInterrupt

    with ThreadPool(1, "test") as pool:
        first, second = pool.submit(interrupt), pool.submit(abs, -1)
    with pytest.raises(KeyboardInterrupt):
        first.result()
    assert second.result() == 1


def test_a_thread_whose_start_was_interrupted_is_waited_for(monkeypatch):
    start, release = threading.Thread.start, threading.Event()

    def interrupted(thread):
        start(thread)
        raise KeyboardInterrupt

    before = threading.active_count()
    monkeypatch.setattr(threading.Thread, "start", interrupted)
    with pytest.raises(KeyboardInterrupt), ThreadPool(1, "test") as pool:
        pool.submit(release.wait, 0.05)
    assert threading.active_count() == before
