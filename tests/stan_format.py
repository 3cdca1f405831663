"""Check that every Stan file is as stanc formats it; with --write, make it so."""

import difflib
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from auxo.cmdstan.build import STAN_FOLDER
from auxo.cmdstan.toolchain import find_toolchain


def needed_includes(library):
    """stanc checks types as it formats, so a library needs those that programs include before it."""
    for program in sorted(STAN_FOLDER.glob("*.stan")):
        includes = re.findall(r"#include \S+", program.read_text())
        for position, line in enumerate(includes):
            if line.strip('">').endswith(f"/{library.name}"):
                return includes[:position]
    return []


def formatted(path):
    includes = needed_includes(path) if path.suffix == ".stanfunctions" else []
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch, path.name)
        copy.write_text("".join(f"{line}\n" for line in includes) + path.read_text())
        options = ["--auto-format", "--max-line-length=100", "--include-paths=."]
        text = subprocess.check_output([find_toolchain().stanc, *options, copy], cwd=STAN_FOLDER, text=True)
    return (text.partition(includes[-1])[2] if includes else text).strip("\n") + "\n"


if __name__ == "__main__":
    differences = []
    for path in sorted([*STAN_FOLDER.glob("*.stan"), *STAN_FOLDER.glob("functions/*.stanfunctions")]):
        text, wanted = path.read_text().rstrip("\n") + "\n", formatted(path)
        if text != wanted and "--write" in sys.argv:
            path.write_text(wanted)
        else:
            differences += difflib.unified_diff(text.splitlines(True), wanted.splitlines(True), str(path))
    sys.exit("".join(differences) or 0)
