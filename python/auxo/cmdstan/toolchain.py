"""Finding CmdStan and the tools that build its programs, or installing them."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import platformdirs

from auxo.cmdstan import conda
from auxo.errors import AuxoError

OLDEST_CMDSTAN = (2, 37)
CMDSTAN_TO_INSTALL = "cmdstan=2.39"


@dataclass(frozen=True)
class Toolchain:
    cmdstan: Path
    compiler: Path
    search_path: str

    @property
    def stanc(self) -> Path:
        return self.cmdstan / "bin" / "stanc"

    @property
    def version(self) -> str:
        return ".".join(map(str, _version(self.cmdstan)))

    @property
    def environment(self) -> dict[str, str]:
        """What a build needs, so that a conda environment works without activation."""
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("MAKE", "MFLAGS"))}
        return inherited | {"CMDSTAN": str(self.cmdstan), "CXX": str(self.compiler), "PATH": self.search_path}


def cache_folder() -> Path:
    return Path(os.environ.get("AUXO_CACHE") or platformdirs.user_cache_dir("auxo")).expanduser().absolute()


@cache
def find_toolchain() -> Toolchain:
    """The CmdStan that $CMDSTAN names, or else the first usable one in the usual places."""
    if chosen := os.environ.get("CMDSTAN"):
        try:
            return _toolchain_of(Path(chosen).expanduser())
        except AuxoError as error:
            raise AuxoError(
                f"{error} Or unset CMDSTAN, and run `auxo setup` to install all that is needed."
            ) from None
    faults = []
    for cmdstan in filter(Path.is_dir, _usual_places()):
        try:
            return _toolchain_of(cmdstan)
        except AuxoError as error:
            faults.append(f"{error} Or run")
    opening = faults[0] if faults else "CmdStan was not found. Set CMDSTAN to its folder, or run"
    raise AuxoError(f"{opening} `auxo setup` to install CmdStan, make and a compiler.")


def provide_toolchain() -> Toolchain:
    """An existing toolchain, or one newly installed from conda-forge into the cache."""
    try:
        return find_toolchain()
    except AuxoError:
        if os.environ.get("CMDSTAN"):
            raise
    try:
        conda.install(cache_folder() / "toolchain", [CMDSTAN_TO_INSTALL])
    except subprocess.CalledProcessError:
        raise AuxoError(conda.FAILURE) from None
    return find_toolchain()


def _usual_places() -> Iterator[Path]:
    for prefix in filter(None, [sys.prefix, os.environ.get("CONDA_PREFIX")]):
        yield Path(prefix, "bin", "cmdstan")
    if (cache_folder() / "toolchain" / conda.RECORD).exists():  # not one whose installation was cut short
        yield cache_folder() / "toolchain" / "bin" / "cmdstan"
    # Where cmdstanpy and cmdstanr install it.
    yield from sorted(Path.home().glob(".cmdstan/cmdstan-*"), key=_version, reverse=True)


def _toolchain_of(cmdstan: Path) -> Toolchain:
    cmdstan = cmdstan.resolve()
    if not (cmdstan / "bin" / "stanc").exists() or not _version(cmdstan):
        raise AuxoError(f"{cmdstan} holds no built CmdStan. Set CMDSTAN to the folder that has bin/stanc.")
    if _version(cmdstan) < OLDEST_CMDSTAN:
        raise AuxoError(
            f"The CmdStan in {cmdstan} is too old. Use {'.'.join(map(str, OLDEST_CMDSTAN))} or later."
        )

    if not (cmdstan / "src" / "cmdstan" / "main.o").exists() and not os.access(cmdstan, os.W_OK):
        raise AuxoError(
            f"{cmdstan} is read-only and not fully built. Ask its owner to run `make build` there."
        )

    search_path = os.environ.get("PATH", os.defpath)
    compilers = [os.environ.get("CXX", ""), "g++", "clang++", "c++"]
    if (cmdstan.parents[1] / "conda-meta").is_dir():  # it was built with its environment's own compiler
        if not conda.is_plain(cmdstan):
            raise AuxoError(
                f"conda's compiler cannot work in {cmdstan.parents[1]}. Use a path without spaces."
            )
        search_path = os.pathsep.join([str(cmdstan.parent), search_path])
        own = [*cmdstan.parent.glob("*-conda-*-c++"), *cmdstan.parent.glob("*-apple-*-clang++")]
        compilers = [*map(str, sorted(own)), *compilers]
    compiler = next(filter(None, (shutil.which(name, path=search_path) for name in compilers)), None)
    make = shutil.which("make", path=search_path)
    if not (make and compiler):
        missing = [name for name, found in [("make", make), ("a C++ compiler", compiler)] if not found]
        raise AuxoError(
            f"The CmdStan in {cmdstan} needs {' and '.join(missing)} on the PATH. "
            "Install the system's build tools (build-essential on Debian and Ubuntu)."
        )
    return Toolchain(cmdstan, Path(compiler), search_path)


def _version(cmdstan: Path) -> tuple[int, ...]:
    makefile = cmdstan / "makefile"
    stated = (
        re.search(r"^CMDSTAN_VERSION := (\d+(?:\.\d+)*)", makefile.read_text(), re.M)
        if makefile.is_file()
        else None
    )
    return tuple(map(int, stated[1].split("."))) if stated else ()
