"""The example that streams a file through partial_fit."""

import runpy
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[2] / "examples" / "stream_large_file.py"


@pytest.mark.skipif(not EXAMPLE.exists(), reason="the examples are not installed")
def test_it_learns_in_memory_that_does_not_grow_with_the_file(tmp_path):
    example, rng, peaks = runpy.run_path(str(EXAMPLE)), np.random.default_rng(0), []
    for megabytes in (0.4, 1.6):
        example["write"](tmp_path / "rows.csv", megabytes, rng)
        tracemalloc.start()
        try:
            model = example["stream"](tmp_path / "rows.csv")
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]
    test = example["deliveries"](1000, rng)
    y = test.pop("outcome")
    assert model.score(test, y) > 0.75
