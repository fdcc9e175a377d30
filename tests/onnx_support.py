"""skl2onnx, on any version of scikit-learn. Tests take `to_onnx` from here."""

import sklearn.linear_model

# skl2onnx imports these two to register their converters, and scikit-learn 1.10 has removed them.
for name in ("PassiveAggressiveClassifier", "PassiveAggressiveRegressor"):
    if not hasattr(sklearn.linear_model, name):
        setattr(sklearn.linear_model, name, type(name, (), {}))

from skl2onnx import to_onnx  # noqa: E402

__all__ = ["to_onnx"]
