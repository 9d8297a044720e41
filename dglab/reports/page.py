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
table { border-collapse: collapse; margin: 1em 0; font-variant-numeric: tabular-nums; overflow-wrap: normal }
th, td { padding: 0.25em 1.2em 0.25em 0; text-align: left; border-bottom: 1px solid #e5e5e5 }
summary { cursor: pointer; margin: 0.5em 0 }
.facts th { white-space: nowrap; vertical-align: top }
.facts td { overflow-wrap: anywhere }
@media (max-width: 800px) {
  img { max-width: none; width: 900px }
  .wide::before { content: "Scroll sideways →"; position: sticky; left: 0; color: #666; font-size: 14px }
  .wide > table { white-space: nowrap }
}
"""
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
    return _scrollable(frame.to_html(index=False, border=0, na_rep="", escape=True))


def verbatim(text: str) -> str:
    return _scrollable(tag("pre", text))


def key_to_names(names: Iterable[str]) -> list[str]:
    """Return a paragraph that explains the figures' tags for letters that the font lacks, if there are any."""
    key = "; ".join(f"{shown} is {name}" for name, shown in key_to(names).items())
    return [tag("p", f"The figures' font lacks some letters, so in them {key}.")] if key else []


def facts(values: Mapping[str, object]) -> str:
    rows = "".join(f"<tr>{tag('th', name)}{tag('td', str(value))}</tr>" for name, value in values.items())
    return f'<table class="facts">{rows}</table>'


def folded(summary: str, *parts: str) -> str:
    return f"<details>{tag('summary', summary)}{''.join(parts)}</details>"


def _scrollable(content: str) -> str:
    """Wrap content so that, on a phone, the content keeps its size and scrolls sideways."""
    return f'<div class="wide">{content}</div>'
