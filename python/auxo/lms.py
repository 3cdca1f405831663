"""Growth references given as LMS tables: measurements to z-scores and back.

L is the Box-Cox power, M the median and S the coefficient of variation, each linear in age between rows.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import boxcox, inv_boxcox

from auxo.errors import InputError
from auxo.tables import read_table
from auxo.tables.read import TableLike

BOY, GIRL = 1, 2
SEX_WORDS = {
    **dict.fromkeys(["1", "1.0", "m", "male", "boy", "boys"], BOY),
    **dict.fromkeys(["2", "2.0", "f", "female", "girl", "girls"], GIRL),
}
# Half a day, so that an age is inside the table whichever unit it was rounded in.
AGE_TOLERANCE = 0.5 / 365.25


def sex_codes(sex: pd.Series, where: str, male: str | None = None) -> np.ndarray:
    """Code each value as BOY or GIRL. `where` names the column; `male` is the boys' value, if unusual."""
    words = sex.astype(str).str.strip().str.casefold()
    found = ", ".join(sorted(sex.astype(str).unique())[:6])
    if male is not None:
        boys = (words == str(male).strip().casefold()).to_numpy()
        if words[~boys].nunique() > 1:
            raise InputError(f"{where} should hold {male!r} and one other value, but has {found}.")
        return np.where(boys, BOY, GIRL)
    codes = words.map(SEX_WORDS)
    if codes.isna().any():
        raise InputError(
            f"{where} has the values {found}, which do not say who is a boy. "
            "Use male and female, or 1 for boys and 2 for girls, or give the boys' value with --male."
        )
    return codes.to_numpy(dtype=int)


@dataclass(frozen=True)
class Reference:
    """One measure's reference. Ages are in years, sexes are BOY or GIRL, and arguments broadcast."""

    source: str
    curves: dict[int, np.ndarray]  # per sex, rows of (years, L, M, S) in order of age

    def parameters(self, years: ArrayLike, sex: ArrayLike) -> np.ndarray:
        """L, M and S along the first axis; NaN where the table does not cover the age and sex."""
        years, sex = np.broadcast_arrays(np.asarray(years, dtype=float), sex)
        found = np.full((*years.shape, 3), np.nan)
        for code, curve in self.curves.items():
            ages, values = curve[:, 0], curve[:, 1:]
            inside = (sex == code) & (years >= ages[0] - AGE_TOLERANCE) & (years <= ages[-1] + AGE_TOLERANCE)
            age = years[inside]
            # An age listed twice is a step (lying length, then standing height): the later row starts there.
            row = np.clip(np.searchsorted(ages, age + 1e-9, side="right") - 1, 0, len(ages) - 2)
            gap = ages[row + 1] - ages[row]
            share = np.clip(np.divide(age - ages[row], gap, out=np.ones_like(age), where=gap > 0), 0, 1)
            found[inside] = values[row] + share[:, None] * (values[row + 1] - values[row])
        return np.moveaxis(found, -1, 0)

    def covers(self, years: ArrayLike, sex: ArrayLike) -> np.ndarray:
        return ~np.isnan(self.parameters(years, sex)[0])

    def z_score(self, value: ArrayLike, years: ArrayLike, sex: ArrayLike) -> np.ndarray:
        """NaN outside the table and for values that are not positive."""
        power, median, spread = self.parameters(years, sex)
        value = np.asarray(value, dtype=float)
        return boxcox(np.where(value > 0, value, np.nan) / median, power) / spread

    def value(self, z: ArrayLike, years: ArrayLike, sex: ArrayLike) -> np.ndarray:
        """The measurement at a z-score; NaN outside the table."""
        power, median, spread = self.parameters(years, sex)
        return median * inv_boxcox(np.asarray(z, dtype=float) * spread, power)

    def table(self) -> pd.DataFrame:
        """The reference in a form that `load_reference` reads."""
        columns = ["years", "L", "M", "S"]
        by_sex = [pd.DataFrame(curve, columns=columns).assign(sex=sex) for sex, curve in self.curves.items()]
        return pd.concat(by_sex, ignore_index=True)


def load_reference(table: TableLike, measure: str) -> Reference:
    """Read the columns `years`, `sex`, and `L.bmi`, `M.bmi`, `S.bmi` (for "bmi") or plain `L`, `M`, `S`."""
    read = read_table(table, ["years", "sex"])
    suffix = "" if read.has("M") and not read.has(f"M.{measure}") else f".{measure}"
    names = ["years", f"L{suffix}", f"M{suffix}", f"S{suffix}"]
    rows = pd.concat([read.numbers(name) for name in names], axis=1).dropna(subset=names[1:], how="all")
    for name in names:
        if rows[name].isna().any():
            raise read.cell_error(name, rows[name].isna(), "is missing in a row that has other LMS values.")
        if name in names[2:] and (rows[name] <= 0).any():
            raise read.cell_error(name, rows[name] <= 0, "is not positive.")
    if rows.empty:
        raise InputError(f"{read.source} has no values in column {names[2]!r}.")
    rows = rows.sort_values("years", kind="stable")
    sex = sex_codes(read.labels("sex")[rows.index].fillna(""), f"{read.source}: column 'sex'")
    return Reference(read.source, {int(code): rows[sex == code].to_numpy() for code in np.unique(sex)})
