import subprocess
import sys

KERNEL = "from milliner_models.jit import kernel\n{}\n@kernel()\ndef {}():\n    return {}\n"


def test_a_kernel_is_cached_until_what_it_calls_changes(tmp_path):
    def call():
        command = [sys.executable, "-B", "-c", "import outer; print(outer.outer())"]
        finished = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        return finished.stdout.strip(), "Compiling" in finished.stderr

    (tmp_path / "outer.py").write_text(KERNEL.format("import inner", "outer", "inner.inner()"))
    (tmp_path / "inner.py").write_text(KERNEL.format("", "inner", 1))
    assert [call(), call()] == [("1", True), ("1", False)]
    (tmp_path / "inner.py").write_text(KERNEL.format("", "inner", 2))
    assert call() == ("2", True)
