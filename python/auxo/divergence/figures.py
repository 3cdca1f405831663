"""The figures of a divergence fit, each built from a table that is also written to disk."""

from functools import partial
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import pandas as pd

from auxo.diagnostics import CENTILES
from auxo.divergence.pattern import PARTING
from auxo.figures import PALETTE, Figure, colours, escape, escaped_levels

if TYPE_CHECKING:
    import plotnine

    from auxo.divergence.result import Divergence

GREY = "#666666"
SMALL = (7.0, 3.4)
PANELS_ACROSS = 3


def fit_figures(fit: "Divergence") -> dict[str, Figure]:
    options, tables = fit.options, fit.tables
    adjusted = options.cohort or options.baseline or options.time_varying
    unadjusted = ", not adjusted for covariates" if adjusted else ""
    points = f" Points are the observed {{}}, with 95% intervals{unadjusted}." if "observed" in tables else ""
    claimed = " The vertical line marks the age of divergence." * bool(len(_parting_ages(fit)))
    kind = "mean" if fit.is_smooth else "typical"
    means = " Dashed lines are the population's means, which are what the points estimate." * _has_own_means(
        fit
    )
    caption = f"{kind.capitalize()} curves with 95% bands.{points.format('means')}{means}{claimed}"
    shown = {"curves": Figure(partial(_curves, fit), caption)}
    if len(tables["difference"]):
        behind = " The smooth model's band is in grey." * ("smooth_difference" in tables)
        caption = (
            f"The difference between {kind} curves with its 95% band, at the ages where both groups are "
            f"observed.{points.format('differences')}{behind} Dotted lines mark the gap."
        )
        shown["difference"] = Figure(
            partial(_difference, fit), caption, size=_panels(len(fit.coding.groups) - 1)
        )
    if len(tables.get("simulated", ())):
        caption = "100 people per group, simulated from the fitted model, behind the typical curves."
        shown["simulated"] = Figure(partial(_simulated, fit), caption, size=SMALL)
    if len(tables.get("slopes", ())):
        ages = fit.phrases.ages(*fit.info["window"])
        caption = f"People's average slopes {ages}: median, quartiles, and 5% to 95%."
        shown["slopes"] = Figure(partial(_slopes, fit), caption, size=SMALL)
    if len(
        residuals := tables.get("residuals_by_age", pd.DataFrame(columns=["median"])).dropna(subset="median")
    ):
        caption = (
            "Residuals by group and age: median, quartiles, and 5% to 95%. Dotted lines show the normal's."
        )
        size = _panels(residuals["group"].nunique())
        shown["residuals_by_age"] = Figure(partial(_residuals_by_age, fit), caption, size=size)
    if "residual_quantiles" in tables:
        caption = "Quantiles of the standardised residuals against the normal's. They should follow the line."
        shown["residuals_normal"] = Figure(partial(_residuals_normal, fit), caption, size=SMALL)
    if "profile" in tables:
        caption = (
            "The profile likelihood of one break point for everyone. Its peak centres the default prior."
        )
        shown["profile"] = Figure(partial(_profile, fit), caption, size=SMALL)
    return shown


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


def _outcome_label(fit: "Divergence") -> str:
    unit = fit.options.outcome_unit
    return escape(f"{fit.phrases.outcome} ({unit})" if unit else fit.phrases.outcome)


