"""The pieces of a page. All text is escaped here, so no name from a user's files becomes markup."""

from base64 import b64encode
from collections.abc import Iterable, Mapping
from html import escape
from typing import TYPE_CHECKING

from dglab.plots import Figure
from dglab.plots.names import as_text, key_to

if TYPE_CHECKING:
    import pandas as pd


STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: white; max-width: 1000px; margin: 2em auto;
       padding: 0 1em; overflow-wrap: anywhere }
h2 { margin-top: 2em; border-bottom: 1px solid #cfcfcf }
img { display: block; max-width: 100%; margin: 1em 0 }
div { overflow-x: auto }
pre { background: #f5f5f5; padding: 1em; font-size: 13px; min-width: fit-content }
table { border-collapse: collapse; margin: 1em 0; font-variant-numeric: tabular-nums }
th, td { padding: 0.25em 1.2em 0.25em 0; text-align: left; border-bottom: 1px solid #e5e5e5 }
.wide th, .wide td { white-space: nowrap }
.wide .long { white-space: normal; min-width: 8em }
.wider::before { content: "Scroll sideways →"; position: sticky; left: 0; color: #666; font-size: 14px }
summary { cursor: pointer; margin: 0.5em 0 }
.facts th { white-space: nowrap; vertical-align: top }
@media (max-width: 800px) {
  img { max-width: none; width: 900px }
  .wide::before { content: "Scroll sideways →"; position: sticky; left: 0; color: #666; font-size: 14px }
  th, td { padding-right: 0.8em }
}
"""
MAX_UNWRAPPED = 16  # letters in a cell, as in "100.0% to 100.0%"
PAGE_WIDTH = 120  # letters
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"  # the browser fetches and runs nothing


def page(title: str, parts: Iterable[str], style: str = STYLE) -> bytes:
    """Build a whole page, which has no scripts and nothing to fetch."""
    head = (
        f'<meta charset="utf-8"><meta http-equiv="Content-Security-Policy" content="{POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"{tag('title', title)}<style>{style}</style>"
    )
    body = "\n".join([tag("h1", title), *parts])
    return as_text(f'<!doctype html>\n<html lang="en"><head>{head}</head>\n<body>\n{body}\n</body></html>\n').encode()


def tag(name: str, text: str) -> str:
    return f"<{name}>{escape(text)}</{name}>"


def picture(figure: Figure) -> str:
    encoded = b64encode(figure.png()).decode()
    return _scrollable(f'<img alt="{escape(figure.alt)}" src="data:image/png;base64,{encoded}">')


def table(frame: "pd.DataFrame") -> str:
    """Write a table in which long names wrap, so that they don't push the numbers out of view."""
    header = [str(name) for name in frame.columns]
    rows = frame.astype(object).where(frame.notna(), "").map(str).to_numpy().tolist()
    lines = [_row("th", header), *(_row("td", row) for row in rows)]
    widths = [min(max(map(len, column)), MAX_UNWRAPPED) + 2 for column in zip(header, *rows, strict=True)]
    return _scrollable(f"<table>{''.join(lines)}</table>", sum(widths))


def _row(kind: str, texts: Iterable[str]) -> str:
    cells = []
    for text in texts:
        look = ' class="long"' if len(text) > MAX_UNWRAPPED else ""
        cells.append(f"<{kind}{look}>{escape(text)}</{kind}>")
    return f"<tr>{''.join(cells)}</tr>\n"


def verbatim(text: str) -> str:
    return _scrollable(tag("pre", text), max(map(len, text.split("\n"))))


def key_to_names(names: Iterable[str]) -> list[str]:
    """Return a paragraph that explains the figures' tags for letters that the font lacks, if there are any."""
    key = "; ".join(f"{shown} is {name}" for name, shown in key_to(names).items())
    return [tag("p", f"The figures' font lacks some letters, so in them {key}.")] if key else []


def facts(values: Mapping[str, object]) -> str:
    rows = "".join(f"<tr>{tag('th', name)}{tag('td', str(value))}</tr>" for name, value in values.items())
    return f'<table class="facts">{rows}</table>'


def folded(summary: str, *parts: str) -> str:
    return f"<details>{tag('summary', summary)}{''.join(parts)}</details>"


def _scrollable(content: str, n_letters: int = 0) -> str:
    """Wrap content so that it keeps its size and scrolls sideways, on a phone or if it is many letters wide."""
    return f'<div class="{"wide wider" if n_letters > PAGE_WIDTH else "wide"}">{content}</div>'
