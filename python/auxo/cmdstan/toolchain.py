"""Finding CmdStan and the C++ compiler that builds its programs."""

import os
import shutil
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from auxo.errors import AuxoError


@dataclass(frozen=True)
class Toolchain:
    cmdstan: Path
    compiler: Path
    search_path: str

    @property
    def stanc(self) -> Path:
        return self.cmdstan / "bin" / "stanc"

    @property
    def environment(self) -> dict[str, str]:
        """What a build needs, so that a conda environment works without activation."""
        inherited = {
            name: value for name, value in os.environ.items() if not name.startswith(("MAKE", "MFLAGS"))
        }
        return inherited | {"CMDSTAN": str(self.cmdstan), "CXX": str(self.compiler), "PATH": self.search_path}


@cache
def find_toolchain() -> Toolchain:
    programs = Path(sys.prefix) / "bin"
    cmdstan = Path(os.environ.get("CMDSTAN") or programs / "cmdstan")
    if not (cmdstan / "bin" / "stanc").exists():
        raise AuxoError(f"There is no CmdStan in {cmdstan}. Run `auxo setup` to install one.")
    search_path = os.pathsep.join([str(programs), os.environ.get("PATH", "")])
    compiler = next(programs.glob("*-conda-*-c++"), None) or shutil.which("c++")
    if compiler is None:
        raise AuxoError("There is no C++ compiler. Run `auxo setup` to install one.")
    return Toolchain(cmdstan, Path(compiler), search_path)
