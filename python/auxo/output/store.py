"""The files of a result. Whatever concerns one person, or too few, goes below people/."""

import platform
import re
import sys
import time
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import auxo
from auxo.figures import Figure, drawing
from auxo.output.disclosure import Rule
from auxo.output.draws import write_draws
from auxo.output.folder import OutputFolder
from auxo.output.manifest import PEOPLE, write_manifest
from auxo.output.shareable import WHOLE, shareable
from auxo.report import render_report
from auxo.tables.write import column_kinds, write_csv

if TYPE_CHECKING:
    from auxo.result import Result

RECORDED_LIBRARIES = ["numpy", "pandas", "scipy", "cmdstanpy", "arviz_stats", "plotnine", "numba"]


@dataclass(frozen=True, eq=False)
class _Place:
    """A result or one of its parts, with its folders and its figures by path."""

    result: "Result"
    folder: Path
    people: Path
    figures: dict[Path, Figure]
    reported: bool


def save(result: "Result", out: OutputFolder, formats: Sequence[str], rule: Rule) -> None:
    began, shared = time.perf_counter(), shareable(result, rule)
    with out.replacing() as root:
        people, drawn = root / PEOPLE, bool(formats)
        places = list(_places(shared.result if shared.withheld else result, root, people, drawn, True))
        extras = {place: {"whole_in_people": bool(shared.withheld)} for place in places}
        if shared.withheld:
            places += _places(result, people / WHOLE, people, drawn, shared.lacks_an_answer)
        with drawing({stem: figure for place in places for stem, figure in place.figures.items()}, formats):
            manifests = [_write_data(place.result, place.folder, place.people) for place in places]

        pictures: dict[int, list[tuple[Figure, bytes]]] = {
            id(place.result): [
                (figure, Path(f"{stem}.png").read_bytes())
                for stem, figure in place.figures.items()
                if not figure.shows_people
            ]
            for place in places
        }
        for place, manifest in zip(places, manifests, strict=True):
            if place.reported:
                page = render_report(place.result, lambda shown: pictures[id(shown)])
                (place.folder / "report.html").write_text(page, encoding="utf-8", errors="replace")
            saving = {"min_people": rule.min_people, "seconds_saving": time.perf_counter() - began}
            write_manifest(place.folder, manifest | extras.get(place, {}) | saving)


def safe_name(label: str) -> str:
    """A file name for a user's label; a checksum keeps apart labels that lose characters."""
    name = re.sub(r"[^\w=+.,-]|^[.-]|\.$", "_", label)[:60]
    name = name.encode(sys.getfilesystemencoding(), "replace").decode().replace("?", "_")
    is_reserved = name.casefold() in {PEOPLE, WHOLE, "figures", ""}
    return name if name == label and not is_reserved else f"{name}-{zlib.crc32(label.encode()):08x}"


def _places(result: "Result", folder: Path, people: Path, drawn: bool, reported: bool) -> Iterator[_Place]:
    figures = {
        (people if figure.shows_people else folder) / "figures" / safe_name(name): figure
        for name, figure in (result.figures() if drawn else {}).items()
        if reported or figure.shows_people
    }
    yield _Place(result, folder, people, figures, reported)
    for name, part in result.parts.items():
        own = safe_name(result.part_name(name))
        yield from _places(part, folder / own, people / own, drawn and result.shows_parts, reported)


def file_place(name: str, folder: Path, people: Path) -> tuple[Path, str]:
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
        new_file(*file_place(name, folder, people)).write_bytes(text.encode())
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
