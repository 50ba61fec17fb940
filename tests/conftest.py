import hypothesis
import numpy as np
import pytest

import skmlp
from skmlp._engine import native

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")


def pytest_sessionstart(session):
    # Without this, a source folder that hides the built package would pass on NumPy alone.
    if not native.AVAILABLE:
        pytest.exit(f"The compiled core is missing from {skmlp.__file__}. Run `make test`.", 1)


@pytest.fixture(autouse=True)
def seeded():
    """A fit without a random_state draws its seed here, so that no test passes by luck of a run."""
    np.random.seed(0)


@pytest.fixture(params=["native", "numpy"])
def engine(request):
    return request.param
