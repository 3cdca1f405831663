"""Finding the columns that the user named, whatever their case and whatever stands above them."""

import difflib
import unicodedata
from collections.abc import Sequence

from auxo.errors import InputError

HEADER_SEARCH_ROWS = 100


def name_key(name: object) -> str:
    """What is left of a column name once case and stray spaces are set aside."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def best_header(rows: Sequence[Sequence[object]], wanted: Sequence[str]) -> tuple[tuple[int, int], int]:
    """The score and position of the first row that holds most of the wanted names.

    Where no row holds any, the widest stands in, so that the error can list the real columns.
    """
    keys = {name_key(name) for name in wanted}
    scores = []
    for row in rows[:HEADER_SEARCH_ROWS]:
        cells = [name_key(cell) for cell in row]
        matches = len(keys.intersection(cells))
        scores.append((matches, 0 if matches else sum(map(bool, cells))))
    best = max(scores, default=(0, 0))
    return best, scores.index(best) if scores else 0


def matching_columns(header: Sequence[object], name: str) -> list[int]:
    """Positions of the columns called `name`; exact spelling wins over another letter case."""
    exact = [i for i, cell in enumerate(header) if str(cell).strip() == name.strip()]
    return exact or [i for i, cell in enumerate(header) if name_key(cell) == name_key(name)]


def find_column(header: Sequence[object], name: str, source: str) -> int:
    found = matching_columns(header, name)
    if len(found) > 1:
        places = " and ".join(str(i + 1) for i in found)
        raise InputError(f"{source}: columns {places} are both called {name!r}. Rename one of them.")
    if found:
        return found[0]
    names = {name_key(cell): str(cell).strip()[:60] for cell in header if name_key(cell)}
    close = difflib.get_close_matches(name_key(name), names, n=1)
    hint = f" Did you mean {names[close[0]]!r}?" if close else ""
    listed = ", ".join(map(repr, list(names.values())[:40])) + (", ..." if len(names) > 40 else "")
    raise InputError(f"{source} has no column {name!r}.{hint} Its columns are: {listed}.")
