"""Replacing a result in place, so that a failure leaves the old one and users' own files stay put."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from auxo.errors import AuxoError
from auxo.output.destination import INSIST, SCRATCH_PREFIX, Destination, Marks, checksum, is_inside
from auxo.output.manifest import (
    MANIFEST,
    PEOPLE,
    PEOPLE_RECORD,
    command_of,
    is_edited,
    read_json,
    read_manifest,
    write_json,
    write_manifest,
    written_files,
)
from auxo.output.migrations import Manifest

LOCK = SCRATCH_PREFIX + "lock"
STAGING = SCRATCH_PREFIX + "staging-"
DESKTOP_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}


class OutputFolder(Destination):
    def check(self) -> dict[Path, Marks]:
        """Refuse, before any work is done, unless all that would be lost may be. Returns those files."""
        folder = self.path
        self._check_writable(folder)
        manifest = read_manifest(folder)
        if manifest is None:
            self._check_replaceable([folder / MANIFEST] * self.overwrite, {})
            if not self.overwrite and folder.is_dir() and _holds_files(folder):
                raise self.refusal(
                    " holds files that auxo did not write. Name a new or empty folder, or give --overwrite "
                    "to write among them."
                )
            return {}
        if "written" not in manifest:
            raise self.refusal(" is a part of the result in the folder above it. Name another folder.")
        earlier, written = command_of(folder, manifest), written_files(folder, manifest)
        self._check_replaceable(written, written)
        if earlier != self.command and not self.overwrite:
            raise self.refusal(f" holds the output of `auxo {earlier}`, which would be lost. {INSIST}")
        if is_edited(manifest) and not self.overwrite:
            raise self.refusal(f" has a {MANIFEST} that has changed since auxo wrote it. {INSIST}")
        return written

    @contextmanager
    def replacing(self) -> Iterator[Path]:
        """Yield an empty folder, whose files replace the last result once the block succeeds.

        The block must write a manifest there. It is below people/, so that a kill leaves no one outside.
        """
        self.check()
        folder, people = self.path, self.path / PEOPLE
        is_new = not folder.exists()
        folder.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(folder / LOCK):
                for abandoned in [*folder.glob(f"{STAGING}*"), *people.glob(f"{STAGING}*")]:
                    shutil.rmtree(abandoned)
                people.mkdir(exist_ok=True)
                try:
                    with tempfile.TemporaryDirectory(prefix=STAGING, dir=people) as staging:
                        yield Path(staging)
                        self._publish(Path(staging))
                finally:
                    self._remove_empty([people])
        except BaseException as error:
            if is_new and {entry.name for entry in folder.iterdir()} <= {LOCK}:
                shutil.rmtree(folder, ignore_errors=True)
            if isinstance(error, OSError):
                raise AuxoError(
                    f"The result could not be written to {folder}: {error.strerror or error}."
                ) from error
            raise

    def _publish(self, staging: Path) -> None:
        folder, manifest = self.path, read_manifest(staging)
        assert manifest is not None
        staged = {
            folder / path.relative_to(staging): path
            for path in staging.rglob("*")
            if path.is_file() and path != staging / MANIFEST
        }
        new: dict[Path, Marks] = {path: [checksum(source)] for path, source in staged.items()}
        old = self.check()  # again, since drawing takes seconds
        has_record = isinstance((read_manifest(folder) or {}).get("written"), dict)
        needed = {*new, *([] if has_record else [folder / PEOPLE_RECORD])}
        self._check_replaceable(needed - old.keys(), {})
        for parent in {path.parent for path in new}:
            self._check_writable(parent)
            if not is_inside(parent, folder):
                raise self.refusal(f": {parent} is a link that leads out of it. Name another folder.")

        # From here until the last rename the folder is known as ours, but does not load.
        either = (
            old | new | {path: [*old[path], *new[path]] if old[path] else [] for path in old.keys() & new}
        )
        write_manifest(folder, self._recorded({"unfinished": True}, either))
        self._record_people(either)
        for path in old:
            path.unlink(missing_ok=True)
        self._remove_empty(parent for path in old for parent in path.parents if folder in parent.parents)
        for path in sorted(new, key=lambda path: (path.name == MANIFEST, -len(path.parts))):
            path.parent.mkdir(parents=True, exist_ok=True)
            staged[path].replace(path)
        self._record_people(new)
        write_manifest(folder, self._recorded(manifest, new))

    def _recorded(self, manifest: Manifest, files: Mapping[Path, Marks]) -> Manifest:
        return manifest | {"made_by": self.command, "written": self._by_name(files, in_people=False)}

    def _record_people(self, files: Mapping[Path, Marks]) -> None:
        if private := self._by_name(files, in_people=True):
            write_json(self.path / PEOPLE_RECORD, private)
        elif read_json(self.path / PEOPLE_RECORD):
            (self.path / PEOPLE_RECORD).unlink()

    def _by_name(self, files: Mapping[Path, Marks], in_people: bool) -> dict[str, Marks]:
        names = {path.relative_to(self.path).as_posix(): marks for path, marks in sorted(files.items())}
        return {name: marks for name, marks in names.items() if name.startswith(f"{PEOPLE}/") == in_people}

    @staticmethod
    def _remove_empty(folders: Iterable[Path]) -> None:
        for folder in sorted(set(folders), reverse=True):
            with suppress(OSError):  # it holds something
                folder.rmdir()


def _holds_files(folder: Path) -> bool:
    """Other than what a desktop, or a first run that was killed, leaves behind."""
    return any(
        _holds_files(entry) if entry.name == PEOPLE and entry.is_dir() else True
        for entry in folder.iterdir()
        if not entry.name.startswith(SCRATCH_PREFIX) and entry.name not in DESKTOP_LITTER
    )
