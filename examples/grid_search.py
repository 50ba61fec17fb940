"""Three ways to tune an MLP in a Pipeline, beside no search at all.

The defaults already race a portfolio of configurations, so a search seldom gains much. If you have
your own to try, ``candidates`` races them in one fit and blends the good ones.
"""

import time

from sklearn.base import clone
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, ParameterSampler, train_test_split
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import skmlp

X, y = load_breast_cancer(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
mlp = skmlp.MLPClassifier(random_state=0)
pipeline = Pipeline([("scale", StandardScaler()), ("mlp", mlp)])

grid = {"hidden_layer_sizes": [(100,), (64, 32)], "learning_rate_init": [0.001, 0.01]}
draws = ParameterSampler(skmlp.search_space(mlp), n_iter=10)
models = {
    "no search": pipeline,
    "a grid as candidates": clone(pipeline).set_params(mlp__candidates=grid),
    "10 draws as candidates": clone(pipeline).set_params(mlp__candidates=draws),
    # Only this one can also search the other steps. For a random search, give
    # skmlp.search_space(pipeline) to RandomizedSearchCV. candidates=None keeps each fit cheap.
    "the grid in GridSearchCV": GridSearchCV(
        clone(pipeline).set_params(mlp__candidates=None),
        {f"mlp__{name}": values for name, values in grid.items()},
        scoring="neg_log_loss",
        cv=2,
    ),
}

print(f"Breast cancer, {len(X_train)} training rows")
print(f"{'':26}{'log loss':>9}{'seconds':>9}")
for name, model in models.items():
    started = time.perf_counter()
    model.fit(X_train, y_train)
    seconds = time.perf_counter() - started
    print(f"{name:26}{log_loss(y_test, model.predict_proba(X_test)):9.3f}{seconds:9.1f}")

print("\nThe cells of the grid, with their out-of-fold scores and their weights in the blend")
table = models["a grid as candidates"]["mlp"].candidates_
for row in zip(table["params"], table["validation_score"], table["weight"], strict=True):
    print("{!s:64}{:8.3f}{:6.2f}".format(*row))
