"""Names a model file that cannot be imported, and the way round. It only looks at the bytes."""

import re
from pathlib import Path
from typing import NamedTuple

from milliner_models.errors import InvalidInput


class _Format(NamedTuple):
    name: str
    advice: str
    # Matched at the start of the file.
    pattern: bytes
    code: str = "unsupported_model"


_XGBOOST = 'Save the model itself with save_model("model.json").'
_TO_ONNX = "Export it to ONNX where it was made"
_TENSORFLOW = f"{_TO_ONNX}, with Keras's model.export(format='onnx') or with tf2onnx."
_UNPICKLE = (
    "Loading a pickle runs any code in it, so convert it where it was made: skl2onnx.to_onnx for "
    "scikit-learn, save_model('model.json') for XGBoost, booster_.save_model('model.txt') for "
    "LightGBM, torch.onnx.export for PyTorch."
)
# The first that matches names the file.
_FORMATS = (
    _Format(
        "a CatBoost model",
        'Save it with save_model("model.onnx", format="onnx"), which CatBoost can do for a model '
        "with no categorical features.",
        rb'CBM1|\s*\{\s*"(ctr_data|features_info|model_info|oblivious_trees)"',
    ),
    _Format(
        "a dump of a LightGBM model",
        'Save the model itself with booster.save_model("model.txt").',
        rb'\s*\{.*"(num_tree_per_iteration|max_feature_idx)"',
    ),
    _Format(
        "in XGBoost's old binary format",
        'Load it in a release from 1.0 to 3.0, and save it with save_model("model.json").',
        rb"binf|bs64|.{136,200}\0{7}(gbtree|dart|gblinear)",
    ),
    _Format("a dump of XGBoost's trees", _XGBOOST, rb'booster\[0\]|0:\[|\s*\[.{0,20}"nodeid'),
    _Format("XGBoost's configuration", _XGBOOST, rb'\s*\{\s*"learner":\s*\{\s*"generic_param"'),
    _Format(
        "a PyTorch model",
        f"It holds a pickle, which could run any code. {_TO_ONNX}, with torch.onnx.export.",
        rb"PK\x03\x04.{26,200}(data\.pkl|archive_format)|\x80\x02\x8a\x0al\xfc\x9c",
        "pickle_refused",
    ),
    _Format(
        "a Keras or TensorFlow model",
        _TENSORFLOW,
        rb"\x89HDF|PK\x03\x04.{26}metadata\.json|.{4}TFL3",
    ),
    _Format(
        "only a network's weights",
        f"{_TO_ONNX}, or import the folder that holds its config.json.",
        rb'.{4}\0{4}\{"|GGUF',
    ),
    _Format("a PMML model", f"{_TO_ONNX}.", rb"\s*<.*<PMML|\s*<PMML"),
    _Format("a pickle", _UNPICKLE, rb"\x80[\x02-\x05]|\(?c[\w.]+\n\w+\n", "pickle_refused"),
    _Format(
        "an archive or a compressed file",
        f"Unpack it first, unless it holds a pickle. {_UNPICKLE}",
        rb"PK\x03\x04|\x1f\x8b|x[\x01\x5e\x9c\xda]|BZh|\xfd7zXZ|\x28\xb5\x2f\xfd|\x04\x22\x4d\x18",
        code="pickle_refused",
    ),
)
_SEARCHED_BYTES = 1024


def refuse_other_formats(path: Path, content: bytes) -> None:
    # It starts just as an ONNX file does, and TensorFlow gives it no other name.
    if path.name == "saved_model.pb":
        message = f"{path} is a TensorFlow model. {_TENSORFLOW}"
        raise InvalidInput(message, code="unsupported_model")
    for format in _FORMATS:
        if re.match(format.pattern, content[:_SEARCHED_BYTES], re.DOTALL):
            raise InvalidInput(f"{path} is {format.name}. {format.advice}", code=format.code)
