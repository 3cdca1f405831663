"""report.html: one page that needs no other file and shows no individual."""

import base64
from collections.abc import Callable, Iterable, Iterator
from html import escape
from importlib.resources import files
from typing import TYPE_CHECKING

import pandas as pd

import auxo
from auxo.display import for_display, printable
from auxo.figures import Figure

if TYPE_CHECKING:
    from auxo.result import Result

type Pictures = Callable[["Result"], list[tuple[Figure, bytes]]]

# Nothing in the page may run or fetch anything, whatever a label holds.
CONTENT_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def render_report(result: "Result", pictures_of: Pictures) -> str:
    """The page, given each result's figures with their PNG bytes."""
    style = files("auxo").joinpath("report.css").read_text(encoding="utf-8")
    body = "\n".join(_body(result, pictures_of))
    return printable(f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{CONTENT_POLICY}">
{_element("title", result.title())}
<style>
{style}</style>
</head>
<body>
<main>
{body}
</main>
</body>
</html>
""")


def _body(result: "Result", pictures_of: Pictures) -> Iterator[str]:
    yield _element("h1", result.title())
    headlines = [f'<p class="warning">{escape(warning)}</p>' for warning in result.warnings()]
    headlines += [_element("p", finding) for finding in result.findings()]
    if headlines:
        yield f'<section id="findings">{"".join(headlines)}</section>'
    yield from _evidence(result, pictures_of, "h2")
    parts = {result.part_name(name): part for name, part in result.parts.items() if result.shows_parts}
    for name, part in parts.items():
        yield _element("h2", name)
        yield from _evidence(part, pictures_of, "h3")
    yield from _rows(result)
    yield from _diagnostics(result)

    methods = {name: part.methods() for name, part in {"": result, **parts}.items() if part.methods()}
    if methods:
        yield '<h2 id="methods">Methods</h2>'
    for name, text in methods.items():
        if name:
            yield _element("h3", name)
        yield from (_element("p", paragraph) for paragraph in text.split("\n\n"))
    yield _element("footer", f"Written by auxo {auxo.__version__}. Its CSV files hold full precision.")


def _evidence(result: "Result", pictures_of: Pictures, heading: str) -> Iterator[str]:
    for figure, png in pictures_of(result):
        source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
        caption = _element("figcaption", figure.caption)
        yield f'<figure><img src="{source}" alt="{escape(figure.caption)}">{caption}</figure>'
    for title, table in result.report_tables().items():
        yield _element(heading, title)
        yield _table(table)


def _rows(result: "Result") -> Iterator[str]:
    if not (rows := result.info.get("rows")):
        return
    yield '<h2 id="rows">Rows used and excluded</h2>'
    lost = f" People left with no row: {rows['people_excluded']:,}." if rows["people_excluded"] else ""
    yield _element("p", f"The rows used come from {rows['people']:,} people.{lost}")
    excluded = {f"Excluded: {reason}": n for reason, n in rows["reasons"].items()}
    counts = {"Supplied": rows["supplied"], **(excluded or {"Excluded": 0}), "Used": rows["used"]}
    yield _table(pd.DataFrame({"rows": list(counts), "count": list(counts.values())}))


def _diagnostics(result: "Result") -> Iterator[str]:
    if not (result.problems or result.notes or "summary" in result.tables):
        return
    yield '<h2 id="diagnostics">Diagnostics</h2>'
    yield _list(result.problems, "warning") if result.problems else _element("p", "No check failed.")
    summary = result.tables.get("summary")
    if summary is not None and "rhat" in summary and summary["rhat"].notna().any():
        smallest = summary[["ess_bulk", "ess_tail"]].min().min()
        yield _element(
            "p",
            f"The largest R-hat is {summary['rhat'].max():.3f} and the smallest effective sample size (ESS) "
            f"is {smallest:.0f}. R-hat near 1 means that the chains agree; ESS is the number of independent "
            "draws that the sample is worth.",
        )
    if result.notes:
        yield _list(result.notes, "notes")


def _table(table: pd.DataFrame) -> str:
    align = [' class="number"' if dtype.kind in "iuf" else "" for dtype in table.dtypes]

    def row(tag: str, cells: Iterable[object]) -> str:
        pairs = zip(cells, align, strict=True)
        return f"<tr>{''.join(f'<{tag}{side}>{escape(str(cell))}</{tag}>' for cell, side in pairs)}</tr>"

    body = "\n".join(row("td", cells) for cells in for_display(table).itertuples(index=False))
    head = row("th", table.columns)
    return (
        f'<div class="table" tabindex="0"><table><thead>{head}</thead><tbody>\n{body}\n</tbody></table></div>'
    )


def _list(items: list[str], style: str) -> str:
    return f'<ul class="{style}">{"".join(_element("li", item) for item in items)}</ul>'


def _element(tag: str, text: str) -> str:
    return f"<{tag}>{escape(text)}</{tag}>"
