import pytest
import torch

import dglab
from dglab import DglabError
from dglab.course import scaled
from dglab.course.exercises import EXERCISES
from dglab.course.judging import judge


@pytest.mark.parametrize("name", EXERCISES)
@pytest.mark.parametrize("seed", [0, 100])
def test_each_typical_mistake_gets_its_own_hint(name, seed):
    exercise = EXERCISES[name]
    assert judge(exercise, exercise.solution, seed)
    assert len(exercise.mistakes) >= 2
    for hint, mistake in exercise.mistakes.items():
        verdict = judge(exercise, mistake, seed)
        assert (verdict.status, verdict.message) == ("wrong", hint)


@pytest.mark.parametrize(
    ("name", "answer", "message"),
    [
        ("error_gradient", lambda codes, patches, atoms: (codes @ atoms.T - patches) @ atoms, "transposed"),
        (
            "fold_patches",
            lambda p, h, w, k, s: torch.nn.functional.fold(p.T, (h, w), k, stride=s),
            "overlaps are summed",
        ),
        ("ista", lambda patches, atoms, *_: 1e9 * patches @ atoms.T, "diverges"),
        ("soft_threshold", lambda codes, threshold: None, "`return` missing"),
        ("soft_threshold", lambda codes, threshold: codes.T, "expected shape (5, 8) on the test input, got (8, 5)"),
        ("soft_threshold", lambda codes, threshold: codes.zero_(), "changed one of its arguments"),
        ("soft_threshold", lambda codes, threshold: codes + 1, "a value is"),
        ("soft_threshold", lambda codes: codes, "TypeError"),
        ("soft_threshold", lambda codes, threshold: "text", "TypeError"),
        ("accuracy", lambda logits, labels: (logits.argmax(0) == labels).float().mean(), "over the classes"),
    ],
)
def test_other_wrong_answers_are_explained(name, answer, message):
    verdict = judge(EXERCISES[name], answer)
    assert not verdict
    assert message in verdict.message


def test_check_prints_its_verdict_and_leaves_the_global_generator_alone(capsys):
    def accuracy(logits, labels):
        return sum(row.argmax().item() == label for row, label in zip(logits, labels.tolist(), strict=True)) / len(
            labels
        )

    def ista(*_):
        raise NotImplementedError

    state = torch.get_rng_state()
    assert dglab.check(accuracy)
    assert not dglab.check(ista)
    assert capsys.readouterr().out.startswith("✓ accuracy: correct.\n○ ista: not answered yet.")
    assert torch.equal(state, torch.get_rng_state())
    with pytest.raises(DglabError, match="Unknown exercise '<lambda>'"):
        dglab.check(lambda: 0)
    with pytest.raises(TypeError, match="without calling it"):
        dglab.check(torch.zeros(1))


def test_check_warns_that_calling_the_library_earns_no_credit(capsys):
    def soft_threshold(codes, threshold):
        return dglab.bomf.soft_threshold(codes, threshold)

    def ista(patches, atoms, penalty, c, n_iterations):
        codes = torch.zeros(len(patches), len(atoms))
        for _ in range(n_iterations):
            codes = dglab.bomf.soft_threshold(codes + (patches - codes @ atoms) @ atoms.T / c, penalty / c)
        return codes

    assert dglab.check(soft_threshold)
    assert "But it calls dglab.bomf.addressing.soft_threshold." in capsys.readouterr().out
    assert dglab.check(ista)
    assert capsys.readouterr().out == "✓ ista: correct.\n"


def test_the_scale_setting(monkeypatch):
    monkeypatch.delenv("DGLAB_SCALE", raising=False)
    for has_gpu, steps in ((False, 100), (True, 300)):
        monkeypatch.setattr(torch.cuda, "is_available", lambda has_gpu=has_gpu: has_gpu)
        assert scaled(100) == steps
    monkeypatch.setenv("DGLAB_SCALE", "2.5")
    assert scaled(100) == 250
    for bad in ("0", "big", "inf"):
        monkeypatch.setenv("DGLAB_SCALE", bad)
        with pytest.raises(DglabError, match="DGLAB_SCALE must be a positive number"):
            scaled(100)
