"""Watch a fit, cancel it from another thread, and resume it from its checkpoints.

The resumed model has the same bits as one that was never disturbed. Had the process been killed
instead, running the same ``fit`` again would have resumed it too.
"""

import tempfile
import threading

from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from skmlp import MLPClassifier
from skmlp.callbacks import CancelToken, Checkpoint, ValidationSet

X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
model = MLPClassifier(n_members=3, max_iter=30, verbose=True, random_state=0)
undisturbed = clone(model).fit(X, y)

with tempfile.TemporaryDirectory() as folder:
    token = CancelToken()
    test_rows = ValidationSet("test", X_test, y_test, every=10)
    model.set_params(callbacks=[Checkpoint(folder, every=5), token, test_rows])

    button = threading.Timer(0.2, token.cancel)
    button.start()
    model.fit(X, y)
    button.join()
    print(f"{model.stop_reason_}: accuracy {model.score(X_test, y_test):.3f}")

    token.reset()
    model.fit(X, y)
    print(f"{model.stop_reason_}: accuracy {model.score(X_test, y_test):.3f}")

print(f"The last member alone: {model.history_['test_score'][-1]:.3f}")
same = (model.predict_proba(X_test) == undisturbed.predict_proba(X_test)).all()
print("The same bits as the undisturbed fit:", same)
