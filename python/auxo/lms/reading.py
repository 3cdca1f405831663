"""Reference tables as WHO, CDC and others publish them, singly or together across ages."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from auxo.errors import InputError
from auxo.lms.measures import JOINS, LANDMARKS, SUFFIXES, TITLES, likest_measure
from auxo.lms.reference import Reference
from auxo.lms.sexes import BOY, GIRL, sex_codes
from auxo.lms.tails import RULES
from auxo.tables import Table, read_table
from auxo.tables.read import TableLike
from auxo.typical import WORDS
from auxo.units import DAYS_PER_UNIT

AGE_COLUMNS = {"years": "years", "agemos": "months"} | {
    name: unit for unit in ("months", "weeks", "days") for name in (unit, unit.removesuffix("s"))
}
WIDEST_GAP = 2 / 12  # years between two tables
SAME_MEDIAN = 4e-4


def load_reference(
    tables: TableLike | Sequence[TableLike],
    measure: str | None,
    rule: str | None = None,
    *,
    likely: str = "height",
) -> Reference:
    """The reference for a measure, such as "ht" or "bmi". Of tables that overlap, the later to start holds.

    Without `measure`, a table of several gives the `likely` one. `rule` overrides each table's own.
    """
    if rule not in (None, *RULES):
        raise InputError(f"--lms-rule is {rule!r}; choose from {', '.join(RULES)}.")
    measure = WORDS.get(measure.lower(), measure) if measure else None
    sources = list(tables) if isinstance(tables, list | tuple) else [tables]
    if not sources:
        raise InputError("The list of reference tables is empty.")
    pieces = sorted((_read(source, measure, likely) for source in sources), key=lambda piece: piece.first_age)  # type: ignore[arg-type]
    for piece in pieces:
        wanted = measure or pieces[0].measure
        if piece.measure != wanted and wanted in TITLES and (piece.measure or wanted == "bmi"):
            holds = TITLES.get(piece.measure, "something else")
            raise InputError(
                f"{piece.source} is a reference for {holds}, by its medians, not for {TITLES[wanted]}."
            )
    reference = pieces[0]
    for piece in pieces[1:]:
        reference = _joined(reference, piece)
    reference = replace(reference, measure=reference.measure or measure or "")
    return replace(reference, rules={0.0: rule}) if rule else reference


def _read(source: TableLike, measure: str | None, likely: str) -> Reference:
    table = read_table(source, [], likely=["sex", "L", "M", "S", "age", *AGE_COLUMNS])
    ending = SUFFIXES.get(measure or likely, measure)
    if not measure and not table.has(f"M.{ending}"):  # a table of one measure, which will then be compared
        ending = next((other for other in SUFFIXES.values() if table.has(f"M.{other}")), ending)
    suffix = "" if table.has("M") and not table.has(f"M.{ending}") else f".{ending}"
    names = [f"L{suffix}", f"M{suffix}", f"S{suffix}"]
    # Copies of CDC's files repeat the header before the girls.
    table = table.rows(table.cells.index[table.labels(names[0]).str.lower() != names[0].lower()])
    age, years = _ages(table)
    rows = pd.concat([years.rename(age), *map(table.numbers, names)], axis=1).dropna(subset=names, how="all")
    for name in rows:
        if rows[name].isna().any():
            raise table.cell_error(
                str(name), rows[name].isna(), "is missing in a row that has other LMS values."
            )
        if name in names[1:] and (rows[name] <= 0).any():
            raise table.cell_error(str(name), rows[name] <= 0, "is not positive.")
    if rows.empty:
        raise InputError(f"{table.source} has no values in column {names[1]!r}.")
    rows = rows.sort_values(age, kind="stable")
    sex = _sexes(table, rows.index)
    curves = {int(code): rows[sex == code].to_numpy() for code in np.unique(sex)}
    named = WORDS.get(suffix[1:], suffix[1:])
    reference = Reference(
        table.source, curves, named or likest_measure(rows[names[1]], rows[age], 0.25) or "", {}
    )
    if table.has("rule") and table.has("measure"):  # as saved with a fit
        saved = table.labels("rule")[rows.index]
        starts = saved[saved != saved.shift()]
        rules = dict(zip(rows[age][starts.index], starts, strict=True))
        if set(rules.values()) <= set(RULES):
            return replace(reference, measure=table.labels("measure").fillna("").iloc[0], rules=rules)
    return _to_end_of_month(replace(reference, rules=_rules(reference)))


def _to_end_of_month(reference: Reference) -> Reference:
    """WHO holds its last values for a month past the last birthday, where some copies stop."""
    curves = dict(reference.curves)
    for sex, curve in reference.curves.items():
        last = curve[-1]
        if reference.rule_at(last[0]) == "who" and np.isclose(
            last[0], 10 if reference.measure == "weight" else 19
        ):
            curves[sex] = np.vstack([curve, [last[0] + 1 / 12, *last[1:]]])
    return replace(reference, curves=curves)


def _ages(table: Table) -> tuple[str, pd.Series]:
    name = next(filter(table.has, AGE_COLUMNS), "age")
    if not table.has(name):
        raise InputError(f"{table.source} needs its ages in a column called years, months, weeks or days.")
    ages = table.numbers(name)
    unit = AGE_COLUMNS.get(name)
    if unit is None and (ages.dropna() % 1 == 0).all():  # WHO's own files do not name their unit
        unit = (
            "days"
            if 365 <= ages.max() <= 1857
            else "months"
            if 60 <= ages.min() < ages.max() <= 229
            else None
        )
    if unit is None:
        raise InputError(f"{table.source}: column 'age' has no unit. Rename it years, months, weeks or days.")
    return name, ages / (DAYS_PER_UNIT["years"] / DAYS_PER_UNIT[unit])


def _sexes(table: Table, rows: pd.Index) -> np.ndarray:
    """From the column, or from the file's name, since WHO's web site has a table for each sex."""
    named = set(re.findall("boys|girls", Path(table.source).name.lower()))
    if not table.has("sex") and len(named) == 1:
        return np.full(len(rows), BOY if "boys" in named else GIRL)
    return sex_codes(table.labels("sex")[rows].fillna(""), f"{table.source}: column 'sex'")


def _rules(reference: Reference) -> dict[float, str]:
    """The rule from each age on, by whose medians the table has."""
    ages = np.concatenate([curve[:, 0] for curve in reference.curves.values()])
    rules = {}
    for start, end in zip(JOINS, [*JOINS[1:], np.inf], strict=True):
        # CDC alone tabulates at half months.
        months = 12 * ages[(ages > start) & (ages < end)]
        rule = "cdc" if len(months) > 5 and np.isclose(months % 1, 0.5, atol=0.02).mean() > 0.9 else None
        for (owner, measure), medians in LANDMARKS.items():
            marks = np.array([age for age in medians if start < age < end and measure == reference.measure])
            found = reference.parameters(marks[:, None], [BOY, GIRL])[1]
            errors = np.abs(found / np.reshape([medians[age] for age in marks], (-1, 2)) - 1)[
                ~np.isnan(found)
            ]
            if len(errors):
                rule = owner if errors.max() < SAME_MEDIAN else rule or "plain"
        if rule:
            rules[start] = rule
    return rules or {0.0: "plain"}


def _joined(earlier: Reference, later: Reference) -> Reference:
    curves = dict(earlier.curves)
    for sex, curve in later.curves.items():
        start, before = curve[0, 0], curves.get(sex, curve[:0])
        if len(before) and (start <= before[0, 0] or start > before[-1, 0] + WIDEST_GAP):
            trouble = "start at the same age" if start <= before[0, 0] else "leave a gap between their ages"
            raise InputError(f"{earlier.source} and {later.source} {trouble}, so they cannot be joined.")
        # The earlier table runs right up to the step.
        end = np.append(start, earlier.parameters(start, sex))
        curves[sex] = np.vstack(
            [before[before[:, 0] < start], *([end] if np.isfinite(end).all() else []), curve]
        )
    start = later.first_age
    rules = {age: rule for age, rule in earlier.rules.items() if age < start}
    rules |= {start: str(later.rule_at(start))} | {
        age: rule for age, rule in later.rules.items() if age > start
    }
    return Reference(f"{earlier.source} and {later.source}", curves, earlier.measure, rules)
