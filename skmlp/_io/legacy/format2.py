"""The estimators of format 2."""

from typing import Any


def migrate(state: dict[str, Any]) -> dict[str, Any]:
    """An estimator's plain state in format 3."""
    if state["predictor"] is None:
        return state
    predictor = {name: value for name, value in state["predictor"].items() if name != "recipe"}
    return {**state, "predictor": predictor}
