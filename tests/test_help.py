"""What ``help()`` says of the defaults."""

import re

import pytest

from skmlp import EvolvedClassifier, EvolvedRegressor, MLPClassifier, MLPRegressor


@pytest.mark.parametrize("kind", [MLPClassifier, MLPRegressor, EvolvedClassifier, EvolvedRegressor])
def test_each_automatic_default_says_what_it_stands_for(kind):
    entries = dict(re.findall(r'^(\w+) : .*default="auto"\n((?: {4}.*\n)+)', kind.__doc__, re.M))
    assert entries.keys() == {
        name for name, value in kind().get_params().items() if value == "auto"
    }
    assert [name for name, text in entries.items() if '``"auto"``' not in text] == []
