import io
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from skmlp import MLPClassifier
from skmlp.plotting import (
    LearningRateDisplay,
    TrainingCurveDisplay,
    WeightDistributionDisplay,
    plot_explanation,
    plot_importances,
)

plt = pytest.importorskip("matplotlib.pyplot")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]

DISPLAYS = [TrainingCurveDisplay, LearningRateDisplay, WeightDistributionDisplay]
X, y = load_iris(return_X_y=True)
nan = np.nan
COLUMNS = ["member", "attempt", "epoch", "refit", "loss", "validation_score", "best"]
ROWS = [
    (0, 0, 0, False, nan, -9.0, False),
    (0, 0, 1, False, 5.0, nan, False),
    (0, 0, 2, False, 4.0, -6.0, False),
    (0, 1, 1, False, 3.0, -4.0, True),
    (0, 1, 2, False, 2.0, -5.0, False),
    (0, 1, 1, True, 2.5, nan, False),
    (1, 0, 1, False, 7.0, -8.0, False),
    (1, 0, 2, False, 6.0, -7.0, True),
]
HISTORY = dict(zip(COLUMNS, map(list, zip(*ROWS, strict=True)), strict=True))


@pytest.fixture(autouse=True)
def headless():
    plt.switch_backend("agg")
    yield
    plt.close("all")


def fit(**parameters):
    defaults = {"max_iter": 6, "n_members": 1, "random_state": 0}
    return MLPClassifier((5, 4), **defaults | parameters).fit(X, y)


@pytest.fixture(scope="module")
def ensemble():
    return fit(n_members=2, n_init=2, early_stopping=True, refit=False)


def points(lines):
    return [line.get_xydata().tolist() for line in lines]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_each_run_is_a_line_and_a_validation_loss_shares_the_axes():
    display = TrainingCurveDisplay(HISTORY).plot().plot()
    assert len(display.axes_) == 1
    assert points(display.lines_["loss"]) == [
        [[1, 5], [2, 4]],
        [[1, 3], [2, 2]],
        [[1, 2.5]],
        [[1, 7], [2, 6]],
    ]
    assert points(display.lines_["validation_score"]) == [
        [[0, 9], [2, 6]],
        [[1, 4], [2, 5]],
        [[1, 8], [2, 7]],
    ]
    assert points(display.best_markers_) == [[[1, 4]], [[2, 7]]]
    styles = [(c.get_color(), c.get_linestyle(), c.get_alpha() < 1) for c in display.lines_["loss"]]
    assert styles == [
        ("C0", "--", True),
        ("C0", "--", False),
        ("C0", ":", False),
        ("C1", "--", False),
    ]
    assert legend(display.ax_)[-2:] == ["member 0", "member 1"]


def test_another_score_keeps_its_sign_on_axes_of_its_own():
    display = TrainingCurveDisplay(HISTORY, score_name="r2").plot(members=0)
    assert [ax.get_ylabel() for ax in display.axes_] == ["Training loss", "Validation r2"]
    assert display.axes_[0].get_xlim() == display.axes_[1].get_xlim()
    assert points(display.best_markers_) == [[[1, -4]]]
    assert display.best_markers_[0].axes is display.axes_[1]
    assert legend(display.ax_)[-2:] == ["attempt 0", "attempt 1"]


def test_without_validation_the_star_is_on_the_training_loss():
    display = TrainingCurveDisplay(HISTORY | {"validation_score": [nan] * 8}).plot()
    assert list(display.lines_) == ["loss"]
    assert points(display.best_markers_) == [[[1, 3]], [[2, 6]]]


@pytest.mark.parametrize(("last", "scale"), [(1.0, "linear"), (1e-3, "log"), (-1.0, "linear")])
def test_only_a_positive_loss_that_falls_far_gets_a_log_axis(last, scale):
    history = HISTORY | {"loss": [*HISTORY["loss"][:-1], last]}
    assert TrainingCurveDisplay(history).plot().ax_.get_yscale() == scale


def test_a_further_column_gets_a_panel_and_its_name_stays_text():
    name = r"cost in $\nosuchsymbol$"
    display = TrainingCurveDisplay(HISTORY | {name: range(8)}).plot(columns=name, members=[1])
    display.figure_.savefig(io.BytesIO())
    assert display.axes_[1].get_ylabel() == name
    assert points(display.lines_[name]) == [[[1, 6], [2, 7]]]


def test_given_axes_are_used_or_divided():
    display = TrainingCurveDisplay(HISTORY, score_name="r2")
    figure, axes = plt.subplots(1, 3)
    assert list(display.plot(axes[:2]).axes_) == list(axes[:2])
    display.plot(axes[2], line_kw={"lw": 4})
    assert len(figure.axes) == 5
    assert display.figure_ is figure
    assert display.lines_["loss"][0].get_linewidth() == 4
    with pytest.raises(ValueError, match="ax must be one Axes or 2"):
        display.plot(axes)


