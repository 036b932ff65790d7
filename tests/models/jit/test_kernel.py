import subprocess
import sys

INNER = (
    "from milliner_models.jit.compiling import routine\n@routine()\ndef inner():\n    return {}\n"
)
OUTER = """import inner
from milliner_models.jit.kernel import kernel
@kernel()
def outer():
    return inner.inner()
"""


def test_a_kernel_is_cached_until_what_it_calls_changes(tmp_path):
    def call():
        command = [sys.executable, "-B", "-c", "import outer; print(outer.outer())"]
        finished = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        return finished.stdout.strip(), "Compiling" in finished.stderr

    (tmp_path / "outer.py").write_text(OUTER)
    (tmp_path / "inner.py").write_text(INNER.format(1))
    assert [call(), call()] == [("1", True), ("1", False)]
    (tmp_path / "inner.py").write_text(INNER.format(2))
    assert call() == ("2", True)
