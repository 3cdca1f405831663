"""run.json, and the record of which files in a folder are auxo's."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from auxo.errors import InputError
from auxo.output.destination import SCRATCH_PREFIX, Marks, is_inside
from auxo.output.migrations import FORMAT_VERSION, Manifest

MANIFEST = "run.json"
FORMAT = "auxo"
PEOPLE = "people"
# The names of the files in people/ can hold a rare label, so their record is kept with them.
PEOPLE_RECORD = f"{PEOPLE}/written.json"
COMMAND_OF_KIND = {
    "divergence": "diverge",
    "comparison": "compare",
    "forecast": "forecast fit",
    "forecast-check": "forecast check",
    "clusters": "cluster",
    "inspection": "inspect",
    **{study: f"study {study}" for study in ("power", "calibration", "sample-size-bias")},
}


def read_json(path: Path) -> dict[str, Any]:
    """Empty where the file is missing or is no JSON object."""
    try:
        content = json.loads(path.read_bytes()) if path.is_file() and not path.is_symlink() else {}
    except (PermissionError, ValueError):
        return {}
    return content if isinstance(content, dict) else {}


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    partial = path.with_name(f"{SCRATCH_PREFIX}partial-{os.getpid()}")
    text = json.dumps(content, indent=1, ensure_ascii=False, default=_plain)
    try:
        partial.write_text(text + "\n", encoding="utf-8", errors="backslashreplace")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read_manifest(folder: Path) -> Manifest | None:
    """The folder's run.json, or None where auxo did not write one."""
    manifest = read_json(folder / MANIFEST)
    if manifest.get("format") != FORMAT:
        return None
    if manifest.get("format_version") not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{folder} has format version {manifest.get('format_version')}, and this auxo knows up to "
            f"{FORMAT_VERSION}. Use the auxo that wrote it, which its {MANIFEST} names."
        )
    return manifest


def write_manifest(folder: Path, manifest: Manifest) -> None:
    content = {"format": FORMAT, "format_version": FORMAT_VERSION, **manifest}
    content = json.loads(json.dumps(content, default=_plain))
    write_json(folder / MANIFEST, content | {"checksum": _own_checksum(content)})


def is_edited(manifest: Manifest) -> bool:
    return "checksum" in manifest and manifest["checksum"] != _own_checksum(manifest)


def command_of(folder: Path, manifest: Manifest) -> str:
    """The command that wrote the folder. Formats 1 and 2 give only the kind of their result."""
    if "made_by" in manifest:
        return str(manifest["made_by"])
    kind = str(manifest.get("kind", "export"))
    if kind.endswith("strata"):
        parts = [read_json(path) for path in written_files(folder, manifest) if path.name == MANIFEST]
        kind = str(parts[0].get("kind")) if parts else kind
    return COMMAND_OF_KIND.get(kind, kind)


def written_files(folder: Path, manifest: Manifest) -> dict[Path, Marks]:
    """The files that auxo wrote here. Whatever a damaged record says, none lies outside the folder."""
    record = manifest.get("written")
    marks: dict[Path, Marks] = {}
    if isinstance(record, dict):
        record = record | read_json(folder / PEOPLE_RECORD)
        marks = {folder / name: own for name, own in record.items() if isinstance(own, list)}
    elif isinstance(record, list):
        marks = _sizes(folder, [folder / str(name) for name in record])
    return {path: own for path, own in marks.items() if is_inside(path.parent, folder) and path.name != ".."}


def _sizes(folder: Path, paths: list[Path]) -> dict[Path, Marks]:
    """Formats 1 and 2 know the sizes of their tables and draws, and only the names of the rest."""
    sizes: dict[Path, Marks] = {}
    for place in [folder, *(p.parent for p in paths if p.name == MANIFEST and is_inside(p, folder))]:
        contents = read_json(place / MANIFEST).get("contents")
        people = folder / PEOPLE / place.relative_to(folder)
        for where, key in [(place, "bytes"), (people, "people_bytes")]:
            if isinstance(contents, dict) and isinstance(contents.get(key), dict):
                sizes |= {where / name: [size] for name, size in contents[key].items()}
    return {path: sizes.get(path, []) for path in paths}


def _own_checksum(manifest: Manifest) -> str:
    content = {name: value for name, value in manifest.items() if name != "checksum"}
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"{type(value).__name__} cannot be stored in {MANIFEST}")
