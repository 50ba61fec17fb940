"""Use skmlp as scikit-learn's tutorials would, and divide the loss by the default's on the frame.

    python benchmarks/accuracy/pipelines.py FOLDER [--models encoded grid_search] [--only-sparse]

``encoded`` is the default behind a ColumnTransformer of a scaler and a one-hot encoder. The cells
are those of a customary grid, and ``grid_search`` and ``grid_candidates`` choose among them.
``draws`` races 20 draws from ``search_space`` as candidates.
Fits are appended to ``--results`` and not repeated, so delete that file after changing skmlp.
"""

from pathlib import Path
from typing import Any

import scipy.sparse
from compare import make_parser, measure, report
from protocol import Table, read_tables
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    ParameterGrid,
    ParameterSampler,
    StratifiedKFold,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from variants import skmlp

from skmlp import search_space

GRID = {"hidden_layer_sizes": [(100,), (64, 32)], "learning_rate_init": [0.001, 0.01]}


def column_transformer() -> Any:
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    return make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore"),
    )


def encoded(table: Table, seed: int) -> Any:
    return make_pipeline(column_transformer(), skmlp()(table, seed))


def grid_search(table: Table, seed: int) -> Any:
    folds = (KFold if table.is_regression else StratifiedKFold)(3, shuffle=True, random_state=seed)
    scoring = "neg_mean_squared_error" if table.is_regression else "neg_log_loss"
    return GridSearchCV(skmlp()(table, seed), GRID, scoring=scoring, cv=folds)


def draws(table: Table, seed: int) -> Any:
    model = skmlp()(table, seed)
    return model.set_params(candidates=ParameterSampler(search_space(model), 20))


MODELS = {
    "skmlp": skmlp(),
    "encoded": encoded,
    **{
        "{hidden_layer_sizes} at {learning_rate_init}".format(**cell): skmlp(**cell)
        for cell in ParameterGrid(GRID)
    },
    "grid_search": grid_search,
    "grid_candidates": skmlp(candidates=GRID),
    "draws": draws,
}


def main() -> None:
    parser = make_parser(__doc__, list(MODELS))
    parser.set_defaults(results=Path("pipeline_results.csv"))
    parser.add_argument("--only-sparse", action="store_true", help="where the encoded rows are")
    arguments = parser.parse_args()
    arguments.models = list(dict.fromkeys(["skmlp", *arguments.models]))
    if arguments.only_sparse:
        arguments.tables = [
            table.name
            for table in read_tables(arguments.folder, arguments.tables)
            if scipy.sparse.issparse(column_transformer().fit_transform(table.split(0)[0]))
        ]
    report(measure(MODELS, arguments), "skmlp")


if __name__ == "__main__":
    main()
