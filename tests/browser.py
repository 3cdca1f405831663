"""What a page looks like to headless Chromium."""

import html
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync --allow-file-access-from-files""".split()  # noqa: SIM905
# The report runs no script, so it is measured from a page that frames it.
MEASURE = """<script>onload = () => {
  const facts = [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => ({
    title: page.title,
    text: page.body.innerText,
    headings: [...page.querySelectorAll("h2")].map(heading => heading.innerText),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    images: [...page.images].map(image => image.naturalWidth),
    scripts: page.scripts.length,
    outside: [...page.querySelectorAll("[src], [href]")]
      .map(node => node.getAttribute("src") ?? node.getAttribute("href"))
      .filter(address => !/^(data:|#)/.test(address)),
  }));
  document.body.appendChild(document.createElement("output")).textContent = JSON.stringify(facts);
}</script>"""


def view(page, widths=(1280, 375)):
    """The facts of a copy of the page, away from its folder, at each width."""
    chromium = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if chromium is None:
        pytest.skip("Chromium is not on the PATH")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        shutil.copy(page, Path(scratch, "page.html"))
        frames = "".join(
            f'<iframe src="page.html" width="{width}" height="800"></iframe>' for width in widths
        )
        (frame := Path(scratch, "frame.html")).write_text(frames + MEASURE)
        as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
        command = [
            chromium,
            *FLAGS,
            *as_root,
            f"--user-data-dir={scratch}/user",
            "--dump-dom",
            frame.as_uri(),
        ]
        dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
    return json.loads(html.unescape(re.search("<output>(.*)</output>", dom)[1]))
