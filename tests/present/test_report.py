"""The HTML report."""

import os
import shutil
import subprocess

import pytest
from samples import fitted


@pytest.mark.skipif(
    not shutil.which("chromium") and not os.environ.get("CI"), reason="needs Chromium"
)
@pytest.mark.parametrize("width", [1200, 380])
def test_the_report_fits_a_browser(width, tmp_path):
    fitted("gam_terms").report(tmp_path / "report.html")
    (tmp_path / "probe.html").write_text(
        f'<iframe src="report.html" width="{width}" onload="const page = this.contentDocument;'
        "document.title = [page.documentElement.scrollWidth <= this.width,"
        '[...page.images].filter(i => i.naturalWidth > 0).length]"></iframe>'
    )
    flags = [
        "headless",
        "disable-gpu",
        "disable-quic",
        "no-first-run",
        "disable-background-networking",
        "disable-component-update",
        "disable-sync",
        "allow-file-access-from-files",
        "dump-dom",
    ]
    flags += ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        "chromium",
        *(f"--{flag}" for flag in flags),
        f"--user-data-dir={tmp_path / 'profile'}",
        (tmp_path / "probe.html").as_uri(),
    ]
    assert (
        "<title>true,7</title>"
        in subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    )
