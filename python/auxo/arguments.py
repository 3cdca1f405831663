"""Arguments that every entry point takes in the same way."""

from collections.abc import Sequence
from numbers import Integral

from auxo.errors import InputError


def as_list(names: str | Sequence[str]) -> list[str]:
    """One name or several, each once."""
    return [names] if isinstance(names, str) else list(dict.fromkeys(names))


def check_whole_number(flag: str, value: object, least: int, most: int) -> None:
    if value is not None and not (isinstance(value, Integral) and least <= int(value) <= most):
        raise InputError(f"{flag} is {value!r}; it must be a whole number from {least:,} to {most:,}.")


def check_seed(seed: object) -> None:
    if not (isinstance(seed, Integral) and int(seed) >= 0):
        raise InputError(f"--seed is {seed!r}; it must be a whole number, and not negative.")
