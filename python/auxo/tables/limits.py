"""The largest tables that are read. A national child register is about 2 million rows and 100 MB."""

from auxo.errors import InputError

MAX_ROWS = 20_000_000
MAX_BYTES = 2_000_000_000


def check_rows(rows: int, source: str) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"{source} has {rows:,} rows, and the limit is {MAX_ROWS:,}. Split it or sample it.")


def check_bytes(size: int, source: str) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{source} is too large: the limit is {MAX_BYTES / 1e9:g} GB. "
            "Keep only the columns that are needed, or save it as Parquet."
        )
