"""Runs the `sh` and `python` blocks of each page, in order, and follows every link."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.needs import PENGUINS, ROOT

PAGES = sorted((ROOT / "docs").glob("*.md"))
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def name_of(page):
    return page.name


@pytest.mark.parametrize("page", [p for p in PAGES if BLOCK.search(p.read_text())], ids=name_of)
def test_the_examples_run(page, tmp_path):
    shutil.copy(PENGUINS, tmp_path)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    python_so_far = ""
    blocks = BLOCK.findall(page.read_text())
    for number, (language, code) in enumerate(blocks):
        command = ["bash", "-euo", "pipefail", "-c", code]
        if language == "python":
            # Neighbouring Python blocks share their variables.
            python_so_far += code
            if [language for language, _ in blocks[number + 1 : number + 2]] == ["python"]:
                continue
            command, python_so_far = [sys.executable, "-c", python_so_far], ""
        finished = subprocess.run(
            command, cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True, text=True
        )
        assert finished.returncode == 0, f"{code}\n{finished.stderr}"


@pytest.mark.parametrize("page", [*PAGES, *ROOT.glob("*.md")], ids=name_of)
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
