"""Each file here checks one lesson's sentences against the outputs of its built notebook."""

import re
from pathlib import Path

import nbformat
import pytest

from dglab._utils.files import NOTEBOOKS

NUMBER = r"([-+−]?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]\d+)?)"


def numbers_in(text, pattern):
    """Find `pattern` once. In it, `#` is a number, `...` is any text, and a space is any white space."""
    expression = re.escape(" ".join(pattern.split())).replace(r"\#", NUMBER).replace(r"\.\.\.", ".*?")
    matches = list(re.finditer(expression, " ".join(text.split())))
    assert len(matches) == 1, f"{pattern!r} was found {len(matches)} times"
    numbers = [float(number.replace("−", "-").replace(",", "")) for number in matches[0].groups()]
    return numbers[0] if len(numbers) == 1 else numbers


class BuiltLesson:
    def __init__(self, path):
        self.cells = nbformat.read(path, 4).cells

    def says(self, pattern):
        """Return the numbers of a sentence, which must be in the lesson's text."""
        return numbers_in("\n".join(cell.source for cell in self.cells if cell.cell_type == "markdown"), pattern)

    def shows(self, code, pattern):
        """Return numbers from the output of the one cell that holds `code`. A picture's output is its alt text."""
        (cell,) = (cell for cell in self.cells if cell.cell_type == "code" and code in cell.source)
        texts = []
        for output in cell.outputs:
            alt = output.get("metadata", {}).get("image/png", {}).get("alt")
            texts.append(alt or output.get("text") or output.get("data", {}).get("text/plain", ""))
        return numbers_in("\n".join(texts), pattern)


@pytest.fixture
def lesson(request):
    """The lesson that the test's file is named after: test_domain_shift.py gets 01_domain_shift."""
    (path,) = NOTEBOOKS.glob(f"??_{Path(request.path).stem.removeprefix('test_')}.ipynb")
    return BuiltLesson(path)
