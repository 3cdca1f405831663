"""SPSS, Stata and SAS files, with their value labels and their dates."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from auxo.tables import limits

READERS = {
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".dta": "read_dta",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
# pyreadstat converts a few display formats unasked. These are the families of the rest: moments, then days.
SAS_DATES = (
    r"DATETIME|DATEAMPM|MDYAMPM|DT[A-Z]|[BE]8601(D[NTXZ]|LX)|IS8601D[NTZ]|NLDATM|[A-Z]{3}DFDT",
    r"DATE|DAY|DDMMYY|MMDDYY|YYMM|MMYY|YYMON|MONYY|MONNAME|MONTH|YYQ|QTR|YEAR|YYWEEK|WEEK|WORDDAT|DOWNAME"
    r"|JUL|PDJUL|[BE]8601DA|IS8601DA|NLDATE|[A-Z]{3}DF|HDATE|HEBDATE|MINGUO|NENGO",
)
SPSS_DATES = (r"DATETIME|YMDHMS", r"[AEJS]?DATE|QYR|MOYR|WKYR")
STATA_DATES = (r"%-?t[cC]", r"%-?t?d")
DATES = {".dta": STATA_DATES, ".sas7bdat": SAS_DATES, ".xpt": SAS_DATES}
STATA_PERIODS = r"%t[wmqhy]"


def read_statistical(
    path: Path, choose: Callable[[list[str]], list[str]], encoding: str | None, dates: bool
) -> tuple[pd.DataFrame, dict[str, dict[Any, str]]]:
    """The columns that `choose` picks from the header, and their value labels."""
    import pyreadstat

    suffix = path.suffix.lower()
    read = getattr(pyreadstat, READERS[suffix])
    # A portable file states its own character set.
    options: dict[str, Any] = {"encoding": encoding} if encoding and suffix != ".por" else {}
    _, about = read(str(path), metadataonly=True, **options)
    limits.check_rows(about.number_rows or 0, str(path))
    columns = choose(about.column_names)
    formats = {name: about.original_variable_types.get(name) or "" for name in columns if dates}
    moments, days = DATES.get(suffix, SPSS_DATES)
    timed = {form for form in formats.values() if re.match(moments, form, re.IGNORECASE)}
    dated = {form for form in formats.values() if re.match(days, form, re.IGNORECASE)} - timed
    cells, about = read(
        str(path), usecols=columns, extra_datetime_formats=[*timed], extra_date_formats=[*dated], **options
    )
    if periods := [name for name, form in formats.items() if re.match(STATA_PERIODS, form)]:
        cells[periods] = pd.read_stata(path, columns=periods, convert_categoricals=False)
    for name, storage in about.readstat_variable_types.items():
        if storage == "float" and name in cells and pd.api.types.is_float_dtype(cells[name]):
            cells[name] = cells[name].astype("float32")

    labels = about.variable_value_labels
    catalogues = [path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")]
    if suffix == ".sas7bdat" and (catalogue := next(filter(Path.is_file, catalogues), None)):
        known = pyreadstat.read_sas7bcat(str(catalogue), **options)[1].value_labels
        labels = {name: known[form] for name, form in about.variable_to_label.items() if form in known}
    return cells, labels
