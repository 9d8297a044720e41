"""A student's feedback page: one HTML file, with no scripts and nothing to fetch."""

import re
from html import escape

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
PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Feedback on {file}</title>
<style>{style}</style>
<h1>Feedback on {file}</h1>
<p>{summary}</p>
{table}
{notes}
</html>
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
    notes = "".join(f"<li>{_html(note)}</li>" for note in result.notes)
    score = f"<strong>{result.score} of {len(result.marks)} points</strong> in {', '.join(result.lessons)}"
    return PAGE.format(
        file=escape(result.file),
        style=STYLE,
        summary=score if rows else "<strong>Nothing could be graded.</strong>",
        table=TABLE.format(rows=rows) if rows else "",
        notes=f"<h2>About the file</h2>\n<ul>{notes}</ul>" if notes else "",
    )


def _html(text: str) -> str:
    """Escape first. Only then do `backticks` become code."""
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(text))
