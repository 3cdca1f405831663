"""Choosing between fits of the same rows."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd

from auxo.divergence.criteria import CLOSE_ELPD, CLOSE_ERRORS, sum_with_error
from auxo.divergence.pattern import AGE_COLUMNS
from auxo.divergence.result import CONTRADICTED, Comparison, Divergence, as_divergence
from auxo.divergence.words.choice import AT_ODDS, NO_CLAIM
from auxo.errors import InputError
from auxo.output.census import Census
from auxo.output.entry import writes_result
from auxo.result import FitLike, Result, opened


@writes_result("compare")
def compare(*fits: FitLike | Mapping[str, FitLike]) -> Comparison:
    """Compare divergence fits of the same rows: results, their folders, or a mapping of names to either."""
    named = _named(fits)
    if len(named) < 2:
        raise InputError("A comparison needs at least two fits.")
    first = next(iter(named))
    for name, fit in named.items():
        if fit.info["rows_digest"] != named[first].info["rows_digest"]:
            used = [one.info["rows"]["used"] for one in (named[first], fit)]
            raise InputError(
                f"{first} and {name} were fitted to different rows ({used[0]:,} and {used[1]:,} were used), "
                "so their criteria cannot be compared."
            )
    result = Comparison(tables=comparison_tables(named))
    # The rivals' answers and problems may be those of a small group.
    census = Census.merged([fit.census for fit in named.values()])
    result.files = replace(census, fewest=min(fit.fewest_people() for fit in named.values())).as_file()
    result.info["grouped_by"] = sorted({fit.options.group for fit in named.values() if fit.options.group})
    result.problems, result.notes = failures(named, result.tables["comparison"])
    return result


def comparison_tables(fits: Mapping[str, Divergence]) -> dict[str, pd.DataFrame]:
    """With the answer of each model that predicts about as well as the best."""
    table, answers = _criteria(fits), []
    for name in table.loc[table["as_good"], "model"]:
        rows = (fit := fits[name]).divergence
        claims = (rows["model"] == fit.info["model"]) & rows["age"].notna()
        answer = rows["pattern"].where(claims, AT_ODDS if fit.contradicted else NO_CLAIM)
        answers.append(rows[["group"]].assign(model=name, answer=answer).join(rows.loc[claims, AGE_COLUMNS]))
    return {"comparison": table, "rivals": pd.concat(answers, ignore_index=True)}


def _criteria(fits: Mapping[str, Divergence]) -> pd.DataFrame:
    """Highest elpd first. The chosen model is the simplest that is about as good as the best."""
    best = max(fits.values(), key=lambda fit: fit.metric("elpd_loo"))
    rows = []
    for name, fit in fits.items():
        difference, error = sum_with_error(fit.people["fit"]["elpd_loo"] - best.people["fit"]["elpd_loo"])
        rows.append(
            {"model": name, "chosen": False}
            | {metric: fit.metric(metric) for metric in ("dic", "pd", "elpd_loo")}
            | {"elpd_diff": difference, "elpd_diff_se": error}
            | {metric: fit.metric(metric) for metric in ("pp_value", "pp_value_shape", "max_pareto_k")}
            | {metric: fit.metric(metric) for metric in ("conditional_dic", "conditional_pd")}
            | {"elpd_loo_se": sum_with_error(fit.people["fit"]["elpd_loo"])[1], "form": fit.info["model"]}
            | {
                "corner": "change_point" in fit.draws,
                "parameters": fit.info.get("parameters", len(fit.summary)),
            }
            | {"sound": not fit.failed_diagnostics, "contradicted": fit.contradicted}
            | {"as_good": -difference <= max(CLOSE_ELPD, CLOSE_ERRORS * error)}
        )
    table = pd.DataFrame(rows).sort_values("elpd_loo", ascending=False, ignore_index=True)
    close = table[table["as_good"]]
    # Without a corner, several forms are one and the same line; the plainest name stands for it.
    ranks = close.assign(tie=close["form"].where(~close["corner"], "")).sort_values(
        ["parameters", "tie"], kind="stable"
    )
    table.loc[ranks.index[0], "chosen"] = True
    return table


def failures(fits: Mapping[str, Divergence], table: pd.DataFrame) -> tuple[list[str], list[str]]:
    """Failed diagnostics: problems where they could have changed the choice, and otherwise notes."""
    chosen = table[table["chosen"]].iloc[0]
    problems, notes = [CONTRADICTED] * bool(chosen["contradicted"]), []
    for _, row in table[~table["sound"]].iterrows():
        text = (
            f"Model {row['model']} failed its diagnostics. {' '.join(fits[row['model']].failed_diagnostics)}"
        )
        beats_chosen = row["elpd_loo"] > chosen["elpd_loo"] + CLOSE_ELPD
        if row["chosen"] or beats_chosen or (row["as_good"] and row["parameters"] <= chosen["parameters"]):
            problems.append(text)
        else:
            notes.append(f"{text} It was no contender for the choice.")
    return problems, notes


def _named(fits: tuple[FitLike | Mapping[str, FitLike], ...]) -> dict[str, Divergence]:
    named: dict[str, Divergence] = {}
    pairs = [
        pair for given in fits for pair in (given.items() if isinstance(given, Mapping) else [("", given)])
    ]
    for name, given in pairs:
        fit = opened(given)
        name = name or (
            str(fit.info.get("model", fit.kind)) if isinstance(given, Result) else Path(given).resolve().name
        )
        fit = as_divergence(fit, name)
        if "fit" not in fit.people:
            reason = (
                "was drawn from the priors alone" if fit.options.prior_only else "has lost its people/ folder"
            )
            raise InputError(f"{name} {reason}, so it cannot be compared.")
        named[f"{name} ({len(named) + 1})" if name in named else name] = fit
    return named
