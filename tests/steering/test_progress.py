import contextlib
import io
import itertools
import re
from concurrent.futures import ThreadPoolExecutor

import joblib
import pytest

from skmlp._fit import watchers
from skmlp.callbacks import _progress
from steering.cases import RICH, Crash, X, crash_after, essence, regressor, y

pytestmark = pytest.mark.filterwarnings("ignore:Maximum iterations")
AUTO = {"verbose": "auto", "preset": "tabular", "n_members": 1}


class Terminal(io.StringIO):
    encoding = "ascii"

    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"
    encoding = "UTF-8"


@pytest.fixture
def eager(monkeypatch):
    monkeypatch.setattr(_progress, "_INTERVALS", dict.fromkeys(_progress._INTERVALS, 0.0))


def shown(stream, **params):
    with contextlib.redirect_stdout(stream), contextlib.suppress(Crash):
        regressor(**{"verbose": True, "n_threads": 1} | params).fit(X, y)
    return stream.getvalue()


def test_silent_by_default_and_verbose_changes_no_bit(capsys):
    quiet = regressor(**RICH).fit(X, y)
    assert capsys.readouterr() == ("", "")
    assert essence(regressor(**RICH, verbose=True).fit(X, y)) == essence(quiet)


def test_a_log_gets_plain_lines():
    loss = regressor().fit(X, y).loss_
    last = shown(io.StringIO()).splitlines(keepends=True)[-1]
    assert re.fullmatch(
        rf"Iteration 6, loss = {loss:.8f}, 100%, max_iter after \S+, \S+ GFLOP/s\n", last
    )
    text = shown(io.StringIO(), verbose=10, early_stopping=True)
    assert re.findall(r"^Iteration (\d), .*validation score", text, re.MULTILINE) == [*"123456"]
    assert "\r" not in text


@pytest.mark.parametrize("columns", [20, 80, 140])
def test_a_terminal_gets_one_line_that_fits(eager, monkeypatch, columns):
    monkeypatch.setenv("COLUMNS", str(columns))
    text = shown(Terminal(), **RICH)
    assert text.isascii() and text.index("\n") == len(text) - 1
    frames = text[1:-1].split("\r")
    widths = [len(frame) for frame in frames]
    assert max(widths) < columns
    assert all(len(b) >= len(a.rstrip()) for a, b in itertools.pairwise(frames))
    shares = [int(frame.partition("%")[0]) for frame in frames]
    assert shares == sorted(shares) and (shares[0], shares[-1]) == (0, 100)
    if columns >= 80:
        assert all("GFLOP/s" in frame for frame in frames)
        assert re.search(r"m(ember )?2/2 +a(ttempt )?2/2.*loss \S+ +val \S+ .*left", text)


def test_a_notebook_gets_a_bar_without_escape_codes(eager):
    text = shown(Notebook())
    assert text.count("\n") == 1 and "\r" in text and "█" in text and "\x1b" not in text


@pytest.mark.parametrize("stream", [Terminal, Notebook])
def test_auto_shows_a_bar_once_a_fit_is_long_and_erases_it(stream, eager, monkeypatch):
    monkeypatch.setattr(watchers, "_DELAY", 1e9)
    assert shown(stream(), **AUTO) == ""
    monkeypatch.setattr(watchers, "_DELAY", 0)
    *frames, blank, rest = shown(stream(), **AUTO).split("\r")
    assert "left" in frames[2] and "100%" not in frames[-1] and "\n" not in "".join(frames)
    assert blank == " " * len(frames[-1].rstrip()) and rest == ""


def test_auto_leaves_logs_the_classic_preset_and_a_searchs_threads_alone(eager, monkeypatch):
    monkeypatch.setattr(watchers, "_DELAY", 0)
    assert shown(io.StringIO(), **AUTO) == ""
    assert shown(Terminal(), **AUTO | {"preset": "classic"}) == ""
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(shown, Terminal(), **AUTO).result() == ""


def test_an_error_ends_the_line(eager):
    text = shown(Terminal(), callbacks=[crash_after(2)])
    assert text.endswith("\n") and "100%" not in text


def test_workers_report_to_one_bar(eager):
    with joblib.parallel_config("threading"):
        text = shown(Notebook(), **RICH, n_jobs=2)
    assert text.count("\n") == 1
    assert re.search(r"100% .*loss \d.*done after", text.rpartition("\r")[2])
