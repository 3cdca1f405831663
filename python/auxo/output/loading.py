"""Reading a saved result back, from nothing but its own folder."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from auxo.errors import InputError
from auxo.output.destination import PathLike, is_as_written, is_inside
from auxo.output.draws import read_draws
from auxo.output.manifest import MANIFEST, PEOPLE, read_manifest, written_files
from auxo.output.migrations import Manifest, upgrade
from auxo.output.shareable import WHOLE
from auxo.output.store import file_place
from auxo.tables.write import read_own_csv

if TYPE_CHECKING:
    from auxo.result import Result


def load(path: PathLike) -> "Result":
    """Read a result back. Without people/, it lacks its tables of people and whatever was withheld."""
    folder = Path(path).expanduser()
    manifest = _manifest(folder)
    try:
        return _Reader(folder.resolve(), manifest).result(folder.resolve(), manifest)
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, EOFError, ImportError, OSError) as error:
        raise InputError(f"{folder} is damaged, so it is not loaded ({error!r}).") from error


def _manifest(folder: Path) -> Manifest:
    manifest = read_manifest(folder)
    if manifest is None:
        reason = f"it has no {MANIFEST} written by auxo" if folder.is_dir() else "there is no such folder"
        raise InputError(f"{folder} is not a saved result: {reason}.")
    if manifest.get("unfinished"):
        raise InputError(f"{folder} was interrupted while it was being written. Run the command again.")
    if "kind" not in manifest:
        raise InputError(f"{folder} holds exported programs, not a result.")
    return manifest


class _Reader:
    def __init__(self, folder: Path, manifest: Manifest) -> None:
        """A part keeps its people with those of the result that wrote it, which is then the root."""
        self.root, self.written = folder, written_files(folder, manifest)
        for parent in () if "written" in manifest else folder.parents:
            if folder / MANIFEST in (written := written_files(parent, read_manifest(parent) or {})):
                self.root, self.written = parent, written
                break

    def result(self, folder: Path, manifest: Manifest) -> "Result":
        place = folder.relative_to(self.root)
        if manifest.get("whole_in_people") and (self.root / PEOPLE).is_dir():
            return self._part(self.root / PEOPLE / WHOLE / place)
        stored = manifest["contents"]
        people = self.root.joinpath(PEOPLE, *place.parts[2 * (place.parts[:2] == (PEOPLE, WHOLE)) :])
        has_people = (self.root / PEOPLE).is_dir()

        def whole(where: Path, name: str) -> Path:
            path, size = where / name, stored["people_bytes" if where is people else "bytes"][name]
            self._check_inside(path, where)
            if not (is_as_written(path, [size]) and is_as_written(path, self.written.get(path, []))):
                raise InputError(
                    f"{path} is missing or has changed since it was written, so it is not loaded."
                )
            return path

        def tables(where: Path, kinds: dict[str, dict[str, str]]) -> dict[str, Any]:
            return {name: read_own_csv(whole(where, f"{name}.csv"), own) for name, own in kinds.items()}

        groups = read_draws(whole(folder, "draws.nc"), stored["draws"]) if stored["draws"] else {}
        files = {
            name: whole(*file_place(name, folder, people)).read_bytes().decode()
            for name in stored["files"]
            if has_people or not name.startswith(f"{PEOPLE}/")
        }
        shared_tables = tables(folder, stored["tables"])
        upgrade(manifest, files, shared_tables)
        for where in stored["parts"].values():
            self._check_inside(folder / where, folder)
        return _result_class(manifest, folder)(
            info=dict(manifest["info"]),
            tables=shared_tables,
            people=tables(people, stored["people"]) if has_people else {},
            draws=groups.get("posterior", {}),
            sample_stats=groups.get("sample_stats", {}),
            people_arrays={
                name: np.load(whole(people, f"{name}.npy")) for name in stored["people_arrays"] if has_people
            },
            problems=list(manifest["problems"]),
            notes=list(manifest["notes"]),
            files=files,
            parts={name: self._part(folder / where) for name, where in stored["parts"].items()},
        )

    def _part(self, folder: Path) -> "Result":
        self._check_inside(folder, self.root)
        return self.result(folder, _manifest(folder))

    def _check_inside(self, path: Path, folder: Path) -> None:
        below = path.relative_to(folder).parts if path.is_relative_to(folder) else ()
        if not below or ".." in below or not is_inside(path, self.root):
            raise InputError(f"{self.root} is damaged, so it is not loaded: {path} leads out of its folder.")


def _result_class(manifest: Manifest, folder: Path) -> type["Result"]:
    from auxo.result import KINDS

    module = manifest["module"]
    if manifest["kind"] not in KINDS and module.startswith("auxo.") and "__" not in module:
        import_module(module)
    if manifest["kind"] not in KINDS:
        raise InputError(
            f"{folder} holds a result of kind {manifest['kind']!r}, which this auxo does not know."
        )
    return KINDS[manifest["kind"]]
