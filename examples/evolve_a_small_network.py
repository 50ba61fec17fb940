"""Find a network of a few dozen weights for a table in which most columns are noise, and draw it.

    python examples/evolve_a_small_network.py [picture.png]

Drawing needs matplotlib.
"""

import sys

import numpy as np
import pandas as pd
from sklearn.datasets import make_friedman1
from sklearn.model_selection import train_test_split

from skmlp import EvolvedRegressor
from skmlp.plotting import EvolutionDisplay, GraphDisplay

# y = 10·sin(π·a·b) + 20·(c − ½)² + 10·d + 5·e + noise. The other ten columns play no part.
values, y = make_friedman1(2000, 15, noise=0.5, random_state=0)
X = pd.DataFrame(values, columns=[*"abcde", *(f"noise{i}" for i in range(10))])
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)

model = EvolvedRegressor(max_weights=50, size_penalty=0.01, max_iter=30, random_state=0)
model.fit(X_train, y_train)
print(f"R² on new rows: {model.score(X_test, y_test):.3f}, with {model.n_weights_} weights")
print("Columns read:", ", ".join(X.columns[model.support_]))

graph = model.graph_
print("\nThe strongest edges:")
for edge in np.argsort(-np.abs(graph["weights"]))[:5]:
    source, target = (graph["names"][graph[end][edge]] for end in ("sources", "targets"))
    print(f"  {source:>3} → {target:<3} {graph['weights'][edge]:+.2f}")

if len(sys.argv) > 1:
    import matplotlib.pyplot as plt

    figure, axes = plt.subplot_mosaic("GL;GS", figsize=(11, 4.5), layout="constrained")
    GraphDisplay.from_estimator(model, ax=axes["G"])
    EvolutionDisplay.from_estimator(model, ax=[axes["L"], axes["S"]])
    figure.savefig(sys.argv[1], dpi=90)
