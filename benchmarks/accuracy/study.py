"""Learn the order of the default's portfolio, without looking at any test row.

    python benchmarks/accuracy/study.py FOLDER ... [--rows 100 1000] [--draws 20] [--write]

The styles of the present portfolio, of ``--styles``, and some ``--draws`` near them are trained on
samples of each table. Their predictions are kept in ``--cache``, so that a race among any of them
can be replayed at no cost. Delete that folder after changing how skmlp trains. The new order is
greedy: each row is the style that lowers the default's regret most for its work.
The everyday tables that are set aside are never read.
"""

import argparse
import pickle
from dataclasses import astuple, fields
from pathlib import Path

import numpy as np
import pandas as pd
from everyday import names_of
from out_of_fold import Sample, collect
from protocol import PROBABILITY_FLOOR, read_tables
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

from skmlp._fit.racing import SPARE_SIZE
from skmlp._model.calibration import fit_calibration
from skmlp._model.selection import choose_weights
from skmlp._params.defaults import Defaults
from skmlp._params.defaults.candidates import n_first_folds
from skmlp._params.defaults.styles import PORTFOLIO, Style, drawn, portfolio, read_styles
from skmlp._params.defaults.work import budget

#: So many of the styles that gained most at the last step are tried again at the next.
_RETRIED = 6


def starters(sample: Sample, order: list[Style]) -> tuple[Style | None, ...]:
    """The first candidate, and those of the styles that the default's budget allows."""
    n_first = n_first_folds(len(sample.folds), len(sample.folds[0]))
    left, found = budget(sample.results[None].work, n_first, is_limited=False), [None]
    for style in order:
        if style in sample.results and sample.results[style].work <= left:
            left -= sample.results[style].work
            found.append(style)
    return tuple(found)


def replayed(sample: Sample, styles: tuple[Style | None, ...]) -> np.ndarray:
    """The predictions for the other rows, of the model that a race among these styles gives."""
    link, y = "identity" if sample.task == "regression" else "softmax", sample.y[:, None]
    results, n_folds = [sample.results[style] for style in styles], len(sample.folds)
    for n_done in sorted({n_first_folds(n_folds, len(sample.folds[0])), n_folds}):
        rows = np.concatenate(sample.folds[:n_done])
        most = sample.max_size * sample.results[None].size * (SPARE_SIZE if n_done < n_folds else 1)
        sizes = np.array([result.size for result in results]) / most
        held_out = [result.held_out[rows] for result in results]
        weights = choose_weights(held_out, y[rows], link, sizes=sizes, caution=Defaults.caution)
        results = [result for result, weight in zip(results, weights, strict=True) if weight]
    weights = weights[weights > 0]
    line = fit_calibration(np.tensordot(weights, [r.held_out for r in results], 1), y, link)
    blend = np.tensordot(weights, [result.other for result in results], 1)
    if link == "identity":
        return line.slope * blend + line.shift
    return softmax(line.slope * np.log(blend.clip(PROBABILITY_FLOOR)), axis=1)


def log_error(sample: Sample, predicted: np.ndarray) -> float:
    """In percent. With two classes the ranking counts too, since benchmarks go by the ROC AUC."""
    y = sample.y_other
    if sample.task == "regression":
        return 50 * np.log(np.mean((predicted[:, 0] - y) ** 2))
    error = -np.log(predicted[np.arange(len(y)), y].clip(PROBABILITY_FLOOR)).mean()
    if sample.task == "binary":
        error = np.sqrt(error * (1.01 - roc_auc_score(y, predicted[:, 1])))
    return 100 * np.log(error)


