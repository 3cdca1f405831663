"""Compiling each Stan program once, into a locked cache outside the package."""

import hashlib
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import platformdirs

from auxo.cmdstan.processes import Command, cores, run_all
from auxo.cmdstan.toolchain import find_toolchain
from auxo.errors import AuxoError
from auxo.progress import stage

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the programs inside the package; a checkout has them at its top level.
STAN_FOLDER = _PACKAGE / "stan" if (_PACKAGE / "stan").is_dir() else _PACKAGE.parents[1] / "stan"
BYTES_PER_BUILD = 3.5e9
# cmdstanpy builds in a process of its own, which an interrupt can end together with the compiler.
_COMPILE = "import sys, cmdstanpy; cmdstanpy.compile_stan_file(sys.argv[1], stanc_options={'O1': True})"


@dataclass(frozen=True)
class Program:
    name: str
    path: Path
    executable: Path

    @property
    def source(self) -> str:
        return expand(self.path)


def cache_folder() -> Path:
    return Path(os.environ.get("AUXO_CACHE") or platformdirs.user_cache_dir("auxo"))


def program_names() -> list[str]:
    return sorted(path.stem for path in STAN_FOLDER.glob("*.stan"))


@cache
def expand(path: Path, *, comments: bool = True) -> str:
    """The program as one self-contained text."""
    steps = "includes" if comments else "includes,strip-comments"
    options = ["--auto-format", "--max-line-length=100", f"--canonicalize={steps}", "--include-paths=."]
    stanc = subprocess.run(
        [find_toolchain().stanc, *options, path.resolve()], cwd=STAN_FOLDER, capture_output=True, text=True
    )
    if stanc.returncode:
        raise AuxoError(f"stanc cannot read {path}:\n{stanc.stderr}")
    return stanc.stdout


def build(*programs: str | Path) -> list[Program]:
    """The programs, named as in stan/ or given by path. Those not in the cache compile side by side."""
    located = [
        _locate(p if isinstance(p, Path) else STAN_FOLDER / f"{p}.stan", cache_folder()) for p in programs
    ]
    if missing := {program for program in located if not program.executable.exists()}:
        try:
            _compile(sorted(missing, key=lambda program: program.executable))  # one lock order, no deadlock
        except OSError as error:
            raise AuxoError(
                f"Cannot build in {cache_folder()} ({error.strerror}). Set AUXO_CACHE to a writable folder."
            ) from error
    return located


@cache
def _locate(path: Path, folder: Path) -> Program:
    toolchain, source = find_toolchain(), expand(path, comments=False)
    tools = [(str(tool), tool.stat().st_size) for tool in (toolchain.stanc, toolchain.compiler)]
    settings = toolchain.cmdstan / "make" / "local"
    flags = [os.environ.get(name, "") for name in ("CXXFLAGS", "CPPFLAGS", "LDFLAGS")]
    identity = (source, _COMPILE, tools, settings.read_text() if settings.exists() else "", flags)
    key = hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
    return Program(path.stem, path, folder / "programs" / f"{path.stem}-{key}")


def _compile(programs: list[Program]) -> None:
    from filelock import FileLock

    folder = programs[0].executable.parent
    folder.mkdir(parents=True, exist_ok=True)
    names = ", ".join(program.name for program in programs)
    with stage(f"Compiling {names} (once only; two or three minutes each)"), ExitStack() as held:
        for program in programs:
            held.enter_context(FileLock(f"{program.executable}.lock"))
        programs = [program for program in programs if not program.executable.exists()]
        work = Path(held.enter_context(tempfile.TemporaryDirectory(dir=folder)))
        commands = []
        for program in programs:
            source = work / f"{program.name}.stan"
            source.write_text(program.source)
            arguments = [sys.executable, "-c", _COMPILE, str(source)]
            commands.append(Command(arguments, source.with_suffix(".log"), find_toolchain().environment))
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        statuses = run_all(commands, at_once=max(1, min(cores(), int(memory / BYTES_PER_BUILD))))
        for program, status in zip(programs, statuses, strict=True):
            if status == 0:
                (work / program.name).replace(program.executable)
        for program, command, status in zip(programs, commands, statuses, strict=True):
            if status:
                raise AuxoError(
                    f"{program.name}.stan did not compile:\n{command.console.read_text()[-3000:]}"
                )
