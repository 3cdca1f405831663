"""The files of a result, and reading them back. Whatever concerns one person goes below people/."""

import os
import platform
import re
import sys
import time
import zlib
from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import auxo
from auxo.errors import InputError
from auxo.figures import Figure, drawing
from auxo.output.draws import read_draws, write_draws
from auxo.output.folder import MANIFEST, read_manifest, replacing, write_manifest
from auxo.output.migrations import upgrade
from auxo.report import render_report
from auxo.tables.write import column_kinds, read_own_csv, write_csv

if TYPE_CHECKING:
    from auxo.result import Result

PEOPLE = "people"
RECORDED_LIBRARIES = ["numpy", "pandas", "scipy", "cmdstanpy", "arviz_stats", "plotnine", "numba"]


def save(result: "Result", out: str | os.PathLike[str], formats: Sequence[str]) -> None:
    began = time.perf_counter()
    with replacing(out) as root:
        places = list(_places(result, Path(), illustrated=bool(formats)))
        figures = {
            where: {
                root / (PEOPLE if figure.shows_people else "") / where / "figures" / safe_name(name): figure
                for name, figure in (part.figures() if illustrated else {}).items()
            }
            for part, where, illustrated in places
        }
        with drawing({stem: figure for own in figures.values() for stem, figure in own.items()}, formats):
            manifests = [_write_data(part, root / where, root / PEOPLE / where) for part, where, _ in places]

        pictures: dict[int, list[tuple[Figure, bytes]]] = {
            id(part): [
                (figure, Path(f"{stem}.png").read_bytes())
                for stem, figure in figures[where].items()
                if not figure.shows_people
            ]
            for part, where, _ in places
        }
        for (part, where, _), manifest in zip(places, manifests, strict=True):
            page = render_report(part, lambda shown: pictures[id(shown)])
            (root / where / "report.html").write_text(page, encoding="utf-8", errors="replace")
            write_manifest(root / where, manifest | {"seconds_saving": time.perf_counter() - began})


def load(path: str | os.PathLike[str]) -> "Result":
    """Read a result back. One that was sent on without people/ loads without its tables of people."""
    folder = Path(path).expanduser()
    manifest = read_manifest(folder)
    if manifest is None:
        reason = f"it has no {MANIFEST} written by auxo" if folder.is_dir() else "there is no such folder"
        raise InputError(f"{folder} is not a saved result: {reason}.")
    if manifest.get("unfinished"):
        raise InputError(f"{folder} was interrupted while it was being written. Run the command again.")
    if "kind" not in manifest:
        raise InputError(f"{folder} holds exported programs, not a result.")
    stored, people = manifest["contents"], folder / manifest["people_folder"]
    has_people = people.is_dir()

    def whole(place: Path, name: str) -> Path:
        size = stored["people_bytes" if place is people else "bytes"][name]
        if not (place / name).is_file() or (place / name).stat().st_size != size:
            raise InputError(
                f"{place / name} is missing or has changed since it was written, so it is not loaded."
            )
        return place / name

    def tables(place: Path, kinds: dict[str, dict[str, str]]) -> dict[str, Any]:
        return {name: read_own_csv(whole(place, f"{name}.csv"), columns) for name, columns in kinds.items()}

    groups = read_draws(whole(folder, "draws.nc"), stored["draws"]) if stored["draws"] else {}
    files = {
        name: whole(*_file_place(name, folder, people)).read_bytes().decode()
        for name in stored["files"]
        if has_people or not name.startswith(f"{PEOPLE}/")
    }
    shared_tables = tables(folder, stored["tables"])
    upgrade(manifest, files, shared_tables)
    return _result_class(manifest, folder)(
        info=manifest["info"],
        tables=shared_tables,
        people=tables(people, stored["people"]) if has_people else {},
        draws=groups.get("posterior", {}),
        sample_stats=groups.get("sample_stats", {}),
        people_arrays={
            name: np.load(whole(people, f"{name}.npy")) for name in stored["people_arrays"] if has_people
        },
        problems=manifest["problems"],
        notes=manifest["notes"],
        files=files,
        parts={name: load(folder / where) for name, where in stored["parts"].items()},
    )


