"""The estimators of format 2."""

from typing import Any

from skmlp._io.legacy import intervals


def migrate(state: dict[str, Any]) -> dict[str, Any]:
    """An estimator's plain state in format 3."""
    if state["predictor"] is None:
        return state
    predictor = {name: value for name, value in state["predictor"].items() if name != "recipe"}
    target = predictor["candidates"][0]["target"]
    predictor["intervals"] = intervals.migrate(predictor["intervals"], target)
    return {**state, "predictor": predictor}
