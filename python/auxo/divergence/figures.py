"""The figures of a divergence fit, each built from a table that is also written to disk."""

from functools import partial
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import pandas as pd

from auxo.diagnostics import CENTILES
from auxo.figures import PALETTE, Figure, colour_scales, colours, escape, escaped_levels

if TYPE_CHECKING:
    import plotnine

    from auxo.divergence.result import Divergence

GREY = "#666666"
SMALL = (7.0, 3.4)


def fit_figures(fit: "Divergence") -> dict[str, Figure]:
    options, tables = fit.options, fit.tables
    behind = " Behind them are 100 simulated people per group." if "simulated" in tables else ""
    claimed = " The dashed line marks the age of divergence." if fit.divergence["age"].notna().any() else ""
    shown = {"curves": Figure(partial(_curves, fit), f"Typical curves with 95% bands.{behind}{claimed}")}
    if options.group_effects:
        caption = "The difference between typical curves, with its 95% band. Dotted lines mark the gap."
        shown["difference"] = Figure(partial(_difference, fit), caption, size=SMALL)
    if "slopes" in tables:
        first, last = fit.info["window"]
        caption = (
            f"People's average slopes from age {first:.3g} to {last:.3g}: median, quartiles, and 5% to 95%."
        )
        shown["slopes"] = Figure(partial(_slopes, fit), caption, size=SMALL)
        caption = "Residuals by age: median, quartiles, and 5% to 95%. Dotted lines show the normal's."
        shown["residuals_by_age"] = Figure(partial(_residuals_by_age, fit), caption, size=SMALL)
        caption = "Quantiles of the standardised residuals against the normal's. They should follow the line."
        shown["residuals_normal"] = Figure(partial(_residuals_normal, fit), caption, size=SMALL)
    caption = "The profile likelihood of one break point for everyone. Its peak centres the default prior."
    return shown | {"profile": Figure(partial(_profile, fit), caption, size=SMALL)}


def comparison_figure(comparison: pd.DataFrame) -> Figure:
    def build() -> "plotnine.ggplot":
        import plotnine as p9

        rows = comparison.assign(
            model=escaped_levels(comparison["model"], list(comparison["model"])[::-1]),
            lower=comparison["elpd_diff"] - 2 * comparison["elpd_diff_se"],
            upper=comparison["elpd_diff"] + 2 * comparison["elpd_diff_se"],
            status=comparison["chosen"].map({True: "chosen", False: "other"}),
        )
        # A hopeless model would flatten the differences that matter, so the scale turns logarithmic.
        ticks = [-(10**power) for power in range(7)] + [0, 1, 10, 100]
        return (
            p9.ggplot(rows, p9.aes("elpd_diff", "model", xmin="lower", xmax="upper", colour="status"))
            + p9.geom_vline(xintercept=0, colour=GREY, linetype="dotted")
            + p9.geom_errorbarh(height=0, size=0.8)
            + p9.geom_point(size=2.5)
            + p9.scale_x_continuous(
                trans="pseudo_log", breaks=ticks, labels=lambda shown: [f"{tick:,.0f}" for tick in shown]
            )
            + p9.scale_colour_manual(values={"chosen": PALETTE[1], "other": PALETTE[0]})
            + p9.labs(x="elpd, relative to the best model", y="Model", colour="")
        )

    caption = (
        "How well each model predicts a person left out of the fit, with two standard errors to each side."
    )
    return Figure(build, caption, size=(7.0, min(20, 1.6 + 0.28 * len(comparison))))


def _grouped(fit: "Divergence", name: str) -> pd.DataFrame:
    return fit.tables[name].assign(group=escaped_levels(fit.tables[name]["group"], fit.coding.groups))


def _age_label(fit: "Divergence") -> str:
    selection = fit.info["selection"]
    name = "Age" if selection["age"].lower() == "age" else escape(selection["age"])
    return f"{name} ({selection['age_unit']})"


def _legend(fit: "Divergence") -> list[Any]:
    import plotnine as p9

    title = escape(fit.options.group or "")
    hidden = [] if fit.options.group else [p9.guides(colour="none", fill="none")]
    return [p9.labs(colour=title, fill=title), *hidden]


