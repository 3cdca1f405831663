"""Wide and stacked tables, turned into long ones with a row for each visit."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from auxo.errors import InputError
from auxo.tables.header import name_key
from auxo.tables.table import MISSING_LABELS, Table, cell_text

GAP = r"[\s_.()-]"
NUMBERED_WAVE = rf"(?:[a-z]+{GAP}*)?\d+(?:\.\d+)?(?:{GAP}*[a-z]+)?"
MOST_MEASURES = 200


def one_row_per_wave(
    table: Table, ids: Sequence[str], time: str, wanted: Sequence[str], ages: str | Sequence[float] | None
) -> Table:
    """The long form of a table with columns like age1, bmi1, age2 and bmi2; any other table as it is.

    The third wave of row 5 becomes row 5.3. `ages` stands in for columns of `time`.
    """
    header = [str(name).strip() for name in table.cells.columns]
    times = _waves_of(header, time)
    named = {name: _waves_of(header, name) for name in wanted if name not in {*ids, time}}
    lacking = [name for name, found in named.items() if not table.has(name) and len(found) > 1]
    if len(times) > 1 and _is_wide(table, ids, time, times, named, header):
        waves, age_of = list(times), {}
    elif lacking and not table.has(time):
        waves = list(dict.fromkeys(wave for name in lacking for wave in named[name]))
        age_of = _wave_ages(table, lacking[0], time, waves, ages)
    else:
        return table

    stubs = {name: found for name, found in named.items() if found.keys() & (set(waves) - {""})}
    stubs = ({} if age_of else {time: times}) | stubs
    stubs |= _other_stubs(header, waves, {at for found in stubs.values() for at in found.values()})
    for name, found in stubs.items():
        if name in lacking and (
            strays := [wave for wave in found if wave not in waves and wave[-1].isdigit()]
        ):
            raise InputError(f"{table.source}: column {header[found[strays[0]]]!r} has no {time!r} column.")
    spread = {found[wave] for found in stubs.values() for wave in waves if wave in found}
    kept = {name_key(name) for name in wanted} - {name_key(name) for name in stubs}
    fixed = [at for at, name in enumerate(header) if at not in spread or name_key(name) in kept]
    pieces, origins, digits = [], [], len(str(len(waves)))
    for number, wave in enumerate(waves, 1):
        places = {name: found[wave] for name, found in stubs.items() if wave in found}
        own = table.cells.iloc[:, list(places.values())].set_axis(list(places), axis=1)
        own = own[own.apply(_has_value).any(axis=1)]  # a wave that was missed is no visit
        source = table.cells.iloc[:, fixed].loc[own.index]
        rows = np.round(own.index + number / 10**digits, digits)
        own = own.assign(**{time: age_of[wave]}) if age_of else own
        pieces.append((source.set_axis(rows), own.set_axis(rows)))
        origins.append(pd.DataFrame({name: header[at] for name, at in places.items()}, index=rows))
    cells = pd.concat([pd.concat(side) for side in zip(*pieces, strict=True)], axis=1).sort_index()
    if cells.empty:
        raise InputError(f"{table.source} has no value in any wave.")
    labels = {name: _value_labels(table, found) for name, found in stubs.items()}
    columns = pd.concat(origins)
    return replace(
        table,
        cells=cells,
        value_labels=table.value_labels | labels,
        every_column=None,
        place=lambda row, name: (int(row), columns[name][row] if name in columns else name),
    )


def unstacked(
    table: Table, keys: Sequence[pd.Series], measure: str, value: str, wanted: Sequence[str], *, others: bool
) -> Table:
    """A column for each measure. Rows with equal `keys` are a visit, which has the first one's number."""
    codes, spelled = pd.factorize(table.labels(measure))
    names = {name_key(name): name for name in reversed(list(spelled))}
    asked = {name_key(name) for name in wanted}
    for name in wanted:
        if not table.has(name) and name_key(name) not in names:
            listed = ", ".join(map(repr, spelled[:40]))
            raise InputError(f"{table.source} has no column or {measure} {name!r}. It measures {listed}.")
    chosen = {key: name for key, name in names.items() if key in asked or others}
    if not chosen or len(chosen) > MOST_MEASURES:
        raise InputError(
            f"{table.source}: --measure-column {measure} should hold names such as that of the outcome, "
            f"but has {len(names):,} values such as {', '.join(map(repr, spelled[:3]))}."
        )
    kind = pd.Series([*(chosen.get(name_key(name)) for name in spelled), None]).take(codes)
    kind = kind.set_axis(table.cells.index).dropna()
    parts = [key[kind.index] for key in keys]
    # A measure taken twice on one day starts a second visit.
    again = kind.groupby([*parts, kind], dropna=False).cumcount()
    rows = kind.index.to_series()
    visit = rows.groupby([*parts, again], dropna=False).transform("first")
    replaced = {name_key(measure), name_key(value), *chosen}
    rest = table.cells.loc[rows, [name_key(name) not in replaced for name in table.cells.columns]]
    cells = rest.where(rest.apply(_has_value)).groupby(visit).first().rename_axis(None)
    sources = {name: rows[kind == name].set_axis(visit[kind == name]) for name in reversed(chosen.values())}
    for name, own in sources.items():
        cells[name] = table.column(value)[own].set_axis(own.index)
    meanings = table.meanings(value)
    return replace(
        table,
        cells=cells,
        value_labels=table.value_labels | dict.fromkeys(sources, meanings),
        every_column=None,
        place=lambda row, name: (sources[name][row], value) if name in sources else (row, name),
    )


