import pytest

from skmlp._engine import native


def pytest_runtest_setup(item):
    if not native.AVAILABLE:
        pytest.skip("this installation has no compiled module")


@pytest.fixture(params=native.instruction_sets())
def instruction_set(request):
    with native.using_instruction_set(request.param):
        yield request.param
