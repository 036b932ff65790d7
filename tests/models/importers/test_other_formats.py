"""A model that cannot be imported is named, with the way round."""

import gzip
import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import xgboost

from tests.support.commands import fail, succeed
from tests.support.lightgbm_models import SIGNAL, X, trained

XGBOOST = xgboost.train({"nthread": 1}, xgboost.DMatrix(X, SIGNAL, nthread=1), 1)
LIGHTGBM = trained(SIGNAL, rounds=1)


class Trap:
    def __reduce__(self):
        return Path("unpickled").touch, ()


def archive(first_name):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as files:
        files.writestr(first_name, pickle.dumps(Trap()))
    return content.getvalue()


FILES = [
    (b"CBM1\x10\x02\0\0", "CatBoost model", 'format="onnx"'),
    (b'{\n  "features_info":\n {}, "oblivious_trees": []}', "CatBoost model", 'format="onnx"'),
    (json.dumps(LIGHTGBM.dump_model()).encode(), "dump of a LightGBM", "model.txt"),
    (XGBOOST.get_dump()[0].encode(), "dump of XGBoost", "save_model"),
    (f"[\n{XGBOOST.get_dump(dump_format='json')[0]}]".encode(), "dump of XGBoost", "save_model"),
    (XGBOOST.save_config().encode(), "XGBoost's configuration", "save_model"),
    (b"binf\0\0\0?", "old binary format", "model.json"),
    (b"\0\0\0?".ljust(160, b"\0") + b"\x06\0\0\0\0\0\0\0gbtree", "old binary format", "model.json"),
    (archive("model/data.pkl"), "PyTorch model", "torch.onnx.export"),
    (archive("metadata.json"), "Keras", "tf2onnx"),
    (b"\x89HDF\r\n\x1a\n", "Keras", "tf2onnx"),
    (safetensors.numpy.save({"w": np.ones(2)}), "weights", "config.json"),
    (pickle.dumps(Trap()), "a pickle", "skl2onnx"),
    (pickle.dumps(Trap(), protocol=0), "a pickle", "skl2onnx"),
    (gzip.compress(pickle.dumps(Trap())), "compressed", "skl2onnx"),
    (b"a,b\n1,2\n", "not a model", "LightGBM's text model"),
]


@pytest.mark.parametrize(("content", "kind", "advice"), FILES, ids=[kind for _, kind, _ in FILES])
def test_the_format_is_named(content, kind, advice, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("model").write_bytes(content)
    message = fail("import", "model", "--name", "m")
    assert kind in message
    assert advice in message
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_a_file_is_known_by_its_content(tmp_path):
    (tmp_path / "model.pkl").write_bytes(XGBOOST.save_raw("ubj"))
    assert succeed("import", tmp_path / "model.pkl", "--name", "m", "--store", tmp_path)["promoted"]


def test_a_folder_that_tensorflow_saved(tmp_path):
    (tmp_path / "saved_model.pb").write_bytes(b"\x08\x01")
    assert "tf2onnx" in fail("import", tmp_path, "--name", "m", "--store", tmp_path / "store")
