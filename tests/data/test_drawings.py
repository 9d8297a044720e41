import pytest

import dglab
from dglab.data.benchmarks.photos import ARCHIVE
from dglab.experiments import accuracy


@pytest.fixture(scope="module")
def drawings():
    return dglab.load_domains("drawings", size=32)


def test_every_subject_is_in_every_style_and_in_one_split(drawings):
    assert list(drawings) == ["flat", "outline", "painted", "shaded", "stencil"]
    assert drawings["flat"].classes == ("bird", "building", "clothing", "fruit", "mammal", "plant", "tool", "vehicle")
    splits = {tuple(frozenset(part.groups) for part in (d.train, d.validation, d.test)) for d in drawings.values()}
    ((train, validation, test),) = splits
    assert (len(train), len(validation), len(test), len(train | validation | test)) == (119, 30, 61, 210)
    assert ARCHIVE.stat().st_size < 4e6


def test_a_target_is_scored_on_all_subjects_and_on_the_unseen_ones(drawings):
    run = dglab.train("baseline", drawings, target="stencil", steps=5, progress=False)
    score = dglab.evaluate(run, drawings)["stencil"]
    assert (score["n"], score["unseen_groups"]["n"]) == (210, 61)
    assert score["unseen_groups"]["accuracy"] == pytest.approx(accuracy(run.model(), drawings["stencil"].test))
