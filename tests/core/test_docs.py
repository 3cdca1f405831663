"""The manual's commands run, page by page, and its links lead somewhere.

Blocks marked `sh` or `python` are run; those marked `text` hold placeholders or slow commands.
"""

import re
import shlex
import subprocess

import pytest

from support import DATA, ROOT, SHARED, run_auxo

PAGES = [
    page.relative_to(ROOT).as_posix() for page in [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]
]
NOT_RUN = re.compile(
    r"make (test|lint|format|setup|from-r|benchmark|study-|calibration|power|sample-size-bias)"
)


def blocks(page):
    return re.findall(
        r"^```(sh|python)\n(.*?)^```", (ROOT / page).read_text(encoding="utf-8"), flags=re.M | re.S
    )


def auxo_commands(script):
    """The arguments of each auxo command, with make targets replaced by what they would run."""
    for line in script.replace("\\\n", " ").splitlines():
        words = shlex.split(line, comments=True)
        if words[:1] == ["make"] and not NOT_RUN.match(line):
            make = [*words, "--dry-run", "--always-make", "--old-file=.conda/auxo-ready"]
            yield from auxo_commands(subprocess.check_output(make, cwd=ROOT, text=True))
        elif words[:1] in (["auxo"], [".conda/bin/auxo"]):
            yield words[1:]


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)])
def test_the_commands_run(page, tmp_path, monkeypatch):
    (tmp_path / "checkout").mkdir()
    (tmp_path / "checkout" / "data").symlink_to(DATA)
    (tmp_path / "shared").symlink_to(SHARED)
    monkeypatch.chdir(tmp_path / "checkout")
    names = {}
    for language, text in blocks(page):
        if "../shared/" in text and not SHARED.exists():
            pytest.skip(f"the rest of {page} needs real data from {SHARED}")
        if language == "python":
            exec(compile(text, page, "exec"), names)
            continue
        for arguments in auxo_commands(text):
            run = run_auxo(*arguments)
            assert run.returncode == 0, f"auxo {shlex.join(arguments)}\n{run.stdout}{run.stderr}"


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", (ROOT / page).read_text(encoding="utf-8"), flags=re.S)
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = (ROOT / page).parent / name if name else ROOT / page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), flags=re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
