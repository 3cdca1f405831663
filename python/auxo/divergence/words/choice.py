"""Which of several models was chosen, why, and whether its rivals agree."""

import numpy as np
import pandas as pd

from auxo.display import listed
from auxo.divergence.criteria import CLOSE_ELPD
from auxo.divergence.options import SMOOTH, TYPES, type_of
from auxo.divergence.pattern import APART, PARTING
from auxo.divergence.words.phrases import estimate

NO_CLAIM, AT_ODDS = "no claim", "contradicted"
ANSWERS = {
    APART: "apart from the start",
    NO_CLAIM: "no divergence shown",
    AT_ODDS: "contradicted by the data",
}


def choice(comparison: pd.DataFrame) -> list[str]:
    """Which model was chosen and why, from comparison.csv."""
    chosen, close = comparison[comparison["chosen"]].iloc[0], comparison[comparison["as_good"]]
    roman = type_of(chosen["form"]) if chosen["corner"] else None
    named = f" (divergence type {roman})" if roman else ""
    reason = (
        "it predicts new people best, and no other comes close"
        if len(close) == 1
        else f"it is the simplest of the {len(close)} that predict new people about equally well"
    )
    lines = [f"Model {chosen['model']}{named} is chosen: {reason}."]
    elpd = close.groupby("form")["elpd_diff"].max()
    if roman and {TYPES["I"], TYPES["II"]} <= set(elpd.index):
        lines.append(
            "Types I and II cannot be told apart: a different slope change and a different change point "
            "explain these data about equally well."
        )
    elif roman and elpd.get(TYPES["III"], -np.inf) > chosen["elpd_diff"] + CLOSE_ELPD:
        lines.append(
            f"Types {roman} and III cannot be told apart: III predicts better, but by less than two "
            "standard errors."
        )
    straight = comparison[~comparison["corner"] & (comparison["form"] != SMOOTH)]
    if len(straight) and chosen["corner"]:
        lines.append(
            f"There is a corner: a straight line is worse by {-straight['elpd_diff'].max():.0f} elpd."
        )
    elif len(straight) and chosen["form"] != SMOOTH:
        lines.append("A straight line predicts as well as any model with a corner.")
    return lines


def disagreements(rivals: pd.DataFrame) -> list[str]:
    """From rivals.csv: the answers of the models that predict about as well as the best."""
    lines = []
    for group, own in rivals.groupby("group", sort=False):
        parting = own[own["answer"] == PARTING]
        if own["answer"].nunique() == 1 and not parting["lower"].max() > parting["upper"].min():
            continue
        said = [
            f"parting at age {estimate(row['age'], row['lower'], row['upper'], named=False)}"
            if row["answer"] == PARTING
            else ANSWERS[row["answer"]]
            for _, row in own.iterrows()
        ]
        models = own["model"].groupby(np.array(said), sort=False)
        about = f" on {group}" if rivals["group"].nunique() > 1 else ""
        answers = "; ".join(f"{listed(list(names))}: {answer}" for answer, names in models)
        lines.append(f"The models that predict about equally well disagree{about} ({answers}).")
    return lines
