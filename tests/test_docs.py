import re
import runpy
from pathlib import Path
from pkgutil import resolve_name

import pytest

from dglab.experiments import RECIPES
from dglab.papers import load_records
from dglab.sweeps import STUDIES, summarise, tidy

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "data/README.md", ROOT / "dglab/README.md", *sorted(ROOT.glob("docs/*.md"))]


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http)([^)#]+)", read(page)):
        assert (page.parent / target).exists(), target


def test_every_function_on_the_equations_page_exists():
    names = re.findall(r"`((?:bovw|bomf|dsfg|data|models|methods|experiments)\.[\w.]+)`", read("docs/methods.md"))
    assert len(names) > 30
    for name in names:
        assert callable(resolve_name(f"dglab.{name}"))


def test_every_recipe_is_documented():
    assert [name for name in RECIPES if f"`{name}`" not in read("docs/training.md")] == []


def test_every_study_is_documented():
    assert [name for name in STUDIES if f"`{name}`" not in read("docs/studies.md")] == []


def test_the_results_page_and_the_headlines_follow_from_the_records(monkeypatch):
    """If this fails, run `python tools/results_page.py`."""
    monkeypatch.syspath_prepend(ROOT / "tools")
    tool = runpy.run_path(ROOT / "tools/results_page.py")
    assert read("docs/results.md") == tool["page"]()
    assert read("docs/tables.md") == tool["tables_page"]()
    assert tool["summary"]() in read("README.md")
    means = summarise(tidy(load_records("metacnn_table2") + load_records("robust"))).set_index(["label", "domain"])
    rows = {"plain, none": "Plain network", "MetaCNN, none": "MetaCNN", "robust": "our own recipe"}
    rows |= {"plain, randconv": "network with RandConv", "MetaCNN, randconv": "MetaCNN with RandConv"}
    for label, row in rows.items():
        assert f"{row} | {100 * means.loc[(label, 'mean of targets'), 'mean']:.1f} |" in read("README.md")
    for study in ("bag_pacs", "bag_from_photos"):
        means = summarise(tidy(load_records(study))).set_index(["label", "domain"])
        assert f" {100 * means.loc[('bag of atoms', 'mean of targets'), 'mean']:.1f} " in read("README.md")


def test_ci_runs_the_readmes_test_commands():
    commands = re.findall(r"^[^`\n]*bin/pytest.*$", read("README.md"), re.MULTILINE)
    assert len(commands) == 2
    assert all(command in read(".ci/run") for command in commands)
