import subprocess
import sys

KERNEL = "from milliner_models.jit.kernel import kernel\n{}\n@kernel()\ndef {}():\n    return {}\n"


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


def test_signatures_share_no_cache_file_and_load_without_the_compiler(tmp_path):
    """With a shared index, rival processes could leave one signature pointing at another's code."""
    (tmp_path / "twice.py").write_text(
        KERNEL.format("", "twice", "x + x").replace("():\n", "(x):\n")
    )
    script = (
        "import sys, twice as t; print(t.twice(2), t.twice(0.25), 'scipy.linalg' in sys.modules)"
    )
    command = [sys.executable, "-B", "-c", script]
    *_, cached = (subprocess.check_output(command, cwd=tmp_path, text=True) for _ in range(2))
    assert cached.split() == ["4", "0.5", "False"]
    assert len(list(tmp_path.glob("__pycache__/*.nbi"))) == 2
