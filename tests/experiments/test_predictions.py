import json
import shutil
import tracemalloc
from pathlib import Path

import pandas as pd
import pytest
import torch
from torchvision.transforms.functional import to_pil_image

import dglab
from dglab import DglabError
from dglab.data import DataWarning
from dglab.experiments import estimates, predict_logits, predictions, shipped_runs
from dglab.experiments.predictions import write_predictions


def write(images, names):
    for image, name in zip(images, names, strict=False):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        to_pil_image(image).save(name, "png")


@pytest.fixture(scope="module")
def run(bundled):
    run = dglab.load_run("erm_classroom")
    run.threshold = estimates.threshold_on(run.model(), [bundled["mnist"]])
    return run


@pytest.fixture
def site(small):
    names = [f"{'a/b/c/' * (i % 2)}{i:02}{'.png' * (i != 4)}" for i in range(33)]
    write(small["printed"].test.images, [f"site/{name}" for name in names])
    Path("site/notes.txt").write_text("not an image")
    return names


def test_a_folder_a_zip_a_manifest_and_a_file_get_the_models_own_answers(run, site, small, monkeypatch):
    monkeypatch.setattr(predictions, "N_IN_FLIGHT", 8)
    top, order = predict_logits(run.model(), small["printed"].test.images).softmax(dim=1).topk(2)
    Path("site/list.csv").write_text("\n".join(["A title", "path;label", *(f"{name};" for name in site)]))
    for images in ("site", shutil.make_archive("site", "zip", "site"), "site/list.csv"):
        table = dglab.predict(run, images).set_index("file")
        assert sorted(table.index) == sorted(site)
        assert table.loc[site, ["label", "runner_up"]].astype(int).to_numpy().tolist() == order.tolist()
        assert table.loc[site, ["confidence", "runner_up_confidence"]].to_numpy() == pytest.approx(top, abs=1e-4)
    assert dglab.predict(run, "site/00.png")[["file", "label"]].to_numpy().tolist() == [
        ["00.png", str(int(order[0, 0]))]
    ]


def test_a_file_that_cannot_be_read_keeps_its_row_and_names_stay_text(run, site):
    Path("site/=cmd.jpg").write_bytes(b"no picture")
    with pytest.warns(DataWarning, match="1 of 34 files can't be read.*=cmd.jpg: it is damaged"):
        write_predictions(run, "site", "site/labels.csv")
    table = pd.read_csv("site/labels.csv").set_index("file")
    assert (len(table), table["label"].isna().sum()) == (34, 1)
    assert table["problem"].dropna().index.tolist() == ["'=cmd.jpg"]


def test_a_refusal_loses_nothing(run, site):
    Path("mine.csv").write_text("path\nsite/00.png")
    Path("bad").mkdir()
    for images, out, options, message in [
        ("site", "mine.csv", {}, "--overwrite"),
        ("mine.csv", "mine.csv", {"overwrite": True}, "a file of their own"),
        ("nowhere", "mine.csv", {"overwrite": True}, "no folder or file"),
        ("bad", "mine.csv", {"overwrite": True}, "holds no images"),
        (__file__, "mine.csv", {"overwrite": True}, "No file of .* can be read"),
    ]:
        with pytest.raises(DglabError, match=message):
            write_predictions(run, images, out, **options)
    assert Path("mine.csv").read_text() == "path\nsite/00.png"
    assert sorted(path.name for path in Path().iterdir()) == ["bad", "mine.csv", "site"]


@pytest.mark.slow
def test_memory_does_not_grow_with_the_rows(site, monkeypatch):
    model, peaks = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(3072, 2)), []
    for n in (300, 600, 3000):  # the first is a warm-up
        Path("list.csv").write_text("path\n" + "site/00.png\n" * n)
        tracemalloc.start()
        assert write_predictions(model, "list.csv", f"{n}.csv", progress=False).counts.total() == n
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 250_000


def test_on_the_images_that_set_the_threshold_the_estimate_is_the_accuracy(train, small, capsys):
    run, validation = train(steps=20), small["mnist"].validation
    write(validation.images, [f"site/{i}.png" for i in range(32)])
    table = dglab.predict(run.folder, "site")
    assert 0 < run.validation_accuracy < 1
    assert table.attrs["estimate"] == pytest.approx(run.validation_accuracy)
    printed, record = capsys.readouterr().out, estimates.track_record()
    assert f"off by {record.mean_error:.0f} points on average" in printed
    assert "says no more than the source accuracy" in printed
    assert f"the least sure: {', '.join(table.nsmallest(10, 'confidence')['file'])}." in printed


def test_a_run_saved_without_a_threshold_gets_one_from_its_data_or_says_why_not(run, site, capsys):
    assert dglab.predict("erm_classroom", "site").attrs == dglab.predict(run, "site").attrs
    gone = dglab.load_run("erm_classroom")
    gone.data, gone.threshold = "some/where", {}
    assert dglab.predict(gone, "site").attrs["estimate"] is None
    assert "not at hand" in capsys.readouterr().out


def test_an_estimate_that_does_no_better_than_the_source_accuracy_is_withheld(tmp_path, monkeypatch):
    monkeypatch.setattr(estimates, "MEASURED", tmp_path / "cases.json")
    for estimate, shown in ((0.6, True), (0.1, False)):
        estimates.MEASURED.write_text(json.dumps([{"accuracy": 0.7, "source": 0.9, "estimate": estimate}]))
        text = estimates.describe_estimate(0.42, 0.95)
        assert ("42%" in text, "no better than quoting" in text) == (shown, not shown)


def test_the_track_record_covers_every_shipped_model_and_is_of_todays_weights(bundled):
    cases = {(case["run"], case["target"]): case for case in json.loads(estimates.MEASURED.read_bytes())}
    for name in shipped_runs():
        for target, score in (run := dglab.load_run(name)).metrics["bundled"].items():
            if target not in run.settings.sources:
                assert cases[name, target]["accuracy"] == pytest.approx(score["accuracy"], abs=0.01)
    write(bundled["optical"].test.images, [f"site/{i}.png" for i in range(1000)])
    estimate = dglab.predict("erm_classroom", "site").attrs["estimate"]
    assert estimate == pytest.approx(cases["erm_classroom", "optical"]["estimate"], abs=0.005)
