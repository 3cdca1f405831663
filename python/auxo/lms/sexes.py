"""Who is a boy and who is a girl, and saying so."""

import numpy as np
import pandas as pd

from auxo.errors import InputError

BOY, GIRL = 1, 2
SEX_WORDS = {
    **dict.fromkeys(["1", "m", "male", "boy", "boys"], BOY),
    **dict.fromkeys(["2", "f", "female", "girl", "girls"], GIRL),
}


def sex_codes(sex: pd.Series, where: str, male: str | None = None, *, as_fitted: bool = False) -> np.ndarray:
    """Code each value as BOY or GIRL. `where` names the column; `male` is the boys' value, if unusual.

    Where `male` is known to be right, `as_fitted`, a table may have no boy.
    """
    words = sex.astype(str).str.strip().str.casefold().str.removesuffix(".0")
    found = ", ".join(sorted(sex.astype(str).unique())[:6])
    codes = words.map(SEX_WORDS)
    if male is None:
        if codes.isna().any():
            raise InputError(
                f"{where} has the values {found}, which do not say who is a boy. "
                "Use male and female, or 1 for boys and 2 for girls, or give the boys' value with --male."
            )
        return codes.to_numpy(dtype=int)
    boys = (words == str(male).strip().casefold().removesuffix(".0")).to_numpy()
    if words[~boys].nunique() > 1:
        raise InputError(f"{where} should hold {male!r} and one other value, but has {found}.")
    named = codes[~boys & ~words.str.isdigit()]
    if (named == BOY).any() or not (boys.any() or as_fitted or (named == GIRL).any() or sex.empty):
        raise InputError(
            f"{where} has {found}, so --male {male} would make girls of them: no one is {male!r}. "
            "Give the boys' value as the table spells it, or write female if all are girls."
        )
    return np.where(boys, BOY, GIRL)


def count_sexes(labels: pd.Series, codes: np.ndarray, column: str) -> pd.DataFrame:
    """From one label and code for each child."""
    values = [" or ".join(sorted(labels[codes == code].unique())) for code in (BOY, GIRL)]
    coded = [f"{column} is {value}" if value else "" for value in values]
    return pd.DataFrame(
        {"sex": ["boys", "girls"], "coded": coded, "people": np.bincount(codes, minlength=3)[1:]}
    )


def sexes_in_words(counts: pd.DataFrame) -> str:
    groups = [
        f"{people:,} {sex} ({coded})" if people else f"no {sex}"
        for sex, coded, people in counts[["sex", "coded", "people"]].to_numpy()
    ]
    return f"The z-scores take the children to be {' and '.join(groups)}." if len(groups) == 2 else ""
