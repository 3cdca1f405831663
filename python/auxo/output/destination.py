"""Where a command may write: over nothing but what it wrote itself, as it wrote it."""

import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from auxo.errors import InputError

SCRATCH_PREFIX = ".auxo-"
INSIST = "Name another, or give --overwrite to replace it."

type PathLike = str | os.PathLike[str]
# What a file may hold and still count as written: checksums, or in formats 1 and 2 a size or nothing.
type Marks = Sequence[str | int]


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_as_written(path: Path, marks: Marks) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    return not marks or path.stat().st_size in marks or checksum(path) in marks


def is_inside(path: Path, folder: Path) -> bool:
    return path.resolve().is_relative_to(folder.resolve())


def inputs_among(arguments: Mapping[str, object]) -> list[Path]:
    """The files and fits that a command reads. A column or a model may share its name with a folder."""
    found = []
    for name, given in arguments.items():
        for value in given if isinstance(given, list | tuple) else [given]:
            for text in value.values() if isinstance(value, dict) else [value]:
                if isinstance(text, str | os.PathLike):
                    path = os.path.expanduser(text)
                    if os.path.isfile(path) or (name in ("fit", "fits") and os.path.isdir(path)):
                        found.append(Path(path))
    return found


@dataclass(frozen=True)
class Destination:
    path: Path
    command: str
    inputs: Sequence[Path] = ()
    overwrite: bool = False
    flag: str = "--out"

    def refusal(self, reason: str) -> InputError:
        return InputError(f"{self.flag} {self.path}{reason}")

    def _check_writable(self, folder: Path) -> None:
        nearest = next(place for place in [folder, *folder.absolute().parents] if os.path.lexists(place))
        if not nearest.is_dir():
            raise self.refusal(f" cannot be written: {nearest} is a file, not a folder.")
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise self.refusal(f" cannot be written: {nearest} is not writable.")

    def _check_replaceable(self, paths: Iterable[Path], written: Mapping[Path, Marks]) -> None:
        """Refuse unless each file that is there may be lost. Not even --overwrite replaces an input."""
        present = sorted(filter(os.path.lexists, paths))
        for path in filter(Path.exists, present):
            for given in self.inputs:
                if given.exists() and (path.samefile(given) or is_inside(path, given)):
                    raise self.refusal(f" would replace {given}, which is also an input. Name another.")
        for path in present:
            if path.is_dir() and not path.is_symlink():
                raise self.refusal(f" needs the name {path} for a file, and that is a folder. Name another.")
            if self.overwrite:
                continue
            subject = "" if path == self.path.resolve() else f" would replace {path}, which"
            if path not in written:
                raise self.refusal(f"{subject} is not an output of `auxo {self.command}`. {INSIST}")
            if not is_as_written(path, written[path]):
                raise self.refusal(f"{subject} has changed since auxo wrote it. {INSIST}")
