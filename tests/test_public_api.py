import inspect
import pkgutil
import subprocess
import sys

import pytest
import surface

import skmlp

pytestmark = pytest.mark.slow


def test_the_surface_is_the_pinned_one():
    """Released names, arguments and defaults never change. Additions are pinned on purpose."""
    assert list(surface.lines()) == surface.PINNED.read_text().splitlines()


def test_every_other_module_is_private_by_its_path():
    found = [module.name for module in pkgutil.walk_packages(skmlp.__path__, "skmlp.")]
    assert {name for name in found if "._" not in name} == set(surface.MODULES[1:])


@pytest.mark.parametrize(("name", "value"), surface.public_objects().items(), ids=lambda _: "")
def test_a_public_name_is_documented_and_pickles_by_its_public_path(name, value):
    assert f"{value.__module__}.{value.__name__}" == name
    members = surface.own_members(value) if inspect.isclass(value) else {}
    for member in (value, *members.values()):
        if callable(member) or isinstance(member, property):
            assert inspect.getdoc(member), member


def test_importing_and_fitting_need_only_the_four_dependencies():
    code = f"""
import sys
class Absent:
    def find_spec(name, *_):
        if name in "pandas polars pyarrow torch matplotlib onnx skl2onnx mpi4py IPython".split():
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent)
import {", ".join(surface.MODULES)}
print(skmlp.MLPClassifier().fit([[1.0, "a"], [None, "b"]] * 20, [0, 1] * 20).predict([[1, "a"]]))
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout == "[0]\n", result.stderr
