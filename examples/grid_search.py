"""The same Pipeline and GridSearchCV with scikit-learn's MLP and with skmlp's."""

import time
import warnings

import sklearn.neural_network
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import skmlp
import skmlp.classic

warnings.simplefilter("ignore", ConvergenceWarning)
X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(
    X.astype("float32"), y, stratify=y, random_state=0
)
grid = {"mlp__hidden_layer_sizes": [(32,), (100,)], "mlp__alpha": [1e-4, 1e-1]}

skmlp.show_config()
print(f"\nDigits, {len(X_train)} training rows; 4 settings, 3 folds")
print(f"{'':26}{'accuracy':>9}{'seconds':>9}")
for module in (sklearn.neural_network, skmlp.classic):
    pipeline = Pipeline(
        [("scale", StandardScaler()), ("mlp", module.MLPClassifier(random_state=0))]
    )
    started = time.perf_counter()
    search = GridSearchCV(pipeline, grid, cv=3).fit(X_train, y_train)
    seconds = time.perf_counter() - started
    print(f"{module.__name__:26}{search.score(X_test, y_test):9.3f}{seconds:9.2f}")

started = time.perf_counter()
model = skmlp.MLPClassifier(random_state=0).fit(X_train, y_train)
seconds = time.perf_counter() - started
print(f"{'skmlp defaults, no search':26}{model.score(X_test, y_test):9.3f}{seconds:9.2f}")
