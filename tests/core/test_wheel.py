"""Every command runs from a read-only wheel install, outside the checkout and under a path with spaces."""

import ast
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions

from auxo.cmdstan.build import build, program_names
from auxo.cmdstan.toolchain import find_toolchain
from support import ROOT, as_ordinary_user

COMMANDS = """
setup
export --out programs
simulate cohort --people 200 --cases 80 --out cohort.csv
inspect cohort.csv
diverge cohort.csv --outcome bmi --group group --model II --out fit
diverge cohort.csv --outcome bmi --group group --model smooth --figures none --out other
compare fit other
score fit cohort.csv --out scores.csv
export fit --out one
study power --sizes 50/50 --replicates 2 --model II --figures none --out power
simulate register --children 300 --out register.csv --target target.csv
forecast fit register.csv --figures none --out forecast
forecast predict forecast target.csv --out predictions.csv
forecast check forecast target.csv --figures none --out check
simulate clusters --children 60 --out children.csv
cluster children.csv --outcome haz --knots 2 --figures none --out clusters
classify clusters children.csv --out classes.csv
"""
# One process for all but the first, to spare the imports.
RUN_ALL = """
import shlex, sys, auxo.cli
print(auxo.__file__, file=sys.stderr)
sys.exit(next((line for line in sys.argv[1:] if auxo.cli.main(shlex.split(line)) != 0), 0))
"""


def test_every_command_runs_from_the_wheel(public_folder):
    venv, cache = public_folder / "venv", public_folder / "cache"
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run(
        [*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", public_folder, ROOT], check=True
    )
    # The libraries and the compiled programs are borrowed, since fetching and building them takes minutes.
    subprocess.run(
        [sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", venv], check=True
    )
    install = ["install", "--no-deps", "--ignore-installed", *public_folder.glob("*.whl")]
    subprocess.run([*pip, "--python", venv / "bin" / "python", *install], check=True)
    subprocess.run(["chmod", "-R", "a+rX,a-w", venv], check=True)
    (cache / "programs").mkdir(parents=True)
    for program in build(*program_names()):
        shutil.copy(program.executable, cache / "programs")
    subprocess.run(["chmod", "-R", "a+rwX", cache], check=True)

    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "PYTHON"))}
    paths = {"AUXO_CACHE": cache, "HOME": public_folder, "CMDSTAN": find_toolchain().cmdstan}
    options = {"env": inherited | paths, "cwd": public_folder, "capture_output": True, "text": True}
    first, *others = COMMANDS.strip().splitlines()
    for command in [[venv / "bin/auxo", *shlex.split(first)], [venv / "bin/python", "-c", RUN_ALL, *others]]:
        run = subprocess.run(command, **options, **as_ordinary_user())
        assert run.returncode == 0, run.stderr
    assert run.stderr.startswith(str(venv))
    assert "Compiling" not in run.stderr
    assert (public_folder / "fit" / "report.html").exists()


def test_every_imported_library_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [name for names in project.get("optional-dependencies", {}).values() for name in names]
    declared = {re.match(r"[\w-]+", requirement)[0] for requirement in project["dependencies"] + extras}
    imported = set()
    for path in (ROOT / "python").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = (
                    [alias.name for alias in node.names] if isinstance(node, ast.Import) else [node.module]
                )
                imported |= {name.split(".")[0] for name in names}
    providers = packages_distributions()
    libraries = imported - sys.stdlib_module_names - {"auxo"}
    assert {providers[name][0].lower().replace("_", "-") for name in libraries} <= declared
