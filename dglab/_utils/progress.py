"""A progress bar that is text in a terminal, and plain HTML in a notebook.

tqdm's own bar for notebooks is a widget. A saved notebook would show "model not found" in its place.
"""

import io
import sys
import uuid
from html import escape
from typing import Any

from tqdm import tqdm as text_bar


class tqdm(text_bar):
    """tqdm's bar, with the same arguments."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
        self.in_notebook = hasattr(shell, "kernel")
        self.display_id: str | None = None
        if self.in_notebook:
            options |= {"file": io.StringIO(), "mininterval": 0.25}  # tqdm writes a newline when it closes
        super().__init__(*arguments, **options)

    def display(self, msg: str | None = None, pos: int | None = None) -> bool:
        """Draw the bar. tqdm passes the message "" to clear the bar."""
        if not self.in_notebook:
            return super().display(msg, pos)
        from IPython.display import display

        content = "" if msg == "" else self._as_html()
        is_shown = self.display_id is not None
        self.display_id = self.display_id or uuid.uuid4().hex
        page = {"text/html": f'<p class="dglab-progress">{content}</p>'}
        display(page, raw=True, display_id=self.display_id, update=is_shown)
        return True

    def _as_html(self) -> str:
        text = self.format_meter(**self.format_dict | {"ncols": 0})  # the numbers, without a bar
        bar = f'<progress value="{self.n}" max="{self.total}"></progress> ' if self.total else ""
        return bar + escape(text)