def _curves(fit: "Divergence") -> "plotnine.ggplot":
    import plotnine as p9

    plot = p9.ggplot(_grouped(fit, "curves"), p9.aes("age", "typical"))
    if "simulated" in fit.tables:
        # As segments, all the people are one collection to draw rather than hundreds of paths.
        points = _grouped(fit, "simulated")
        following = points.groupby(["group", "curve"])[["age", "outcome"]].shift(-1)
        segments = points.join(following, rsuffix="_end").dropna()
        mapping = p9.aes(y="outcome", xend="age_end", yend="outcome_end", colour="group")
        plot += p9.geom_segment(mapping, segments, size=0.3, alpha=0.16, show_legend=False)
    plot += p9.geom_ribbon(p9.aes(ymin="lower", ymax="upper", fill="group"), alpha=0.35, show_legend=False)
    plot += p9.geom_line(p9.aes(colour="group"), size=1.2)
    if len(ages := fit.divergence["age"].dropna()):
        plot += p9.geom_vline(xintercept=list(ages), colour=GREY, linetype="dashed")
    if fit.options.log_outcome:
        plot += p9.scale_y_log10()
    labels = p9.labs(x=_age_label(fit), y=escape(fit.options.outcome))
    return plot + colour_scales(len(fit.coding.groups)) + labels + _legend(fit)


def _difference(fit: "Divergence") -> "plotnine.ggplot":
    import plotnine as p9

    rows, gap, own = _grouped(fit, "difference"), fit.info["gap"], colours(len(fit.coding.groups))[1:]
    rows["group"] = rows["group"].cat.remove_unused_categories()
    return (
        p9.ggplot(rows, p9.aes("age", "difference"))
        + p9.geom_hline(yintercept=[-gap, gap], colour=GREY, linetype="dotted")
        + p9.geom_ribbon(p9.aes(ymin="lower", ymax="upper", fill="group"), alpha=0.3, show_legend=False)
        + p9.geom_line(p9.aes(colour="group"), size=1.1)
        + p9.scale_colour_manual(values=own)
        + p9.scale_fill_manual(values=own)
        + p9.labs(x=_age_label(fit), y=escape(f"{fit.options.outcome}, minus that of {fit.coding.groups[0]}"))
        + _legend(fit)
    )


def _slopes(fit: "Divergence") -> "plotnine.ggplot":
    import plotnine as p9

    options = fit.options
    box = p9.aes("group", ymin="q05", lower="q25", middle="median", upper="q75", ymax="q95", fill="group")
    outcome = f"log {options.outcome}" if options.log_outcome else options.outcome
    return (
        p9.ggplot(_grouped(fit, "slopes"), box)
        + p9.geom_boxplot(stat="identity", width=0.5, alpha=0.6, show_legend=False)
        + p9.scale_fill_manual(values=colours(len(fit.coding.groups)))
        + p9.labs(
            x=escape(options.group or ""), y=escape(f"{outcome} per {fit.info['selection']['age_unit'][:-1]}")
        )
    )


def _residuals_by_age(fit: "Divergence") -> "plotnine.ggplot":
    import plotnine as p9

    return (
        p9.ggplot(fit.tables["residuals_by_age"], p9.aes("age", "median"))
        + p9.geom_ribbon(p9.aes(ymin="q05", ymax="q95"), fill=PALETTE[0], alpha=0.15)
        + p9.geom_ribbon(p9.aes(ymin="q25", ymax="q75"), fill=PALETTE[0], alpha=0.3)
        + p9.geom_hline(
            yintercept=[NormalDist().inv_cdf(p) for p in CENTILES.values()], colour=GREY, linetype="dotted"
        )
        + p9.geom_line(colour=PALETTE[0], size=1)
        + p9.labs(x=_age_label(fit), y="Standardised residual")
    )


def _residuals_normal(fit: "Divergence") -> "plotnine.ggplot":
    import plotnine as p9

    return (
        p9.ggplot(fit.tables["residual_quantiles"], p9.aes("normal", "residual"))
        + p9.geom_abline(colour=GREY)
        + p9.geom_point(colour=PALETTE[0], size=1.2)
        + p9.labs(x="Normal quantile", y="Standardised residual")
    )


def _profile(fit: "Divergence") -> "plotnine.ggplot":
    import plotnine as p9

    return (
        p9.ggplot(fit.tables["profile"], p9.aes("age", "log_likelihood"))
        + p9.geom_line(colour=PALETTE[0], size=1)
        + p9.labs(x=f"Break point: {_age_label(fit).lower()}", y="Log likelihood, below its peak")
    )
