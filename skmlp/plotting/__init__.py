"""Pictures of a fitted model and of its training. Drawing them needs matplotlib."""

from skmlp.plotting._curves import LearningRateDisplay, TrainingCurveDisplay
from skmlp.plotting._evolution import EvolutionDisplay
from skmlp.plotting._explanations import plot_explanation, plot_importances
from skmlp.plotting._graph import GraphDisplay
from skmlp.plotting._uncertainty import plot_calibration, plot_distribution
from skmlp.plotting._weights import WeightDistributionDisplay

__all__ = [
    "EvolutionDisplay",
    "GraphDisplay",
    "LearningRateDisplay",
    "TrainingCurveDisplay",
    "WeightDistributionDisplay",
    "plot_calibration",
    "plot_distribution",
    "plot_explanation",
    "plot_importances",
]
