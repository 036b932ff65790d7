import subprocess
import sys


def test_finding_the_steps_imports_neither_numba_nor_onnx():
    code = (
        "import sys; from milliner_models.steps.registry import step_types;"
        "assert {'trees', 'expand', 'dense'} <= step_types().keys();"
        "print(*sorted({'numba', 'onnx', 'onnxruntime'} & sys.modules.keys()))"
    )
    found = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert found.stdout.split() == []
