"""Train on a raw table, distill the model, export it to ONNX, and serve it without skmlp.

    python examples/export_to_onnx.py

It needs onnx and onnxruntime. `serve` is all that the serving side has to write.
"""

import tempfile
from datetime import datetime
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd

from skmlp import MLPRegressor, to_onnx


def rides(n_rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Made-up taxi rides, and how many minutes each took."""
    rng = np.random.default_rng(0)
    started = pd.Timestamp("2025-03-01", tz="UTC") + pd.to_timedelta(rng.random(n_rows) * 28, "D")
    distance, area = rng.gamma(3.0, 2.0, n_rows), rng.choice(["centre", "suburb", None], n_rows)
    rush = 1 + 0.5 * np.exp(-((started.hour.to_numpy() - 17) ** 2) / 8)
    minutes = distance * np.where(area == "centre", 4, 2) * rush * rng.lognormal(0, 0.15, n_rows)
    return pd.DataFrame({"distance": distance, "area": area, "started": started}), minutes


def serve(session: onnxruntime.InferenceSession, request: dict) -> np.ndarray:
    """The quantiles for one request, in which any field may be absent."""
    started = request.get("started")
    inputs = {
        "distance": np.array([[request.get("distance", np.nan)]], np.float64),
        "area": np.array([[request.get("area", "")]], object),
        "started": np.array([[datetime.fromisoformat(started).timestamp() if started else np.nan]]),
    }
    return session.run(["quantiles"], inputs)[0][0]


def main() -> None:
    X, minutes = rides(2000)
    model = MLPRegressor(n_members=4, random_state=0).fit(X, minutes).distill(X)
    levels = [0.1, 0.5, 0.9]

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "rides.onnx"
        onnx.save(to_onnx(model, quantiles=levels), path)
        session = onnxruntime.InferenceSession(path)

    request = {"distance": 5.0, "area": "centre", "started": "2025-03-20T18:00:00+01:00"}
    row = pd.DataFrame([request]).assign(started=pd.Timestamp(request["started"]))
    print("Minutes at 10%, 50% and 90%")
    print("  skmlp:       ", model.predict_distribution(row).ppf(levels).round(3))
    print("  onnxruntime: ", serve(session, request).round(3))
    print(
        "  without area:", serve(session, {"distance": 5.0, "started": request["started"]}).round(3)
    )


if __name__ == "__main__":
    main()
