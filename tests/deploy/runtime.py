"""Running an exported model as docs/shipping.md tells a user to."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from skmlp import to_onnx

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")


def open_session(model, **options):
    exported = to_onnx(model, **options)
    onnx.checker.check_model(exported, full_check=True)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(exported.SerializeToString(), settings)


def as_input(column, is_text):
    if is_text:
        return column.astype(object).fillna("").to_numpy()[:, None]
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = pd.Series(column.tolist())
    if column.dtype.kind == "M":
        column = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")
    if column.dtype.kind == "m":
        column = column / pd.Timedelta(seconds=1)
    return column.to_numpy(np.float64, na_value=np.nan)[:, None]


def feed(session, X):
    declared = session.get_inputs()
    X = pd.DataFrame(X.toarray() if scipy.sparse.issparse(X) else X)
    if declared[0].name == "X" and len(declared) == 1:
        return {"X": np.hstack([as_input(column, False) for _, column in X.items()])}
    return {
        given.name: as_input(column, given.type == "tensor(string)")
        for given, (_, column) in zip(declared, X.items(), strict=True)
    }


def run(model, X, **options):
    """The outputs by name."""
    session = open_session(model, **options)
    outputs = dict(zip(session.get_outputs(), session.run(None, feed(session, X)), strict=True))
    for declared, values in outputs.items():
        assert declared.shape[1:] == list(values.shape[1:])
    return {declared.name: values for declared, values in outputs.items()}


def assert_same_answers(model, X):
    """The graph agrees with the model within float32 rounding, relative to the answers' spread."""
    outputs, predicted = run(model, X), model.predict(X)
    if "probabilities" in outputs:
        predicted = predicted.toarray() if scipy.sparse.issparse(predicted) else predicted
        probabilities = model.predict_proba(X)
        assert_allclose(outputs["probabilities"], probabilities, atol=2e-5)
        assert outputs["label"].shape == predicted.shape
        ordered = np.sort(probabilities, axis=1)
        clear = (
            abs(probabilities - 0.5) if predicted.ndim == 2 else np.diff(ordered, prepend=0)[:, -1]
        )
        assert_array_equal(outputs["label"][clear > 1e-4], predicted[clear > 1e-4])
        return outputs
    expected = {"prediction": predicted}
    if hasattr(model, "predict_quantiles"):
        expected["quantiles"] = model.predict_quantiles(X)
    assert outputs.keys() == expected.keys()
    for name, values in expected.items():
        assert outputs[name].shape == values.shape
        assert np.isfinite(values).all()
        spread = np.ptp(values) or abs(values).max()
        assert_allclose(outputs[name], values, rtol=1e-15, atol=5e-5 * spread)
    return outputs
