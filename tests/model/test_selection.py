import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit, softmax
from sklearn.linear_model import LogisticRegression

from skmlp._model.calibration import fit_calibration
from skmlp._model.selection import choose_weights


def problem(link, noises, n_rows=2000, seed=0):
    """Targets, and for each noise a candidate that knows their distribution up to it."""
    rng = np.random.default_rng(seed)
    raw = rng.normal(size=(n_rows, 3))
    squash = {"softmax": lambda z: softmax(z, axis=1), "logistic": expit, "exp": np.exp}
    mean = squash.get(link, lambda z: z)
    y = {
        "softmax": lambda: (raw + rng.gumbel(size=raw.shape)).argmax(axis=1)[:, None],
        "logistic": lambda: rng.random(raw.shape) < expit(raw),
        "identity": lambda: raw + rng.normal(size=raw.shape),
        "exp": lambda: rng.poisson(np.exp(raw)),
    }[link]()
    return [mean(raw + rng.normal(0, noise, raw.shape)) for noise in noises], y.astype(float)


LINKS = ["softmax", "logistic", "identity", "exp"]


@pytest.mark.parametrize("link", LINKS)
def test_a_useless_candidate_gets_exactly_nothing(link):
    good, y = problem(link, [0.15, 0.15])
    weights = choose_weights([good[0][::-1], *good], y, link)
    assert weights[0] == 0
    assert_allclose(weights[1:], 0.5, atol=0.2)


def test_independent_errors_are_weighted_by_their_precision():
    predictions, y = problem("identity", [1, 2**0.5, 2], n_rows=5000)
    assert_allclose(choose_weights(predictions, y, "identity"), [4 / 7, 2 / 7, 1 / 7], atol=0.05)


def test_few_rows_do_not_crown_one_of_equal_candidates():
    largest = []
    for seed in range(8):
        predictions, y = problem("softmax", [0.1] * 6, n_rows=200, seed=seed)
        largest.append(choose_weights(predictions, y, "softmax").max())
    assert np.mean(largest) < 0.65


def test_a_limit_keeps_candidates_that_differ():
    (first, second), y = problem("identity", [1, 1.2])
    near_copies = [first + np.random.default_rng(k).normal(0, 0.01, y.shape) for k in range(3)]
    weights = choose_weights([*near_copies, second], y, "identity", sizes=np.full(4, 0.4))
    assert np.count_nonzero(weights) == 2
    assert weights[3] > 0.3


def test_ties_go_to_the_first():
    (only,), y = problem("softmax", [0.3], n_rows=50)
    assert_array_equal(choose_weights([only, only], y, "softmax"), [1, 0])


def test_row_weights_decide_whose_rows_count():
    y = np.repeat([[0.0], [1.0]], 50, axis=0)
    predictions = [np.zeros_like(y), np.ones_like(y)]
    weights = choose_weights(predictions, y, "identity", 1 + 2 * y[:, 0])
    assert_allclose(weights, [0.25, 0.75], atol=0.04)
    assert_array_equal(choose_weights(predictions, y, "identity", y[:, 0]), [0, 1])


def test_the_loss_that_is_passed_decides():
    y = np.random.default_rng(0).lognormal(0, 1.5, (5000, 1))
    predictions = [np.full_like(y, y.mean()), np.full_like(y, np.median(y))]
    assert choose_weights(predictions, y, "identity")[0] > 0.85
    assert choose_weights(predictions, y, "identity", loss=lambda y, p: np.abs(y - p))[1] > 0.85


def test_each_target_counts_in_its_own_units():
    predictions, y = problem("identity", [[0.2, 1, 1], [1, 0.2, 0.2]], n_rows=300)
    units = np.array([1e200, 1, 1e-200])
    scaled = choose_weights([p * units for p in predictions], y * units, "identity")
    assert_allclose(scaled, choose_weights(predictions, y, "identity"))


@pytest.mark.parametrize("link", LINKS)
def test_rows_that_were_never_held_out_are_left_out(link):
    predictions, y = problem(link, [0.3, 0.5], n_rows=200)
    padded = [np.vstack([np.full_like(p, np.nan), p]) for p in predictions]
    longer = np.vstack([y[::-1], y])
    assert_array_equal(choose_weights(padded, longer, link), choose_weights(predictions, y, link))
    found, expected = (
        fit_calibration(padded[0], longer, link),
        fit_calibration(predictions[0], y, link),
    )
    assert_array_equal([found.slope, found.shift], [expected.slope, expected.shift])


