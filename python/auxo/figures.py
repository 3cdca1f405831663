"""The look that all figures share, and drawing them on every core. plotnine loads only when one is drawn."""

import multiprocessing
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from auxo.cmdstan.processes import cores
from auxo.display import printable

if TYPE_CHECKING:
    import plotnine

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
DPI = 130
MOST_PROCESSES = 4


@dataclass(frozen=True)
class Figure:
    """A plot that is built only when wanted. One that shows individuals stays out of the report."""

    build: Callable[[], "plotnine.ggplot"]
    caption: str
    shows_people: bool = False
    size: tuple[float, float] = (7.0, 4.2)

    def plot(self) -> "plotnine.ggplot":
        import plotnine as p9

        users_theme = p9.theme_get()
        p9.theme_set(theme())
        try:
            return self.build() + p9.theme(figure_size=self.size, dpi=DPI)
        finally:
            p9.theme_set(users_theme)


def theme() -> "plotnine.theme":
    """The default while a `Figure` is built."""
    import plotnine as p9

    return p9.theme_minimal(base_size=11, base_family="DejaVu Sans") + p9.theme(
        legend_position="bottom",
        panel_grid_minor=p9.element_blank(),
        axis_ticks=p9.element_blank(),
        plot_background=p9.element_rect(fill="white", colour="white"),
    )


def colours(n: int) -> list[str]:
    """Colour-blind-safe colours for `n` levels; viridis where the palette runs out."""
    if n <= len(PALETTE):
        return list(PALETTE[:n])
    from matplotlib import colormaps, colors

    return [colors.to_hex(colour) for colour in colormaps["viridis"](np.linspace(0, 0.92, n))]


def colour_scales(n: int) -> list[Any]:
    """Matching colour and fill scales for `n` levels, to add to a plot."""
    import plotnine as p9

    return [p9.scale_colour_manual(values=colours(n)), p9.scale_fill_manual(values=colours(n))]


def escape(label: object) -> str:
    """A user's label as plain text: matplotlib would read what lies between two $ as mathematics."""
    return printable(" ".join(str(label).split())).replace("$", r"\$")


def escaped_levels(labels: Any, order: Sequence[Any] | None = None) -> pd.Categorical:
    """Users' labels ready to map to a colour or a panel, in `order` or in order of appearance."""
    labels = pd.Series(labels)
    levels = labels.dropna().unique() if order is None else order
    shown = {level: escape(level) for level in levels}
    return pd.Categorical(labels.map(shown), categories=list(dict.fromkeys(shown.values())))


def trace_plot(draws: Mapping[str, np.ndarray], most: int = 4) -> Figure:
    """Traces of the first `most` scalar parameters, each an array of chains by draws."""
    shown = dict([(name, values) for name, values in draws.items() if values.ndim == 2][:most])

    def build() -> "plotnine.ggplot":
        import plotnine as p9

        pieces = []
        for name, values in shown.items():
            step = max(1, values.shape[1] // 300)
            chain, draw = np.indices(values.shape)[:, :, ::step].reshape(2, -1) + 1
            pieces.append(
                pd.DataFrame({"name": name, "chain": chain, "draw": draw, "value": values[:, ::step].ravel()})
            )
        lines = pd.concat(pieces, ignore_index=True)
        lines = lines.assign(name=escaped_levels(lines["name"]), chain=escaped_levels(lines["chain"]))
        return (
            p9.ggplot(lines, p9.aes("draw", "value", colour="chain"))
            + p9.geom_path(size=0.3, alpha=0.7, show_legend=False)
            + p9.facet_wrap("name", ncol=2, scales="free_y")
            + p9.scale_colour_manual(values=colours(lines["chain"].nunique()))
            + p9.scale_x_continuous(minor_breaks=[])  # hidden ticks still take time
            + p9.scale_y_continuous(minor_breaks=[])
            + p9.labs(x="Draw", y="")
        )

    caption = "Traces of the sampler, one colour for each chain. Sound chains overlap and show no drift."
    return Figure(build, caption, size=(7.0, 0.8 + 1.3 * ((len(shown) + 1) // 2)))


def interval_plot(summary: pd.DataFrame, across: str, label: str, most: int = 8) -> Figure:
    """Means and intervals of a summary's first parameters, compared across the levels of a column."""
    shown = summary[summary["parameter"].isin(summary["parameter"].unique()[:most])]

    def build() -> "plotnine.ggplot":
        import plotnine as p9

        rows = shown.assign(panel=escaped_levels(shown["parameter"]), level=escaped_levels(shown[across]))
        return (
            p9.ggplot(rows, p9.aes("mean", "level", xmin="lower", xmax="upper"))
            + p9.geom_errorbarh(height=0, size=0.8, colour=PALETTE[0])
            + p9.geom_point(colour=PALETTE[0])
            + p9.facet_wrap("panel", ncol=2, scales="free_x")
            + p9.labs(x="", y=escape(label))
        )

    height = 0.5 + (0.6 + 0.22 * shown[across].nunique()) * ((shown["parameter"].nunique() + 1) // 2)
    return Figure(build, f"Posterior means and 95% intervals by {label}.", size=(7.0, min(height, 24)))


@contextmanager
def drawing(figures: Mapping[Path, Figure], formats: Sequence[str]) -> Iterator[None]:
    """Write each figure as PATH.png and in the other `formats`, on spare cores while the block runs."""
    jobs = list(figures.items())
    may_fork = sys.platform == "linux" and not multiprocessing.current_process().daemon
    spare = min(cores(), MOST_PROCESSES, len(jobs)) - 1 if may_fork else 0
    helpers, finished = [], [False] * len(jobs)
    try:
        if spare > 0:
            import matplotlib.pyplot  # noqa: F401 (once, rather than in every helper)
            import plotnine  # noqa: F401

            context = multiprocessing.get_context("fork")
            taken, finished = context.Value("i", 0), context.RawArray("b", len(jobs))  # type: ignore[assignment]

            def draw_share() -> None:
                while True:
                    with taken.get_lock():
                        mine, taken.value = taken.value, taken.value + 1
                    if mine >= len(jobs):
                        return
                    _draw(jobs[mine][0], jobs[mine][1], formats)
                    finished[mine] = True

            def help_draw() -> None:
                try:
                    draw_share()
                finally:
                    os._exit(0)  # what failed here is drawn again below, where its error can be raised

            with warnings.catch_warnings(
                action="ignore", category=DeprecationWarning
            ):  # idle library threads
                for _ in range(spare):
                    helpers.append(context.Process(target=help_draw, daemon=True))
                    helpers[-1].start()
        yield
        if helpers:
            draw_share()
        for helper in helpers:
            helper.join()
        for job, done in zip(jobs, finished, strict=True):
            if not done:
                _draw(*job, formats)
    finally:
        for helper in helpers:
            if helper.is_alive():
                helper.kill()
                helper.join()


def _draw(stem: Path, figure: Figure, formats: Sequence[str]) -> None:
    import matplotlib

    stem.parent.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings(), matplotlib.rc_context({"pdf.fonttype": 42}):
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        warnings.filterwarnings("ignore", "geom_path: Each group consist of only one observation")
        warnings.filterwarnings(
            "ignore", "Cannot generate legend for the '(fill|colou?r)'"
        )  # an unused scale
        view = figure.plot().save_helper(f"{stem}.png", verbose=False, limitsize=False)
        view.figure.savefig(f"{stem}.png", dpi=DPI, pil_kwargs={"compress_level": 3})
        for suffix in set(formats) - {"png"}:
            view.figure.savefig(f"{stem}.{suffix}")
