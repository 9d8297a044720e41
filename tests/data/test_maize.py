import csv
import runpy
from pathlib import Path

import pytest
from PIL import Image

import dglab
from dglab.data.benchmarks.photos import MAIZE


@pytest.fixture(scope="module")
def maize():
    return dglab.load_domains("maize")


def test_the_sample_is_what_its_readme_says(maize):
    assert list(maize) == ["lab", "field"]
    readme = MAIZE.with_name("README.md").read_text(encoding="utf-8")
    for name, domain in maize.items():
        assert domain.classes == ("blight", "common_rust", "gray_leaf_spot")
        assert domain.images.shape[2:] == (160, 160)
        assert domain.scored_whole and domain.n_train and domain.n_validation
        assert "| `{}` | {} | {} | {} |".format(name, *domain.labels.bincount().tolist()) in readme
        assert [file.split("/")[1] for file in domain.files] == [domain.classes[label] for label in domain.labels]
    assert sum(path.stat().st_size for path in MAIZE.parent.iterdir()) < 5_000_000


def test_no_listed_image_is_in_the_sample(maize):
    with MAIZE.with_name("left_out.csv").open(encoding="utf-8") as table:
        left_out = {row["file"].replace(".jpg", ".webp") for row in csv.DictReader(table)}
    assert len(left_out) == 101
    assert not left_out & {file for domain in maize.values() for file in domain.files}


def test_in_the_laboratory_a_black_background_means_rust(maize):
    lab = maize["lab"]
    black_share = (lab.images.amax(dim=1) < 16).float().mean(dim=(1, 2))
    assert lab.labels[black_share > 0.05].bincount().tolist() == [1, 169, 2]


def test_the_tool_samples_the_laboratory_and_keeps_the_field(tmp_path):
    tool = runpy.run_path(Path(__file__).parents[2] / "tools/make_maize.py")
    files = [f"{site}/blight/{number}.jpg" for site in ("lab", "field") for number in range(175)]
    for file in [*files, "field/blight/0017_7b5b.jpg"]:  # the last is listed, since it bears a credit
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (4, 4)).save(tmp_path / file)
    sites = [file.split("/")[0] for file in tool["chosen_files"](tmp_path)]
    assert (sites.count("lab"), sites.count("field")) == (170, 175)
