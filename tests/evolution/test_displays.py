"""The pictures of a graph and of its search."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

from skmlp import EvolvedRegressor, MLPRegressor
from skmlp.plotting import EvolutionDisplay, GraphDisplay, TrainingCurveDisplay

matplotlib = pytest.importorskip("matplotlib")
matplotlib.use("Agg")

X = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 3)), columns=["a", "$\\bad{$", "c"])
Y = X.iloc[:, 0] * X.iloc[:, 1]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pytest.importorskip("matplotlib.pyplot").close("all")


def fitted(**params):
    return EvolvedRegressor(random_state=0, **params).fit(X, Y)


def test_graph_is_drawn_edge_by_edge_and_names_stay_text():
    model = fitted()
    display, graph = GraphDisplay.from_estimator(make_pipeline(model)), model.graph_
    display.figure_.canvas.draw()
    curves, places = np.array(display.edges_.get_segments()), display.positions_
    assert_allclose(curves[:, 0], places[graph["sources"]])
    assert_allclose(curves[:, -1], places[graph["targets"]])
    assert (curves[:, 0, 0] < curves[:, -1, 0]).all()
    red, _, blue, _ = display.edges_.get_colors().T
    assert_array_equal(blue > red, graph["weights"] >= 0)
    assert [label.get_text() for label in display.labels_] == [*X.columns[model.support_], "y"]
    drawn = display.nodes_.get_offsets()
    assert len(np.unique(drawn, axis=0)) == len(drawn)


def test_graph_without_edges():
    display = GraphDisplay.from_estimator(fitted(max_weights=1))
    display.figure_.canvas.draw()
    assert display.ax_.get_title() == "0 of 3 inputs, 0 hidden nodes, 0 edges"


@pytest.mark.parametrize("early_stopping", [True, False])
def test_progress_shows_the_history(early_stopping):
    model = fitted(early_stopping=early_stopping)
    lines, history = EvolutionDisplay.from_estimator(model).lines_, model.history_
    assert_array_equal(lines["weights"].get_ydata(), history["n_weights"])
    assert_array_equal(lines["winner, training rows"].get_ydata(), history["loss"])
    assert ("winner, held-out rows" in lines) == early_stopping
    assert TrainingCurveDisplay.from_estimator(model).ax_.lines


def test_nothing_to_draw():
    with pytest.raises(ValueError, match="no generation"):
        EvolutionDisplay.from_estimator(fitted(max_iter=0))
    with pytest.raises(TypeError, match="graph_"):
        GraphDisplay.from_estimator(MLPRegressor(max_iter=0).fit(X, Y))