def _panels(count: int) -> tuple[float, float]:
    return SMALL[0], max(SMALL[1], 0.6 + 1.6 * -(-count // PANELS_ACROSS))


def _parting_ages(fit: "Divergence") -> list[float]:
    return list(fit.divergence.loc[fit.divergence["pattern"] == PARTING, "age"].dropna())


def _has_own_means(fit: "Divergence") -> bool:
    """A broken line's population has no corner, since its people turn at different ages."""
    return "change_point" in fit.draws and "metrics" in fit.tables


def _observed(fit: "Divergence", table: str, value: str) -> list[Any]:
    import plotnine as p9

    if not len(fit.tables.get(table, ())):
        return []
    rows, mapping = _grouped(fit, table).dropna(), p9.aes(y=value, colour="group")
    limits = p9.aes(y="lower", xend="age", yend="upper", colour="group")
    return [
        p9.geom_segment(limits, rows, size=0.5, show_legend=False),
        p9.geom_point(mapping, rows, size=1.8, fill="white", stroke=0.7, show_legend=False),
    ]


def _on_outcome_axes(fit: "Divergence", plot: "plotnine.ggplot") -> "plotnine.ggplot":
    import plotnine as p9

    if fit.options.log_outcome:
        plot += p9.scale_y_log10()
    return plot + _group_colours(fit) + p9.labs(x=_age_label(fit), y=_outcome_label(fit)) + _legend(fit)


def _group_colours(fit: "Divergence") -> list[Any]:
    """By name, so that a group keeps its colour where another is absent."""
    import plotnine as p9

    own = dict(zip(map(escape, fit.coding.groups), colours(len(fit.coding.groups)), strict=True))
    return [p9.scale_colour_manual(values=own), p9.scale_fill_manual(values=own)]


def _curves(fit: "Divergence") -> "plotnine.ggplot":
    import plotnine as p9

    plot = p9.ggplot(_grouped(fit, "curves").query("observed"), p9.aes("age", "typical"))
    plot += p9.geom_ribbon(p9.aes(ymin="lower", ymax="upper", fill="group"), alpha=0.25, show_legend=False)
    plot += p9.geom_line(p9.aes(colour="group"), size=0.9)
    if _has_own_means(fit):
        mapping = p9.aes(y="population_mean", colour="group")
        plot += p9.geom_line(mapping, size=0.6, linetype="dashed", show_legend=False)
    if ages := _parting_ages(fit):
        plot += p9.geom_vline(xintercept=ages, colour=GREY, size=0.4)
    return _on_outcome_axes(fit, plot + _observed(fit, "observed", "mean"))


def _simulated(fit: "Divergence") -> "plotnine.ggplot":
    import plotnine as p9

    # As segments, all the people are one collection to draw rather than hundreds of paths.
    points = _grouped(fit, "simulated")
    following = points.groupby(["group", "curve"])[["age", "outcome"]].shift(-1)
    segments = points.join(following, rsuffix="_end").dropna()
    mapping = p9.aes(y="outcome", xend="age_end", yend="outcome_end")
    plot = p9.ggplot(_grouped(fit, "curves"), p9.aes("age", "typical", colour="group"))
    plot += p9.geom_segment(mapping, segments, size=0.3, alpha=0.16, show_legend=False)
    return _on_outcome_axes(fit, plot + p9.geom_line(size=1.2))


def _difference(fit: "Divergence") -> "plotnine.ggplot":
    import plotnine as p9

    gap, band = fit.info["gap"], {"ymin": "lower", "ymax": "upper"}
    plot = p9.ggplot(_grouped(fit, "difference"), p9.aes("age", "difference"))
    if len(fit.tables.get("smooth_difference", ())):
        plot += p9.geom_ribbon(p9.aes(**band), _grouped(fit, "smooth_difference"), fill=GREY, alpha=0.2)
    plot += p9.geom_hline(yintercept=[-gap, gap], colour=GREY, linetype="dotted")
    plot += p9.geom_ribbon(p9.aes(**band, fill="group"), alpha=0.3, show_legend=False)
    plot += p9.geom_line(p9.aes(colour="group"), size=1, show_legend=False)
    if len(groups := fit.coding.groups) > 2:
        plot += p9.facet_wrap("group", ncol=PANELS_ACROSS)
    who = escape(f"{groups[1] if len(groups) == 2 else 'Each group'} minus {groups[0]}")
    labels = p9.labs(x=_age_label(fit), y=f"{_outcome_label(fit)}\n{escape(fit.options.group)}: {who}")
    return plot + _observed(fit, "observed_difference", "difference") + _group_colours(fit) + labels


def _slopes(fit: "Divergence") -> "plotnine.ggplot":
    import plotnine as p9

    options = fit.options
    boxes = _grouped(fit, "slopes").dropna(subset="median")
    for inner, outer in [("median", "q25"), ("median", "q75"), ("q25", "q05"), ("q75", "q95")]:
        boxes[outer] = boxes[outer].fillna(boxes[inner])  # where too few people stand behind a percentile
    box = p9.aes("group", ymin="q05", lower="q25", middle="median", upper="q75", ymax="q95", fill="group")
    outcome = f"log {escape(fit.phrases.outcome)}" if options.log_outcome else _outcome_label(fit)
    return (
        p9.ggplot(boxes, box)
        + p9.geom_boxplot(stat="identity", width=0.5, alpha=0.6, show_legend=False)
        + _group_colours(fit)
        + p9.labs(x=escape(options.group or ""), y=f"{outcome} per {fit.phrases.age_unit[:-1]}")
    )


def _residuals_by_age(fit: "Divergence") -> "plotnine.ggplot":
    import plotnine as p9

    rows = fit.tables["residuals_by_age"].dropna(subset="median")
    return (
        p9.ggplot(rows.assign(group=escaped_levels(rows["group"])), p9.aes("age", "median"))
        + (p9.facet_wrap("group", ncol=PANELS_ACROSS) if rows["group"].nunique() > 1 else None)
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
