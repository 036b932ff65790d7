"""Runs the `sh` and `python` blocks of each page, in order, and follows every link."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import encoders, speech
from tests.support.needs import PENGUINS, ROOT, program
from tests.support.ports import free_port
from tests.support.recordings import encode

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
SHELL = ["bash", "-euo", "pipefail", "-c"]
ADDRESS = "127.0.0.1:8000"
SERVE = re.compile(r"^milliner serve *(#.*)?$", re.MULTILINE)
# For a page that calls a server without starting one.
PENGUINS_SERVED = """
milliner train penguins.csv --target species --name penguins --model boosting
milliner serve
"""


def name_of(page):
    return page.name


def script_of(page, port):
    """One script, so that Python blocks share their variables. A server goes to the background."""
    blocks = BLOCK.findall(page.read_text())
    code = "".join(code for _, code in blocks)
    if ADDRESS in code and not SERVE.search(code):
        blocks.insert(0, ("sh", PENGUINS_SERVED))
    script = "import subprocess\n" + "".join(
        code if language == "python" else f"subprocess.check_call({in_shell(code, port)!r})\n"
        for language, code in blocks
    )
    return script.replace(ADDRESS, f"127.0.0.1:{port}")


def in_shell(code, port):
    ready = f"curl --retry 120 --retry-all-errors --retry-delay 1 {ADDRESS}/v2/health/ready"
    return [*SHELL, SERVE.sub(f"milliner serve --port {port} &\n{ready}", code)]


def add_recordings(folder):
    samples, said = speech.clip("ls-1688-142285-0004")
    (folder / "recordings").mkdir()
    for path in (folder / "memo.m4a", folder / "recordings" / "memo.m4a"):
        path.write_bytes(encode(samples, "m4a"))
    (folder / "recordings" / "transcripts.tsv").write_text(f"memo.m4a\t{said}\n")


@pytest.mark.parametrize("page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=name_of)
def test_the_examples_run(page, tmp_path, tmp_path_factory):
    script = script_of(page, free_port())
    if "curl" in script:
        program("curl")
    if "memo.m4a" in script:
        speech.store_with(tmp_path_factory, "moonshine")  # skips without the download
        add_recordings(tmp_path)
    if "MiniLM" in script:
        encoders.minilm()  # skips without the download
    for folder in (tmp_path, tmp_path / PENGUINS.parent.relative_to(ROOT)):
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(PENGUINS, folder)
    (tmp_path / ".curlrc").write_text("fail-with-body\nno-progress-meter\nnoproxy = *\n")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "CURL_HOME": str(tmp_path)}
    # With -P, the folder that holds the README's table is not taken for the package.
    command = [sys.executable, "-P", "-c", script]
    with subprocess.Popen(command, cwd=tmp_path, env=environment, process_group=0) as examples:
        try:
            assert examples.wait() == 0
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(examples.pid, signal.SIGINT)


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md"], ids=name_of
)
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
