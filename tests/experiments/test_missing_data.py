"""Sweeps on Digits, whose files may be absent or may fail to download."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import dglab
from dglab import DglabError
from dglab.data.benchmarks.digits import DIGITS, DataSet
from dglab.sweeps import get_study, read_records


@pytest.fixture
def files(monkeypatch):
    """Tiny stand-ins for the five data sets. `read` notes each file that is asked for, and those in `absent` fail."""
    state = SimpleNamespace(read=set(), absent=set())

    def part(file):
        def read(folder, download):
            state.read.add(file)
            if file in state.absent:
                raise DglabError(f"{file} could not be downloaded.")
            return np.random.default_rng(0).integers(256, size=(20, 32, 32), dtype=np.uint8), np.arange(20) % 10

        return SimpleNamespace(read=read)

    for name in DIGITS:
        monkeypatch.setitem(DIGITS, name, DataSet(part(f"{name}/train"), part(f"{name}/test"), 20))
    return state


def sweep(**options):
    jobs = dglab.grid("erm_classroom", "digits", seeds=[0], steps=1, batch_size=2, **options)
    dglab.sweep(jobs, "out", device="cpu", progress=False)
    return read_records("out")[0]


@pytest.mark.parametrize(
    ("options", "sources"), [({"source": "mnist"}, {"mnist"}), ({"targets": "syn"}, set(DIGITS) - {"syn"})]
)
@pytest.mark.filterwarnings("ignore:Leak")  # the made-up files hold the same images in each split
def test_only_the_sources_training_files_are_read(options, sources, files):
    assert sweep(**options)["scores"].keys() == DIGITS.keys()
    assert files.read == {f"{name}/test" for name in DIGITS} | {f"{name}/train" for name in sources}


@pytest.mark.parametrize("file", ["syn/train", "syn/test"])
@pytest.mark.filterwarnings("ignore:Leak")  # the made-up files hold the same images in each split
def test_a_run_that_lacked_a_source_says_so_and_is_made_again_once_it_is_there(file, files, capsys):
    files.absent = {file}
    assert "syn" not in sweep(targets="svhn")["n_train"]
    sweep(targets="svhn")
    output = capsys.readouterr().out
    assert output.count("1 of 1 runs lack images of syn") == 2
    assert "of which 1 are finished" in output
    files.absent = set()
    assert "syn" in sweep(targets="svhn")["n_train"]
    assert "lack" not in capsys.readouterr().out


def test_a_run_that_lacked_a_target_gets_its_score_later(files):
    files.absent = {"syn/test"}
    assert "syn" not in sweep(source="mnist")["scores"]
    files.absent = set()
    assert "syn" in sweep(source="mnist")["scores"]


@pytest.mark.parametrize(("study", "file"), [("dsfg_table1", "syn/train"), ("metacnn_table2", "syn/test")])
def test_a_papers_study_fails_without_one_of_its_domains(study, file, files):
    files.absent = {file}
    job = get_study(study, "paper")[0]
    with pytest.raises(DglabError, match=f"{file} could not be downloaded"):
        dglab.sweep([replace(job, changes={"steps": 1})], "out", device="cpu")
    assert not read_records("out")