@pytest.mark.parametrize("link", ["logistic", "identity"])
def test_a_target_that_is_always_missing_changes_nothing(link):
    predictions, y = problem(link, [0.3, 0.5], n_rows=200)
    y[:, 2] = np.nan
    shorter = [p[:, :2] for p in predictions]
    assert_allclose(choose_weights(predictions, y, link), choose_weights(shorter, y[:, :2], link))
    assert_allclose(
        fit_calibration(predictions[0], y, link).slope[:2],
        fit_calibration(shorter[0], y[:, :2], link).slope,
    )


def test_an_unfinished_or_diverged_candidate_gets_nothing():
    predictions, y = problem("identity", [0.1, 0.1, 1], n_rows=100)
    predictions[0][:20], predictions[1][3] = np.nan, np.inf
    assert_array_equal(choose_weights(predictions, y, "identity"), [0, 0, 1])


def test_without_held_out_rows_the_first_is_kept_as_it_is():
    nothing, y = np.full((5, 1), np.nan), np.zeros((5, 1))
    assert_array_equal(choose_weights([nothing, nothing], y, "logistic"), [1, 0])
    assert_allclose(fit_calibration(nothing, y, "logistic").slope, 1)


def test_the_temperature_is_that_of_a_logistic_regression():
    (sound,), y = problem("logistic", [0], n_rows=30_000)
    bold, y = expit(2 * logit(sound[:, :1])), y[:, :1]
    slope = LogisticRegression(C=1e9, fit_intercept=False).fit(logit(bold), y[:, 0]).coef_[0, 0]
    assert_allclose(fit_calibration(bold, y, "logistic").slope, slope, rtol=0.04)
    both = np.hstack([1 - bold, bold])
    assert_allclose(fit_calibration(both, y, "softmax").slope, slope, rtol=0.04)


def test_few_rows_make_a_blend_more_modest_whatever_they_say():
    y = np.array([[0.0], [1.0]] * 5)
    assert 10 / 14 < fit_calibration(0.2 + 0.6 * y, y, "logistic").slope[0] < 11 / 14


def test_calibrated_means_add_up_to_the_targets():
    (sound,), y = problem("identity", [0], n_rows=20_000)
    biased, weights = 0.9 * sound + 0.1, np.random.default_rng(0).random(len(y))
    line = fit_calibration(biased, y, "identity", weights)
    corrected = line.slope * biased + line.shift
    assert_allclose(weights @ corrected, weights @ y)
    assert np.mean((corrected - sound) ** 2) < 0.8 * np.mean((biased - sound) ** 2)


def test_one_wild_target_does_not_tilt_the_line():
    (sound,), y = problem("identity", [0], n_rows=500)
    y[sound[:, 0].argmax(), 0] = 1000
    assert_allclose(fit_calibration(sound, y, "identity").slope, 1, atol=0.05)


@settings(max_examples=30)
@given(
    st.sampled_from(LINKS),
    st.lists(st.floats(0, 3), min_size=1, max_size=5),
    st.integers(1, 40),
    st.integers(1, 5),
)
def test_weights_are_shares_and_calibrations_increase(link, noises, n_rows, most):
    predictions, y = problem(link, noises, n_rows)
    weights = choose_weights(predictions, y, link, sizes=np.full(len(noises), 0.99 / most))
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)
    assert np.count_nonzero(weights) <= most
    assert (fit_calibration(predictions[0][::-1], y, link).slope > 0).all()


def test_caution_distrusts_poor_candidates_whose_errors_cancel_on_few_rows():
    def weight_of_the_sound_one(n_rows, caution):
        rng = np.random.default_rng(0)
        y, wild = rng.normal(size=(2, n_rows, 1))
        predictions = [y + 0.5 * rng.normal(size=y.shape), y + wild, y - wild]
        return choose_weights(predictions, y, "identity", caution=caution)[0]

    assert weight_of_the_sound_one(20, 0) < 0.1
    assert weight_of_the_sound_one(20, 50) > 0.6
    assert weight_of_the_sound_one(5000, 50) < 0.2
