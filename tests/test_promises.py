"""What each release offered and stored keeps working. The two `make.py` under `released` made the files."""

import json
import pickle
import runpy
import shutil
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

import pytest
import torch
from dglab.experiments.sweeps import read_records
from dglab.experiments.upgrades import is_former_form
from safetensors.torch import load_file

import dglab
from dglab import DglabError
from dglab.experiments import load_records, predict, predict_logits

RELEASED = Path(__file__).parent / "released"
SECOND = RELEASED / "second"
SECOND_MODULES = json.loads((SECOND / "modules.json").read_text())
# Plumbing that was neither exported, documented nor used in a lesson, and has no successor.
GONE = {
    "dglab.bomf.gpu": {"PASSED", "trusted", "version"},
    "dglab.moved": {"MovedModules"},
    "dglab.explorers.of_views": {"Arguments", "with_controls"},
    "dglab.course.grading.feedback": {"PAGE"},
}
MADE = runpy.run_path(RELEASED / "make.py")
RUNS, SHORT = MADE["RUNS"], MADE["SHORT"]


def assert_same_weights(folder, expected):
    """To within rounding, which differs from one processor to another."""
    ours, theirs = (load_file(Path(run, "weights.safetensors")) for run in (folder, expected))
    torch.testing.assert_close(ours, theirs, atol=2e-3, rtol=0)


@pytest.mark.parametrize("folder", [RELEASED, SECOND], ids=["first", "second"])
def test_every_released_name_imports(folder):
    for name in json.loads((folder / "names.json").read_text()):
        resolve_name(name)


@pytest.mark.parametrize("name", RUNS)
def test_a_released_run_gives_its_logits(name, bundled):
    logits = predict(dglab.load_model(RELEASED / "runs" / name), bundled["printed"].test.images[:8])
    torch.testing.assert_close(logits, load_file(RELEASED / "logits.safetensors")[name])


def test_released_weights_give_their_logits_in_todays_network(bundled):
    model = dglab.get_recipe("erm", channels=(4, 4), hidden=(8,)).network.build(10)
    model.load_state_dict(load_file(RELEASED / "runs/erm/weights.safetensors"))
    logits = predict(model, bundled["printed"].test.images[:8])
    torch.testing.assert_close(logits, load_file(RELEASED / "logits.safetensors")["erm"])


@pytest.mark.parametrize("name", RUNS)
def test_a_released_runs_settings_train_to_its_weights(name, bundled):
    settings = dglab.load_run(RELEASED / "runs" / name).settings
    dglab.train(settings.recipe, bundled, source=settings.sources, out="again", device="cpu", progress=False)
    assert_same_weights("again", RELEASED / "runs" / name)


def test_the_call_that_began_a_released_run_resumes_it(capsys):
    shutil.copytree(RELEASED / "unfinished", "run")
    with pytest.raises(DglabError, match="different run"):
        dglab.train(**RUNS["metacnn"], **SHORT | {"steps": 1500}, out="run")
    dglab.train(**RUNS["metacnn"], **SHORT, out="run")
    assert "Resuming from step 3" in capsys.readouterr().out
    assert_same_weights("run", RELEASED / "runs/metacnn")
    dglab.train(**RUNS["metacnn"], **SHORT, out="run")
    assert "Nothing was trained" in capsys.readouterr().out
    assert dglab.train(**RUNS["metacnn"], **SHORT, out="run", overwrite=True).settings.recipe.network.centred


def test_a_run_that_the_second_release_began_without_a_warmup_ends_without_one(capsys):
    shutil.copytree(SECOND / "unfinished", "run")
    assert dglab.train(**RUNS["baseline"], **SHORT, out="run").settings.recipe.warmup == 0
    assert "Resuming from step 3" in capsys.readouterr().out
    assert_same_weights("run", SECOND / "finished")
    assert dglab.train(**RUNS["baseline"], **SHORT, out="run", overwrite=True).settings.recipe.warmup == 0.1


@pytest.mark.parametrize(
    ("folder", "recipe"),
    [
        pytest.param(folder, recipe, id=f"{folder.name}-{recipe['name']}")
        for folder in (RELEASED, SECOND)
        for recipe in json.loads((folder / "recipes.json").read_text())
    ],
)
def test_every_released_recipe_is_known_for_the_former_form_of_todays(folder, recipe, tmp_path):
    record = json.loads((folder / "unfinished/run.json").read_text())
    record["settings"]["recipe"] = recipe
    (tmp_path / "run.json").write_text(json.dumps(record))
    run = dglab.load_run(tmp_path)
    assert is_former_form(run, replace(run.settings, recipe=dglab.get_recipe(recipe["name"])))
    assert not is_former_form(run, replace(run.settings, recipe=dglab.get_recipe(recipe["name"], steps=7)))


