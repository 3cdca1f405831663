"""Installing conda-forge packages into a folder, with whichever installer the machine has.

The Makefile runs this file before any environment exists, so it needs only the standard library of an old
Python: `python3 conda.py FOLDER [environment.yml] [PACKAGE]...`
"""

from __future__ import annotations

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

RECORD = "auxo-packages.txt"
WITH_RATTLER = """
import asyncio, sys
sys.path.insert(0, sys.argv[1])
import rattler

async def install(prefix, packages):
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], packages, virtual_packages=machine)
    await rattler.install(records, prefix, show_progress=False)

asyncio.run(install(sys.argv[2], sys.argv[3:]))
sys.stdout.flush()
__import__("os")._exit(0)  # rattler's threads can crash an orderly exit
"""


def listed_packages(environment_file: Path) -> list[str]:
    dependencies = environment_file.read_text().partition("dependencies:")[2]
    return re.findall(r"^\s*-\s*([^\s#]+)", dependencies, flags=re.MULTILINE)


def install(prefix: Path, packages: list[str]) -> None:
    """Create the environment or add to it; nothing is done when it was last made from these packages."""
    prefix = _plain_home(prefix)
    record, wanted = prefix / RECORD, "\n".join(packages) + "\n"
    with open(f"{prefix}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if record.exists() and record.read_text() == wanted:
            return
        print(f"Installing packages from conda-forge into {prefix}", file=sys.stderr)
        installer = next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])), None)
        if installer:
            action = "install" if (prefix / "conda-meta").exists() else "create"
            options = ["--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
            subprocess.run([installer, action, *options, "--prefix", str(prefix), *packages], check=True)
        else:
            _install_with_rattler(prefix, packages)
        record.write_text(wanted)


def is_plain(path: Path) -> bool:
    """conda writes its folder unquoted into the compiler's settings, where a space would break them."""
    return re.fullmatch(r"[\w/.+@-]+", str(path)) is not None


def _plain_home(prefix: Path) -> Path:
    """The folder itself, or else one with a plain name, to which it becomes a link."""
    prefix.parent.mkdir(parents=True, exist_ok=True)
    if is_plain(prefix.resolve()):
        prefix.resolve().parent.mkdir(parents=True, exist_ok=True)
        return prefix.resolve()
    homes = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "auxo"
    if not is_plain(homes):
        homes = Path(f"/var/tmp/auxo-{os.getuid()}")
    homes.mkdir(mode=0o700, parents=True, exist_ok=True)
    if homes.lstat().st_uid != os.getuid():
        raise PermissionError(f"{homes} is someone else's. Set XDG_CACHE_HOME to a folder without spaces.")
    home = homes / f"environment-{hashlib.sha256(bytes(prefix.resolve())).hexdigest()[:12]}"
    prefix.symlink_to(home)
    return home


def _install_with_rattler(prefix: Path, packages: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        python, library = sys.executable, os.path.join(scratch, "library")
        if subprocess.run([python, "-m", "pip", "--version"], capture_output=True).returncode:
            subprocess.run([python, "-m", "venv", scratch], check=True)
            python = os.path.join(scratch, "bin", "python")
        subprocess.run(
            [python, "-m", "pip", "install", "--quiet", "--target", library, "py-rattler"],
            check=True,
            env=dict(os.environ, PIP_ROOT_USER_ACTION="ignore"),
        )
        subprocess.run([python, "-c", WITH_RATTLER, library, str(prefix), *packages], check=True)


FAILURE = (
    "The packages could not be installed; the installer's own message is above. This step needs the network, "
    "and either micromamba, mamba, conda or a Python with pip."
)

if __name__ == "__main__":
    folder, *names = sys.argv[1:]
    try:
        install(
            Path(folder),
            [p for n in names for p in (listed_packages(Path(n)) if n.endswith(".yml") else [n])],
        )
    except subprocess.CalledProcessError:
        sys.exit(FAILURE)