class Regret:
    """How far the default lies behind each sample's best single candidate, under some portfolio."""

    def __init__(self, samples: list[Sample]) -> None:
        self.samples = samples
        self.best = [min(log_error(s, r.other) for r in s.results.values()) for s in samples]
        self.known: dict[tuple[int, tuple[Style | None, ...]], float] = {}

    def each(self, order: list[Style]) -> np.ndarray:
        """In percent."""
        errors = []
        for place, sample in enumerate(self.samples):
            if (key := (place, starters(sample, order))) not in self.known:
                self.known[key] = log_error(sample, replayed(sample, key[1]))
            errors.append(self.known[key])
        return np.subtract(errors, self.best)

    def __call__(self, order: list[Style]) -> float:
        """The first term is like a win rate. The second punishes falling far behind."""
        behind = self.each(order)
        return float(np.mean(np.arcsinh(behind) + behind / 10))


def learned(samples: list[Sample], n_rows: int) -> list[Style]:
    """The styles in order."""
    regret, order = Regret(samples), list[Style]()
    works = pd.DataFrame(
        [{k: r.work / s.results[None].work for k, r in s.results.items() if k} for s in samples]
    )
    # A survivor's further folds cost the same however cheap its start was.
    costs = (1 + works.median()).to_dict()
    gains = dict.fromkeys(costs, np.inf)
    while gains and len(order) < n_rows:
        before, promising = regret(order), sorted(gains, key=gains.get, reverse=True)
        tried = promising if len(order) % 4 == 0 else promising[:_RETRIED]
        gains |= {style: (before - regret([*order, style])) / costs[style] for style in tried}
        order.append(max(tried, key=gains.get))
        del gains[order[-1]]
        print(f"{len(order):2} styles: regret {regret(order):.3f}", flush=True)
    return order


def as_table(styles: list[Style]) -> str:
    """The form that `read_styles` reads."""

    def cell(value: object, default: object) -> str:
        if isinstance(value, bool):
            return "yes" if value else "-"
        if value == default and not value:
            return "-"
        return value if isinstance(value, str) else f"{value:g}"

    rows = []
    for style in styles:
        row = {
            f.name: cell(value, f.default)
            for f, value in zip(fields(Style), astuple(style), strict=True)
        }
        if style.solver == "lbfgs":
            read = ("solver", "depth", "epochs", "l2", "generated", *["width"] * bool(style.depth))
            row = {name: value if name in read else "-" for name, value in row.items()}
        rows.append(row)
    return pd.DataFrame(rows).to_string(index=False) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", type=Path, nargs="*", help="each with index.csv and NAME.csv.gz")
    parser.add_argument("--tables", nargs="+", help="default: all")
    parser.add_argument("--rows", type=int, nargs="+", default=[100, 1000], help="of the samples")
    parser.add_argument("--styles", type=Path, help="further styles, in a table like the portfolio")
    parser.add_argument("--draws", type=int, default=0)
    parser.add_argument("--length", type=int, default=len(portfolio()), help="of the new portfolio")
    parser.add_argument("--cache", type=Path, default=Path("study"))
    parser.add_argument(
        "--write", action="store_true", help=f"replace the rows of {PORTFOLIO.name}"
    )
    arguments = parser.parse_args()

    rng = np.random.default_rng(0)
    styles = [*portfolio(), *(drawn(rng) for _ in range(arguments.draws))]
    styles += read_styles(arguments.styles.read_text()) if arguments.styles else []
    arguments.cache.mkdir(parents=True, exist_ok=True)
    for folder in arguments.folders:
        names = set(pd.read_csv(folder / "index.csv")["name"]) - set(names_of("set-aside"))
        for name in sorted(names & set(arguments.tables or names)):
            for n_rows in arguments.rows:
                collect(read_tables(folder, [name])[0], n_rows, styles, arguments.cache)

    paths = sorted(arguments.cache.glob("*.pickle"))
    table = as_table(learned([pickle.loads(path.read_bytes()) for path in paths], arguments.length))
    print(table)
    if arguments.write:
        lines = PORTFOLIO.read_text(encoding="utf-8").splitlines(keepends=True)
        comments = "".join(line for line in lines if line.startswith("#"))
        PORTFOLIO.write_text(comments + table, encoding="utf-8")


if __name__ == "__main__":
    main()
