"""Overweight and obesity, as an LMS reference for BMI defines them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from auxo.errors import InputError
from auxo.lms import SEX_WORDS, Reference, load_reference, sex_codes
from auxo.lms.sexes import count_sexes, sexes_in_words
from auxo.tables import Table
from auxo.tables.read import TableLike

CONDITIONS = ["overweight", "obesity"]
ADULT_AGE, ADULT_CUTOFFS = 18, (25.0, 30.0)


@dataclass(frozen=True)
class BmiReference:
    """A reference at the targets' ages and sexes. Overweight includes obesity."""

    reference: Reference
    years: np.ndarray
    sex: np.ndarray
    cutoffs: np.ndarray  # the BMI at which each condition starts, by target; NaN outside the reference
    sexes: str  # who was taken to be a boy
    notes: list[str]

    def z_score(self, bmi: pd.Series) -> np.ndarray:
        return self.reference.z_score(bmi, self.years, self.sex)


def read_reference(
    source: TableLike | Sequence[TableLike] | None,
    rule: str | None,
    cutoffs: Sequence[float] | None,
    cutoffs_z: Sequence[float] | None,
    sex: str,
    male: str | None,
    table: Table,
    targets: pd.DataFrame,
) -> BmiReference | None:
    """`cutoffs` are BMIs at age 18, as the IOTF gives them; `cutoffs_z` are z-scores, as the WHO does."""
    if source is None:
        if cutoffs is not None or cutoffs_z is not None or rule is not None:
            raise InputError("--lms-rule, --cutoffs and --cutoffs-z need --bmi-reference.")
        return None
    if cutoffs is not None and cutoffs_z is not None:
        raise InputError("Give --cutoffs or --cutoffs-z, not both.")
    flag, limits = (
        ("--cutoffs", cutoffs or ADULT_CUTOFFS) if cutoffs_z is None else ("--cutoffs-z", cutoffs_z)
    )
    least, most = (10, 60) if cutoffs_z is None else (-5, 5)
    if len(limits) != 2 or not least < limits[0] < limits[1] < most:
        raise InputError(
            f"{flag} takes two rising numbers between {least} and {most}: overweight, then obesity."
        )

    reference = load_reference(source, "bmi", rule)
    if not table.has(sex) and sex.casefold() in SEX_WORDS:
        codes, labels = np.full(len(targets), SEX_WORDS[sex.casefold()]), pd.Series(sex, targets.index)
    elif not table.has(sex):
        raise InputError(
            f"--bmi-reference needs each child's sex, and {table.source} has no column {sex!r}. "
            "Name one with --sex, or give --sex male or --sex female for all."
        )
    else:
        labels = table.labels(sex).loc[targets.index]
        if labels.isna().any():
            raise InputError(f"{table.source}, row {labels.isna().idxmax()}: {sex!r} is missing.")
        codes = sex_codes(labels, f"Column {sex!r} of {table.source}", male)

    z = np.array(limits, dtype=float)[:, None]
    if cutoffs_z is None:
        if not reference.covers(ADULT_AGE, codes).all():
            raise InputError(
                f"{reference.source} lacks age {ADULT_AGE}, where --cutoffs apply. Give --cutoffs-z."
            )
        z = reference.z_score(z, ADULT_AGE, codes)
    years = targets["years"].to_numpy()
    scale = f"the reference's curves through BMI {{:g}} and {{:g}} at age {ADULT_AGE}"
    starts = (scale if cutoffs_z is None else "z-scores of {:g} and {:g}").format(*limits)
    notes = [f"Overweight, which includes obesity, and obesity start at {starts}."]
    notes.append(reference.in_words(flagged=False))
    once = ~pd.DataFrame({"id": targets["id"], "sex": codes}).duplicated().to_numpy()
    sexes = sexes_in_words(count_sexes(labels[once], codes[once], sex if table.has(sex) else "--sex"))
    if outside := int((~reference.covers(years, codes)).sum()):
        notes.append(
            f"{outside:,} targets are outside the BMI reference, and have no z-score or probabilities."
        )
    return BmiReference(reference, years, codes, reference.value(z, years, codes), sexes, notes)
