import re
from pathlib import Path
from pkgutil import resolve_name

import pytest

from dglab.experiments import RECIPES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "data/README.md", *sorted(ROOT.glob("docs/*.md"))]


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http)([^)#]+)", read(page)):
        assert (page.parent / target).exists(), target


def test_every_function_on_the_equations_page_exists():
    names = re.findall(r"`((?:bovw|bomf|dsfg|data|models|experiments)\.[\w.]+)`", read("docs/methods.md"))
    assert len(names) > 30
    for name in names:
        assert callable(resolve_name(f"dglab.{name}"))


def test_every_recipe_is_documented():
    assert [name for name in RECIPES if f"`{name}`" not in read("docs/training.md")] == []


def test_ci_runs_the_readmes_test_command():
    (command,) = re.findall(r"^python3 .*pytest$", read("README.md"), re.MULTILINE)
    assert command in read(".ci/run")
