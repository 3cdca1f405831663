"""A table written as a file of its own, with its companions. A hidden record beside it marks them as ours."""

import secrets
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from auxo.output.destination import SCRATCH_PREFIX, Destination, Marks, checksum
from auxo.output.manifest import FORMAT, MANIFEST, PEOPLE, read_json, write_json
from auxo.tables.write import write_csv

if TYPE_CHECKING:
    import plotnine

type Content = pd.DataFrame | plotnine.ggplot


class OutputFile(Destination):
    """Companions are named by what follows the file's stem, such as "_population.csv"."""

    def beside(self, ending: str) -> Path:
        return self.path.with_name(self.path.stem + ending) if ending else self.path

    def check(self, companions: Iterable[str] = ()) -> dict[Path, Marks]:
        """Refuse, before any work is done, unless all that would be lost may be. Returns the last run's."""
        if self.path.is_dir():
            raise self.refusal(f" is a folder. Name a file, such as {self.path / 'table.csv'}.")
        if self._is_stream:
            if list(companions):
                raise self.refusal(" is not a file. Name a CSV file.")
            return {}
        self._check_writable(self._place("").parent)
        if not self.command.startswith("simulate"):
            self._check_stays_private()
        record = read_json(self._record_path)
        files = record.get("written") if record.get("made_by") == self.command or self.overwrite else None
        written: dict[Path, Marks] = {
            self._place(ending): marks
            for ending, marks in (files.items() if isinstance(files, dict) else ())
            if "/" not in ending and isinstance(marks, list) and marks
        }
        self._check_replaceable({*written, *map(self._place, ["", *companions])}, written)
        return written

    def check_apart_from(self, others: Iterable[Path]) -> None:
        if self._place("") in map(Path.resolve, others):
            raise self.refusal(" is a file that this command also uses for --out. Name another.")

    def write(
        self, table: pd.DataFrame, companions: Mapping[str, Content | None] | None = None
    ) -> list[Path]:
        """Replace the last run's files. None stands for a companion that this run does not have."""
        companions = companions or {}
        old = self.check(companions)
        if self._is_stream:
            write_csv(table, self.path)
            return [self.path]
        contents = {ending: own for ending, own in {"": table, **companions}.items() if own is not None}
        self._place("").parent.mkdir(parents=True, exist_ok=True)
        # They show people, so what a kill leaves of them is not hidden.
        partial = {e: Path(f"{self._place(e)}.{secrets.token_hex(4)}.partial") for e in contents}
        try:
            for ending, content in contents.items():
                _writer(content)(partial[ending])
            new = {ending: [checksum(path)] for ending, path in partial.items()}
            self._record({e: [*old.get(self._place(e), []), *marks] for e, marks in new.items()}, old)
            for path in {*old, *map(self._place, companions)} - set(map(self._place, contents)):
                path.unlink(missing_ok=True)
            for ending, path in partial.items():
                path.replace(self._place(ending))
            self._record(new, {})
        finally:
            for path in partial.values():
                path.unlink(missing_ok=True)
        return list(map(self.beside, contents))

    @property
    def _is_stream(self) -> bool:
        """A pipe or a terminal holds nothing to lose, and must not be renamed over."""
        return self.path.exists() and not self.path.is_file()

    @property
    def _record_path(self) -> Path:
        return self._place("").with_name(f"{SCRATCH_PREFIX}{self._place('').name}.json")

    def _place(self, ending: str) -> Path:
        """A link that the user named is written through; one that has a companion's name is not."""
        return self.path.parent.resolve() / self.beside(ending).name if ending else self.path.resolve()

    def _record(self, marks: Mapping[str, Marks], stale: Mapping[Path, Marks]) -> None:
        left = {p.name.removeprefix(self.path.stem): own for p, own in stale.items() if p != self._place("")}
        write_json(self._record_path, {"made_by": self.command, "written": {**left, **marks}})

    def _check_stays_private(self) -> None:
        path = self._place("")
        for folder in path.parents:
            manifest = read_json(folder / MANIFEST)
            is_result = manifest.get("format") == FORMAT and "written" in manifest
            if is_result and path.relative_to(folder).parts[0] != PEOPLE:
                raise self.refusal(
                    f" would show individuals in the part of {folder} that is safe to send on. "
                    f"Name a file outside it, or one such as {folder / PEOPLE / path.name}."
                )
            if is_result:
                return


def _writer(content: Content) -> Callable[[Path], None]:
    if isinstance(content, pd.DataFrame):
        return lambda path: write_csv(content, path)
    return lambda path: content.save(path, format="png", verbose=False)