def safe_name(label: str) -> str:
    """A file name for a user's label; a checksum keeps apart labels that lose characters."""
    name = re.sub(r"[^\w=+.,-]|^[.-]|\.$", "_", label)[:60]
    name = name.encode(sys.getfilesystemencoding(), "replace").decode().replace("?", "_")
    is_reserved = name.casefold() in {PEOPLE, "figures", ""}
    return name if name == label and not is_reserved else f"{name}-{zlib.crc32(label.encode()):08x}"


def _places(result: "Result", where: Path, illustrated: bool) -> Iterator[tuple["Result", Path, bool]]:
    yield result, where, illustrated
    for name, part in result.parts.items():
        yield from _places(
            part, where / safe_name(result.part_name(name)), illustrated and result.shows_parts
        )


def _file_place(name: str, folder: Path, people: Path) -> tuple[Path, str]:
    return (people, name.removeprefix(f"{PEOPLE}/")) if name.startswith(f"{PEOPLE}/") else (folder, name)


def _write_data(result: "Result", folder: Path, people: Path) -> dict[str, Any]:
    """Write everything but the figures and the report, and return the manifest."""
    written: dict[Path, list[str]] = {folder: [], people: []}

    def new_file(place: Path, name: str) -> Path:
        (place / name).parent.mkdir(parents=True, exist_ok=True)
        written[place].append(name)
        return place / name

    folder.mkdir(parents=True, exist_ok=True)
    for name, table in result.tables.items():
        if "id" in table.columns:
            raise ValueError(f"Table {name!r} names people, so it belongs in Result.people.")
        write_csv(table, new_file(folder, f"{name}.csv"))
    for name, table in result.people.items():
        write_csv(table, new_file(people, f"{name}.csv"))
    for name, values in result.people_arrays.items():
        np.save(new_file(people, f"{name}.npy"), values, allow_pickle=False)
    for name, text in result.files.items():
        new_file(*_file_place(name, folder, people)).write_bytes(text.encode())
    groups = {
        title: g for title, g in [("posterior", result.draws), ("sample_stats", result.sample_stats)] if g
    }
    if groups:
        write_draws(groups, new_file(folder, "draws.nc"))

    sizes = {
        place: {name: (place / name).stat().st_size for name in names} for place, names in written.items()
    }
    return {
        "kind": result.kind,
        "module": type(result).__module__,
        "sound": result.sound,
        "problems": result.problems,
        "notes": result.notes,
        "info": result.info,
        "versions": _versions(),
        "people_folder": Path(os.path.relpath(people, folder)).as_posix(),
        "contents": {
            "tables": {name: column_kinds(table) for name, table in result.tables.items()},
            "people": {name: column_kinds(table) for name, table in result.people.items()},
            "people_arrays": list(result.people_arrays),
            "draws": {title: list(group) for title, group in groups.items()},
            "files": list(result.files),
            "parts": {name: safe_name(result.part_name(name)) for name in result.parts},
            "bytes": sizes[folder],
            "people_bytes": sizes[people],
        },
    }


def _versions() -> dict[str, str]:
    used = [name for name in RECORDED_LIBRARIES if name in sys.modules]
    libraries = {name: getattr(sys.modules[name], "__version__", "unknown") for name in used}
    return {"auxo": auxo.__version__, "python": platform.python_version(), **libraries}


def _result_class(manifest: dict[str, Any], folder: Path) -> type["Result"]:
    from auxo.result import KINDS

    if manifest["kind"] not in KINDS and manifest["module"].startswith("auxo."):
        import_module(manifest["module"])
    if manifest["kind"] not in KINDS:
        raise InputError(
            f"{folder} holds a result of kind {manifest['kind']!r}, which this auxo does not know."
        )
    return KINDS[manifest["kind"]]