def test_the_stars_of_a_real_fit_are_at_its_least_validation_losses(ensemble):
    display = TrainingCurveDisplay.from_estimator(ensemble)
    history = {name: np.asarray(column) for name, column in ensemble.history_.items()}
    least = [-np.nanmax(history["validation_score"][history["member"] == m]) for m in (0, 1)]
    assert_allclose([star.get_ydata()[0] for star in display.best_markers_], least)
    assert display.best_markers_[0].get_xdata()[0] == ensemble.best_iter_
    assert len(display.lines_["loss"]) == 4


@pytest.mark.parametrize(("scoring", "label"), [("f1_macro", "f1_macro"), (None, "accuracy")])
def test_the_score_is_named(scoring, label):
    model = fit(preset="classic", early_stopping=True, scoring=scoring)
    display = TrainingCurveDisplay.from_estimator(model)
    assert display.axes_[1].get_ylabel() == f"Validation {label}"
    assert_allclose(display.lines_["validation_score"][0].get_ydata(), model.validation_scores_)


def test_the_rate_of_a_real_fit():
    model = fit(preset="classic", learning_rate_init=0.02)
    (line,) = LearningRateDisplay.from_estimator(model).lines_
    assert_allclose(line.get_xydata(), [[epoch, 0.02] for epoch in range(1, 7)])


def test_histograms_count_the_weights_of_all_members(ensemble):
    display = WeightDistributionDisplay.from_estimator(ensemble)
    counts = [[patch.get_data().values.sum() for patch in row] for row in display.histograms_]
    assert counts == [[2 * ensemble.coefs_[0].size, 2 * 20, 2 * 12], [2 * 5, 2 * 4, 2 * 3]]
    assert WeightDistributionDisplay.from_estimator(ensemble, biases=False).axes_.shape == (1, 3)


def test_histograms_by_hand():
    display = WeightDistributionDisplay([[[-3, 0], [0.5, 2]], [[0], [0]]]).plot(bins=3)
    hidden, output = (patch.get_data() for patch in display.histograms_[0])
    assert_array_equal(hidden.edges, [-3, -1, 1, 3])
    assert_array_equal([hidden.values, output.values], [[1, 2, 1], [0, 2, 0]])


def test_the_model_is_found_inside_a_search_and_a_pipeline():
    pipeline = make_pipeline(MLPClassifier((3,), preset="classic", max_iter=3))
    search = GridSearchCV(pipeline, {}, cv=2).fit(X, y)
    (line,) = TrainingCurveDisplay.from_estimator(search).lines_["loss"]
    assert_allclose(line.get_ydata(), search.best_estimator_[-1].loss_curve_)


@pytest.mark.parametrize("display", DISPLAYS)
def test_a_model_with_nothing_to_draw_is_refused(display):
    with pytest.raises(NotFittedError):
        display.from_estimator(MLPClassifier())
    with pytest.raises(TypeError, match="Ridge lacks"):
        display.from_estimator(Ridge().fit(X, y))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: TrainingCurveDisplay(HISTORY).plot(members=2), r"members must be among \[0, 1\]"),
        (lambda: TrainingCurveDisplay(HISTORY).plot(columns="f1"), "columns must be among"),
        (lambda: TrainingCurveDisplay.from_estimator(fit(max_iter=0)), "history is empty"),
        (lambda: LearningRateDisplay.from_estimator(fit(solver="lbfgs")), "no learning rate"),
    ],
)
def test_bad_requests_are_named_before_a_figure_opens(call, message):
    with pytest.raises(ValueError, match=message):
        call()
    assert not plt.get_fignums()


def test_matplotlib_is_needed_only_to_draw():
    script = (
        "import sys; sys.modules['matplotlib'] = None; import skmlp.plotting as p;"
        "print('imported'); p.WeightDistributionDisplay([[1]]).plot()"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.stdout == "imported\n"
    assert "pip install matplotlib" in run.stderr.splitlines()[-1]


def test_a_waterfall_leads_from_the_base_to_the_answer():
    pd = pytest.importorskip("pandas")
    table = pd.DataFrame(X, columns=["$a^$", "b", "$\\bad{$", "d"])
    model = MLPClassifier(n_members=1, max_iter=5, random_state=0).fit(table, y + 10)
    reasons, answers = model.explain(table[:2]), model.decision_function(table[:2])[1]
    for output, place in (None, answers.argmax()), (12, 2):
        ax = plot_explanation(reasons, 1, output=output, max_features=2)
        top, *_, bottom = ax.containers[0]
        assert bottom.get_x() == pytest.approx(reasons.base_values[1, place])
        assert top.get_x() + top.get_width() == pytest.approx(answers[place])
        first = np.abs(reasons.values[1, :, place]).argmax()
        labels = [label.get_text() for label in ax.get_yticklabels()]
        assert labels[0] == f"{table.columns[first]} = {X[1, first]:g}"
        assert labels[-1] == "2 other columns"
        ax.figure.canvas.draw()  # As formulas, the names would raise.
    with pytest.raises(ValueError, match="output must be one of"):
        plot_explanation(reasons, output=0)
    ax = plot_importances(make_pipeline(model))
    widths = [bar.get_width() for bar in ax.containers[0]]
    assert_allclose(widths, np.sort(model.feature_importances_)[::-1])
    ax.figure.canvas.draw()
