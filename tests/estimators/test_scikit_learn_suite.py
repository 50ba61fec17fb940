"""Runs scikit-learn's own MLP tests, where they are installed, against the classic preset."""

import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import sklearn
from sklearn.utils.fixes import parse_version

pytestmark = pytest.mark.slow

EXCLUDED = {
    "test_fit": "sets private state",
    "test_gradient": "calls private methods",
    "test_learning_rate_warmstart": "reads the private optimizer",
    "test_adaptive_learning_rate": "reads the private optimizer",
    "test_n_iter_no_change": "reads a private counter",
    "test_n_iter_no_change_inf": "reads a private counter",
    "test_warm_start": "a warm start here accepts a subset of the classes",
    "test_early_stopping_stratified": "a class with one row stays in the training part here",
}

RUNNER = """
import sys
import pytest
import sklearn.neural_network
from skmlp import classic
sklearn.neural_network.MLPClassifier = classic.MLPClassifier
sklearn.neural_network.MLPRegressor = classic.MLPRegressor
sys.exit(pytest.main(sys.argv[1:]))
"""


@pytest.mark.skipif(
    parse_version(sklearn.__version__) < parse_version("1.9"),
    reason="The list of exclusions is that of scikit-learn 1.9.",
)
def test_scikit_learns_own_tests_pass(tmp_path):
    module = "sklearn.neural_network.tests.test_mlp"
    names = re.findall(r"^def (test_\w+)", _source(module), flags=re.MULTILINE)
    chosen = [f"{module}::{name}" for name in names if name not in EXCLUDED]
    command = [sys.executable, "-c", RUNNER, "-q", "-p", "no:cacheprovider", "--pyargs", *chosen]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-6000:]
    assert int(re.search(r"(\d+) passed", result.stdout)[1]) >= len(chosen) > 25


def _source(module):

    return Path(find_spec(module).origin).read_text()
