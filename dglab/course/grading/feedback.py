"""A student's feedback page: one HTML file, with no scripts and nothing to fetch."""

import re
from html import escape

from dglab.reports.page import page, tag

from .marking import Result

LABELS = {
    "passed": "✓ passed",
    "blank": "○ blank",
    "wrong": "✗ wrong",
    "borrowed": "✗ calls dglab",
    "stopped": "✗ stopped",
}
STYLE = """
:root { color-scheme: light dark; }
body { font: 16px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem; }
h1 { font-size: 1.4rem; }
h2 { font-size: 1.1rem; }
h1, li, .message { overflow-wrap: anywhere; }
table { border-collapse: collapse; width: 100%; }
th, td { text-align: left; vertical-align: baseline; padding: 0.5rem 0.75rem; border-bottom: 1px solid #8886; }
td { white-space: nowrap; }
.message { white-space: pre-line; width: 100%; }
.passed { background: #009e7322; }
.wrong, .borrowed, .stopped { background: #d55e0022; }
@media (max-width: 40rem) {
  tr, td { display: block; }
  tr { padding: 0.5rem 0.75rem; border-bottom: 1px solid #8886; }
  tr:first-child { display: none; }
  td { padding: 0; border: 0; }
}
"""
TABLE = """<table>
<tr><th>Exercise</th><th>Result</th><th>Comment</th></tr>
{rows}
</table>
<p>Each answer was run on other inputs than <code>dglab.check</code> uses, and is worth one point.</p>"""


def feedback_page(result: Result) -> str:
    rows = "\n".join(
        f'<tr class="{escape(mark.status)}"><td><code>{name}</code></td><td>{LABELS[mark.status]}</td>'
        f'<td class="message">{_html(mark.message[:1].upper() + mark.message[1:])}</td></tr>'
        for name, mark in result.marks.items()
    )
    if rows:
        score = tag("strong", f"{result.score} of {len(result.marks)} points")
        parts = [f"<p>{score} in {escape(', '.join(result.lessons))}</p>", TABLE.format(rows=rows)]
    else:
        parts = [f"<p>{tag('strong', 'Nothing could be graded.')}</p>"]
    if result.notes:
        notes = "".join(f"<li>{_html(note)}</li>" for note in result.notes)
        parts += [tag("h2", "About the file"), f"<ul>{notes}</ul>"]
    return page(f"Feedback on {result.file}", parts, STYLE).decode()


def _html(text: str) -> str:
    """Escape `text`, and only then turn `backticks` into code."""
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text))