def _waves_of(header: Sequence[str], stub: str) -> dict[str, int]:
    """The position of each wave's column, for names like bmi, bmi2, BMI_w2, w2_bmi or bmi_baseline."""
    name = re.escape(name_key(stub))
    forms = [
        rf"{name}(){GAP}*",
        rf"{name}{GAP}+({NUMBERED_WAVE}|[a-z]+){GAP}*",
        rf"{name}([a-z]?\d+(?:\.\d+)?[a-z]*)",
        rf"({NUMBERED_WAVE}|[a-z]+){GAP}+{name}",
        rf"([a-z]\d+){name}",
    ]
    found: dict[str, int] = {}
    for at, column in enumerate(header):
        if match := next(filter(None, (re.fullmatch(form, name_key(column)) for form in forms)), None):
            found.setdefault(re.sub(r"[\s_()-]|(?<![\d.])0+(?=\d)", "", match[1]), at)
    # bmi_z1 is another measure than bmi1, so only the commonest form of a numbered wave counts.
    shapes = {wave: re.sub(r"[\d.]+", "#", wave) for wave in found if re.search(r"\d", wave)}
    counts = Counter(shapes.values())
    usual = max(counts, key=lambda shape: (shape == "#" and counts[shape] > 1, counts[shape]), default="")
    numbers = {re.sub(r"[^\d.]", "", wave) for wave, shape in shapes.items() if shape == usual}
    others = {w for w, shape in shapes.items() if shape != usual and re.fullmatch(r"[a-z]+[\d.]+", w)}
    others = {wave for wave in others if re.sub(r"[^\d.]", "", wave) in numbers}
    return {wave: at for wave, at in found.items() if wave not in others}


def _is_wide(
    table: Table,
    ids: Sequence[str],
    time: str,
    times: dict[str, int],
    named: dict[str, dict[str, int]],
    header: Sequence[str],
) -> bool:
    """Whether these are the ages of waves, and not columns such as age_days, age_months or age2 squared."""
    stubs = named or _other_stubs(header, list(times), set(times.values()))
    shared = any(len(found.keys() & times.keys()) > 1 for found in stubs.values())
    if not table.has(time):
        return shared or all(re.search(r"\d", wave) for wave in times)
    return shared and not pd.concat(map(table.column, ids), axis=1).duplicated().any()


def _other_stubs(header: Sequence[str], waves: Sequence[str], taken: set[int]) -> dict[str, dict[str, int]]:
    """The measures that no one named, which are found by their columns for at least two waves."""
    stubs = {}
    for wave in filter(None, waves):
        spaced = rf"{GAP}*0*".join(map(re.escape, re.findall(r"[a-z]+|[\d.]+", wave)))
        for at, column in enumerate(header):
            match = re.fullmatch(rf"(.*?\D){GAP}*0*{spaced}\)?|{spaced}{GAP}*(\D.*)", column, re.IGNORECASE)
            if match and at not in taken:
                name = re.sub(rf"{GAP}+$", "", match[1] or match[2])
                found = {key: place for key, place in _waves_of(header, name).items() if key in waves}
                if name and len(found) > 1 and taken.isdisjoint(found.values()):
                    stubs[name], taken = found, taken | set(found.values())
    return stubs


def _wave_ages(
    table: Table, stub: str, time: str, waves: Sequence[str], ages: str | Sequence[float] | None
) -> dict[str, float]:
    numbers = [re.search(r"\d+(\.\d+)?", wave) for wave in waves]
    units = {re.sub(r"[\d.]", "", wave) for wave in waves}
    if isinstance(ages, str) and all(numbers) and len(units) == 1:
        return {wave: float(number[0]) for wave, number in zip(waves, numbers, strict=True) if number}
    if ages is not None and not isinstance(ages, str) and len(ages) == len(waves):
        return dict(zip(waves, map(float, ages), strict=True))
    raise InputError(
        f"{table.source} has a column of {stub!r} for each of {len(waves)} waves ({', '.join(waves)}), but "
        f"none of {time!r}. Name the age columns' common part with --age, give an age for each wave as "
        "--wave-ages 2,4,6, or give --wave-ages names if the numbers in the names are ages in one unit."
    )


def _has_value(cells: pd.Series) -> pd.Series:
    if isinstance(cells.dtype, pd.StringDtype):
        return cells.notna() & ~cells.str.strip().isin(MISSING_LABELS)
    return cells.notna()


def _value_labels(table: Table, places: dict[str, int]) -> dict[object, str]:
    names = [cell_text(table.cells.columns[at]) for at in places.values()]
    return {code: label for name in names for code, label in table.value_labels.get(name, {}).items()}
