"""Finished replicates, one line each, so that a study that was killed loses only those in progress."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock, Timeout

from auxo.errors import InputError
from auxo.output.destination import SCRATCH_PREFIX

JOURNAL = f"{SCRATCH_PREFIX}replicates.jsonl"

type Entry = dict[str, Any]


class Journal:
    """Entries by key. Without a file they last only as long as the process."""

    def __init__(self, file: BinaryIO | None = None) -> None:
        self._file = file
        self.entries: dict[str, Entry] = {}
        for line in file or ():
            with suppress(ValueError):  # cut short by a kill or a full disk, so it runs again
                key, entry = json.loads(line)
                self.entries[key] = entry

    def add(self, key: str, entry: Entry) -> None:
        self.entries[key] = entry
        if self._file:
            # The line break comes first, which also ends a line that was cut short.
            self._file.write(f"\n{json.dumps([key, entry])}".encode())
            self._file.flush()


@contextmanager
def open_journal(out: str | os.PathLike[str] | None, restart: bool = False) -> Iterator[Journal]:
    if out is None:
        yield Journal()
        return
    folder = Path(out).expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / f"{JOURNAL}.lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"--out {folder} is in use by another study.") from None
    with lock, (folder / JOURNAL).open("w+b" if restart else "a+b") as file:
        file.seek(0)
        yield Journal(file)
