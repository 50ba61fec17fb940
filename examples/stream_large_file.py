"""Train on a CSV file that does not fit in memory, a chunk at a time.

    python examples/stream_large_file.py [--megabytes 4] [--folder DIR]

It writes a file of that size and streams it through ``partial_fit``. Only one chunk is ever in
memory, so the size may be anything that the disk holds.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from skmlp import MLPClassifier

CLASSES = ["early", "on time", "late"]
CHUNK_ROWS = 10_000


def deliveries(n_rows: int, rng: np.random.Generator) -> pd.DataFrame:
    """Made-up parcels, with text and missing values as in a real export."""
    distance, weight = rng.gamma(2.0, 150.0, n_rows), rng.lognormal(0.5, 0.8, n_rows)
    carrier = rng.choice(["air", "rail", "road"], n_rows)
    delay = distance / np.where(carrier == "air", 900, 300) + np.sin(weight)
    delay += rng.normal(0, 0.2, n_rows)
    return pd.DataFrame(
        {
            "distance": distance.round(1),
            "weight": np.where(rng.random(n_rows) < 0.05, np.nan, weight.round(2)),
            "carrier": carrier,
            "outcome": np.take(CLASSES, np.digitize(delay, [1.0, 1.7])),
        }
    )


def write(path: Path, megabytes: float, rng: np.random.Generator) -> None:
    """Append rows until the file has that size."""
    with path.open("w", newline="") as file:
        while file.tell() < megabytes * 1e6:
            deliveries(CHUNK_ROWS, rng).to_csv(file, header=not file.tell(), index=False)


def stream(path: Path) -> MLPClassifier:
    """One pass over the file. Its rows should be in random order, or the last ones dominate."""
    model = MLPClassifier(random_state=0)
    # The first chunk decides each column's kind, so it should be typical of the rest.
    for number, chunk in enumerate(pd.read_csv(path, chunksize=CHUNK_ROWS)):
        X, y = chunk.drop(columns="outcome"), chunk["outcome"]
        # A chunk that has not been trained on yet is a test set that costs no rows.
        if number.bit_count() == 1:
            print(f"after {number * CHUNK_ROWS:>13,} rows: accuracy {model.score(X, y):.3f}")
        model.partial_fit(X, y, classes=CLASSES)
    return model


def main() -> None:
    """Write the file, train on it, and score fresh rows."""
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--megabytes", type=float, default=4, help="the size of the file")
    parser.add_argument("--folder", help="where to write it (default: the temporary folder)")
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        path = Path(folder, "deliveries.csv")
        write(path, arguments.megabytes, rng)
        model = stream(path)
    test = deliveries(CHUNK_ROWS, rng)
    y = test.pop("outcome")
    print(f"accuracy on fresh rows: {model.score(test, y):.3f}")


if __name__ == "__main__":
    main()
