import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

from dglab.experiments import RECIPES
from dglab.sweeps import STUDIES

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "data/README.md", ROOT / "dglab/README.md", *sorted(ROOT.glob("docs/*.md"))]


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http)([^)#]+)", read(page)):
        assert (page.parent / target).exists(), target


def test_every_recipe_is_documented():
    assert [name for name in RECIPES if f"`{name}`" not in read("docs/training.md")] == []


def test_every_study_is_documented():
    assert [name for name in STUDIES if f"`{name}`" not in read("docs/studies.md")] == []


@pytest.fixture(scope="module")
def tool():
    return SimpleNamespace(**runpy.run_path(ROOT / "tools/results_page.py"))


def test_the_results_pages_follow_from_the_records(tool):
    """If this fails, run `python tools/results_page.py`."""
    assert read("docs/results.md") == tool.results_page()
    assert read("docs/results.md").count("-->\n\n|") == 9
    assert read("docs/tables.md") == tool.tables_page()


def test_the_readmes_headlines_follow_from_the_records(tool):
    cases = [case for group in tool.cases().values() for case in group]
    noise, _, woven, _, _, red, dsfg, no_meta, *_ = cases
    gains = [case.gain_of(case.method) for case in (noise, red, dsfg, no_meta)] + [noise.gain_of(noise.rival)]
    gains.append(tool.gain(woven.study, woven.method, woven.rival, woven.tests))
    rows = {"metacnn_table2": ["plain, none", "MetaCNN, none"], "digits_controls": ["randconv"], "robust": ["robust"]}
    rows["metacnn_full"] = ["plain, randconv", "MetaCNN, randconv"]
    scores = [tool.mean_score(study, label) for study, labels in rows.items() for label in labels]
    scores.append(tool.paired_gain(tool.on_targets("metacnn_full"), *rows["metacnn_full"]).mean)
    wanted = {f"{abs(gain.mean):.0f}" for gain in gains} | {f"{score:.1f}" for score in scores}
    assert wanted <= set(re.findall(r"\d+(?:\.\d+)?", read("README.md")))


def test_the_words_on_the_long_runs_follow_from_their_curves(tool):
    curves = tool.long_training.view().figure().to_frame()
    lead, early = curves["lead"], curves["step"] < 37_500 / 2
    page = " ".join(read("docs/results.md").split())
    assert f"behind at {sum(lead < 0)} of the {len(lead)} checkpoints" in page
    assert f"swings from {lead[early].min():+.1f} to {lead[early].max():+.1f} points" in page
    assert f"stays between {lead[~early].min():+.1f} and {lead[~early].max():+.1f}" in page


def test_ci_runs_the_readmes_test_commands():
    commands = re.findall(r"^[^`\n]*bin/pytest.*$", read("README.md"), re.MULTILINE)
    assert len(commands) == 2
    assert all(command in read(".ci/run") for command in commands)
