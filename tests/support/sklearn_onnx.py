"""skl2onnx, whose release 1.20 imports two classes that scikit-learn 1.10 has removed."""

import pytest
from sklearn import linear_model

with pytest.MonkeyPatch.context() as patch:
    for name in ("PassiveAggressiveClassifier", "PassiveAggressiveRegressor"):
        patch.setattr(linear_model, name, type(name, (), {}), raising=False)
    from skl2onnx import to_onnx
    from skl2onnx.common.data_types import FloatTensorType

__all__ = ["FloatTensorType", "to_onnx"]
