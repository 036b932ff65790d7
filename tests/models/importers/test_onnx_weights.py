"""ONNX files whose weights are in files beside them."""

import shutil

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser

import milliner
from tests.support.commands import fail, succeed

WEIGHTS = np.arange(6, dtype=np.float32).reshape(3, 2)


def model():
    made = parser.parse_model("""<ir_version: 10, opset_import: ["" : 18]>
        g (float[n, 3] x) => (float[n, 2] y) { z = MatMul(x, W)  b = Constant()  y = Add(z, b) }""")
    made.graph.initializer.append(numpy_helper.from_array(WEIGHTS, "W"))
    bias = onnx.helper.make_attribute("value", numpy_helper.from_array(np.float32([10, 20]), "b"))
    made.graph.node[1].attribute.append(bias)
    return made


def save(folder, **options):
    folder.mkdir()
    external = {"save_as_external_data": True, "size_threshold": 0, "convert_attribute": True}
    onnx.save(model(), folder / "model.onnx", **external, **options)
    return folder / "model.onnx"


@pytest.mark.parametrize("options", [{"location": "m.data"}, {"all_tensors_to_one_file": False}])
def test_the_stored_version_is_whole_by_itself(options, tmp_path):
    succeed("import", save(tmp_path / "from", **options), "--name", "m", "--store", tmp_path / "s")
    shutil.rmtree(tmp_path / "from")
    answer = milliner.load("m", store=tmp_path / "s").predict([[1, 0, 2]])
    assert answer.predictions == [[18, 31]]


def test_weights_that_cannot_be_read_are_named(tmp_path):
    path, weights = save(tmp_path / "from", location="m.data"), tmp_path / "from" / "m.data"

    def refusal():
        return fail("import", path, "--name", "m", "--store", tmp_path / "s")

    weights.rename(outside := tmp_path / "m.data")
    assert "'m.data'" in refusal()
    assert "no such file" in refusal()
    weights.write_bytes(outside.read_bytes()[:-1])
    assert "too short" in refusal()
    weights.unlink()
    weights.symlink_to(outside)
    assert "leads out of its own folder" in refusal()
    for location in ("../m.data", str(outside)):
        moved = onnx.load(path, load_external_data=False)
        moved.graph.initializer[0].external_data[0].value = location
        moved.graph.node[1].attribute[0].t.external_data[0].value = location
        path.write_bytes(moved.SerializeToString())
        assert f"{location!r}, which leads out" in refusal()
    assert not (tmp_path / "s").exists()
