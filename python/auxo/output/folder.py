"""Replacing a result in place, so that a failure leaves the old one and users' own files stay put."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import Any

from filelock import FileLock

from auxo.errors import AuxoError, InputError
from auxo.output.migrations import FORMAT_VERSION

MANIFEST = "run.json"
FORMAT = "auxo"
SCRATCH_PREFIX = ".auxo-"
LOCK = SCRATCH_PREFIX + "lock"
DESKTOP_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}


def read_manifest(folder: Path) -> dict[str, Any] | None:
    """The folder's run.json, or None where auxo did not write one."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError):
        return None
    if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
        return None
    if manifest.get("format_version") not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{folder} has format version {manifest.get('format_version')}, and this auxo knows up to "
            f"{FORMAT_VERSION}. Use the auxo that wrote it ({manifest.get('versions', {}).get('auxo')})."
        )
    return manifest


def write_manifest(folder: Path, manifest: dict[str, Any]) -> None:
    partial = folder / f"{SCRATCH_PREFIX}manifest"
    content = {"format": FORMAT, "format_version": FORMAT_VERSION, **manifest}
    partial.write_text(
        json.dumps(content, indent=1, ensure_ascii=False, default=_plain) + "\n",
        encoding="utf-8",
        errors="backslashreplace",
    )
    partial.replace(folder / MANIFEST)


def check_output_folder(out: str | os.PathLike[str] | None) -> None:
    """Refuse, before any work is done, a folder that cannot be written or that holds something else."""
    if out is None:
        return
    folder = Path(out).expanduser()
    nearest = next(place for place in [folder, *folder.absolute().parents] if os.path.lexists(place))
    if not nearest.is_dir():
        raise InputError(f"--out {folder}: {nearest} is a file, not a folder.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"--out {folder}: {nearest} is not writable.")
    if nearest != folder:
        return
    manifest = read_manifest(folder)
    if manifest is None:
        if any(not (e.name.startswith(SCRATCH_PREFIX) or e.name in DESKTOP_LITTER) for e in folder.iterdir()):
            raise InputError(
                f"--out {folder} holds files that auxo did not write. Name a new or empty folder."
            )
    elif "written" not in manifest:
        raise InputError(
            f"--out {folder} is a part of the result in the folder above it. Name another folder."
        )


@contextmanager
def replacing(out: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield an empty folder, whose files replace the last result in `out` once the block succeeds.

    The block must write a manifest there.
    """
    check_output_folder(out)
    folder = Path(out).expanduser()
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(folder / LOCK):
            for abandoned in folder.glob(f"{SCRATCH_PREFIX}staging-*"):
                shutil.rmtree(abandoned)
            with tempfile.TemporaryDirectory(prefix=f"{SCRATCH_PREFIX}staging-", dir=folder) as staging:
                yield Path(staging)
                _publish(Path(staging), folder)
    except BaseException as error:
        if is_new and {entry.name for entry in folder.iterdir()} <= {LOCK}:
            shutil.rmtree(folder, ignore_errors=True)
        if isinstance(error, OSError):
            raise AuxoError(
                f"The result could not be written to {folder}: {error.strerror or error}."
            ) from error
        raise


def _publish(staging: Path, folder: Path) -> None:
    manifest = read_manifest(staging)
    assert manifest is not None
    new = {path.relative_to(staging).as_posix() for path in staging.rglob("*") if path.is_file()} - {MANIFEST}
    old = {name for name in (read_manifest(folder) or {}).get("written", []) if _stays_inside(name)}
    for name in sorted(new - old):
        if os.path.lexists(folder / name):
            raise InputError(
                f"{folder / name} was not written by auxo, and the result needs its name. Move it."
            )
    write_manifest(staging, manifest | {"written": sorted(new)})

    # From here until the last rename the folder is known as ours, but does not load.
    write_manifest(folder, {"unfinished": True, "written": sorted(old | new)})
    for name in sorted(old, key=_manifests_last, reverse=True):
        (folder / name).unlink(missing_ok=True)
    for parent in sorted(
        {parent for name in old for parent in PurePosixPath(name).parents[:-1]}, reverse=True
    ):
        with suppress(OSError):  # it holds something of the user's
            (folder / parent).rmdir()
    for name in [*sorted(new, key=_manifests_last), MANIFEST]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (staging / name).replace(folder / name)


def _manifests_last(name: str) -> tuple[bool, int]:
    return PurePosixPath(name).name == MANIFEST, -name.count("/")


def _stays_inside(name: str) -> bool:
    return not PurePosixPath(name).is_absolute() and ".." not in PurePosixPath(name).parts


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"{type(value).__name__} cannot be stored in {MANIFEST}")
