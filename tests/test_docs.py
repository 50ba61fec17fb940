"""Every snippet, docstring example, example script and notebook runs."""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import surface

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
#: What only the extras bring. Where one is not installed, whatever needs it is skipped.
OPTIONAL = "dask|distributed|matplotlib|mpi4py|onnx|onnxruntime|optuna|shap|skl2onnx|skops|torch"

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]


def skip_without_extras(code):
    needed = set(re.findall(rf"(?:import|from) ({OPTIONAL})\b", code))
    uses = {"to_onnx": "onnx", "fit_mpi": "mpi4py", '"torch"': "torch", "plotting": "matplotlib"}
    for package in needed | {package for word, package in uses.items() if word in code}:
        pytest.importorskip(package)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")


def snippets(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), flags=re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [p for p in PAGES if snippets(p)], ids=lambda page: page.name)
def test_page(page, monkeypatch):
    # A real module, so that classes defined on the page can be pickled.
    module = type(sys)("documentation_page")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    for number, code in enumerate(snippets(page), start=1):
        skip_without_extras(code)
        exec(compile(code, f"{page.name}, snippet {number}", "exec"), vars(module))


EXAMPLES = {name: o.__doc__ for name, o in surface.public_objects().items() if ">>>" in o.__doc__}


@pytest.mark.parametrize("docstring", EXAMPLES.values(), ids=EXAMPLES)
def test_docstring_example(docstring):
    skip_without_extras(docstring)
    test = doctest.DocTestParser().get_doctest(docstring, {}, "docstring", None, None)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert runner.run(test).failed == 0


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.name)
def test_example(script, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")  # Its threads crawl beside other test workers.
    skip_without_extras(script.read_text())
    result = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout


def test_notebook(monkeypatch):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    monkeypatch.delenv("MPLBACKEND")
    monkeypatch.setenv(
        "PATH", os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    )
    notebook = nbformat.read(ROOT / "examples" / "tour.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=ROOT / "examples", timeout=300)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) >= 3
