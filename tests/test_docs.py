"""The manual's code runs, and its table of limits is the product's."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from batten.limits import LIMITS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return "".join(re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text()))


@pytest.mark.filterwarnings("ignore::batten.BattenWarning")
@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile(blocks(page, "python"), page.name, "exec"), names := {})
    assert "bt" in names


def test_commands_run(tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    script = blocks(ROOT / "docs/command-line.md", "sh")
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True)
    assert (tmp_path / "predicted.csv").read_text().count("\n") == 3001


def test_limits_are_listed():
    page = (ROOT / "docs/limits.md").read_text()
    assert all(f"| {limit:,} | {what} |" in page for what, limit in LIMITS.items())