def test_every_released_record_keeps_its_study_and_its_label():
    for study, labels in json.loads((RELEASED / "labels.json").read_bytes()).items():
        assert set(labels) <= {record["label"] for record in load_records(study)}, study


def test_every_module_of_the_first_release_imports():
    for module in json.loads((RELEASED / "modules.json").read_text()):
        if module != "dglab.__main__":
            import_module(module)


@pytest.mark.parametrize("module", [name for name in SECOND_MODULES if name != "dglab.__main__"])
def test_a_module_of_the_second_release_has_all_its_names(module):
    if module.startswith("dglab.bomf.gpu."):
        pytest.importorskip("triton")
    missing = {name for name in SECOND_MODULES[module] if not hasattr(import_module(module), name)}
    assert missing == GONE.get(module, set())


@pytest.mark.parametrize("folder", [RELEASED, SECOND], ids=["first", "second"])
def test_a_star_import_gives_what_it_gave(folder):
    exported = [name.rpartition(".") for name in json.loads((folder / "names.json").read_text())]
    for package in ("data", "models", "experiments", "experiments.sweeps", "plots", "plots.diagrams", "views"):
        namespace = {}
        exec(f"from dglab.{package} import *", namespace)
        wanted = {name for module, _, name in exported if module == f"dglab.{package}"} - {"sweeps"}
        assert wanted <= namespace.keys(), package


def test_an_old_name_means_what_it_meant(small):
    from dglab import plots, views
    from dglab.plots import shift

    assert predict is predict_logits is not dglab.predict
    assert views.error_browser("erm_classroom", small).figure(domain="optical").alt
    assert views.error_browser("erm_classroom", small).controls["page"].value == 1
    assert shift.gallery({"mnist": small["mnist"].images[:8]}, small["mnist"].floats()[:1], "Title").alt
    assert plots.diagrams.leave_one_out is dglab.course.diagrams.leave_one_out
    assert callable(dglab.data.augment) and dglab.errors.DglabError is DglabError
    assert dglab.experiments.sweeps.studies.get_study("robust")
    with pytest.raises(ImportError):
        from dglab.views import no_such_view  # noqa: F401


def test_a_pickled_network_of_an_old_module_loads():
    assert pickle.loads(b"cdglab.models.perceptron\nPerceptron\n.") is dglab.models.Perceptron


def test_a_sweep_of_the_second_release_on_a_folder_is_finished(capsys):
    """Its run is found by a hash of the folder, and trusted by a hash of each domain."""
    shutil.copytree(SECOND / "sweep", "sweep")
    dglab.sweep(runpy.run_path(SECOND / "make.py")["jobs"](), "sweep", device="cpu")
    assert "of which 1 are finished" in capsys.readouterr().out
    assert read_records("sweep") == read_records(SECOND / "sweep")
    run = dglab.load_run(next(Path("sweep/runs").glob("erm-*")))
    assert dglab.train(run.settings.recipe, "photos", source="mnist", out=run.folder).finished
    assert "Nothing was trained" in capsys.readouterr().out


def test_a_method_is_still_made_in_the_released_way():
    from dglab.experiments.methods.baselines import Dann, DannSettings

    recipe = dglab.get_recipe("dann", method=DannSettings(0.5))
    method = Dann(recipe.network.build(10), recipe, recipe.method, 2)
    batches = [(torch.rand(3, 3, 32, 32), torch.arange(3))] * 2
    assert method.update(batches, 0.5, torch.Generator()).keys() == {"classification", "critic", "loss"}
    assert method.adversarial_weight == 0.5


def test_a_released_sweep_is_finished_and_has_a_report(capsys):
    shutil.copytree(RELEASED / "sweep", "sweep")
    jobs = dglab.grid(["baseline_bars", "dsfg_bars"], "bars", targets="orange", seeds=[0], steps=3)
    dglab.sweep(jobs, "sweep", device="cpu")
    assert "of which 2 are finished" in capsys.readouterr().out
    assert read_records("sweep") == read_records(RELEASED / "sweep")
    assert "dsfg_bars" in dglab.report("sweep").read_text(encoding="utf-8")
