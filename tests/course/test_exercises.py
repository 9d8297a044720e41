"""Every exercise against answers that were not written with its check: the lesson's own, and other_answers.py."""

import ast
import itertools
from pathlib import Path

import pytest

from dglab.course.build import lessons, make_notebook
from dglab.course.exercises.base import EXERCISES
from dglab.course.grading.gradebook import FIRST_SEED
from dglab.course.judging import N_CASES, judge

OTHER_ANSWERS = Path(__file__).with_name("other_answers.py").read_text(encoding="utf-8")
SEEDS = [0, FIRST_SEED]

# Two slips in each of the short other answers: what is replaced, by what, and words of the hint that this must earn.
SLIPS = {
    "accuracy": [(" / len(right)", "", "number of right answers"), ("sum(right)", "100 * sum(right)", "percentage")],
    "confusion_matrix": [("[label, prediction]", "[prediction, label]", "swapped"), ("+= 1", "= 1", "exceeds 1")],
    "change_contrast": [(" + (1 - factor) / 2", "", "about black"), ("0, 1)", "-9, 9)", "Clamp")],
    "make_dark": [("image.mean()", "images.mean()", "whole batch"), ("> 0.5", "< 0.5", "inverts the dark")],
    "random_filter": [("mix *", "(1 - mix) *", "shares are swapped"), (" / 2 + 0.5", "", "Map it back")],
    "nearest_word": [
        ("argmin", "argmax", "farthest"),
        ("(vocabulary - descriptor).square()", "(-vocabulary * descriptor)", "dot product"),
    ],
    "word_histogram": [("mean(0)", "sum(0)", "these are counts"), ("(words, n_words).", "(words).", "never occur")],
    "cut_patches": [("size + 1", "size", "last window"), ("1, stride)", "1)", "stride is ignored")],
    "best_atom_fit": [
        ("errors.argmin(1)", "(patches @ atoms.T).argmax(1)", "strongly negative"),
        ("fits[range(len(patches)), ", "atoms[", "bare atoms"),
    ],
    "fold_patches": [(" / count", "", "summed"), ("/ count", "* (stride / size) ** 2", "no single divisor")],
    "error_gradient": [("0.5 * ", "", "twice too large"), ("return ", "return -", "sign is flipped")],
    "soft_threshold": [
        (" - (-codes - threshold).relu()", "", "negative codes are lost"),
        ("return ", "return codes * (codes.abs() > threshold)  # ", "hard threshold"),
    ],
    "safe_c": [(" ** 2", "", "singular value"), ("** 2", "** -2", "this is the step")],
    "ista": [("penalty / c", "penalty", "`penalty / c`"), ("range(n", "range(1, n", "one iteration short")],
    "refit": [("code.abs()", "code", "negative code"), ("basis @ basis.T @ patch", "code @ atoms", "shrunken code")],
    "unit_atoms": [("math.sqrt", "", "squared length"), ("math.sqrt(atom @ atom)", "atoms.norm()", "whole matrix")],
    "dead_atoms": [(") - set", ") & set", "atoms in use"), (".flatten()", "[:, 0]", "first slot")],
    "biased_choice": [(".abs()", "", "negative correlations"), ("usage < 0.25", "usage < 99", "punished")],
    "reconstruction_loss": [("patches.data", "patches", "reaches the patches"), (" / len(patches)", "", "sums over")],
    "loss_weights": [("[0.1, 1]", "[0, 1]", "starts at 0.1"), ("/ n_epochs", "/ (n_epochs - 1)", "an epoch early")],
    "mix_maps": [
        ("[1]))", "[1])) / maps.shape[1]", "averages over the groups"),
        ("* weights[:, s, :, None, None]", "/ maps.shape[1]", "weights are ignored"),
    ],
    "mix_filters": [("sum(0)", "mean(0)", "averages over"), ("own[", "own.mean(1, True)[", "its own weights")],
    "in_domain_weights": [
        ("domains + 1", "domains", "off by one"),
        (".maximum(eye[0])", "", "shared group"),
    ],
    "prior_loss": [("domains + 1", "domains", "off by one"), ("[2]))", "[2]), reduction='sum')", "paper's sum")],
    "entropy_loss": [("-torch", "torch", "entropy itself"), (".mean()", ".mean() / weights.shape[1]", "sum over")],
    "slope_by_hand": [("w.grad", "w.grad / step_size", "factor is missing"), ("w.grad", "-w.grad", "flipped")],
    "finite_difference": [("x - eps", "x", "one-sided"), ("[x - eps, x + eps]", "[0, eps]", "`2 * eps` apart")],
    "look_ahead": [("=True", "=False", "no gradient passes"), ("=-step", "=step", "uphill")],
    "alignment": [("in gradient]", "in gradient[:1]]", "first parameter"), ("@ v", "@ v / u.norm() / v.norm()", "cos")],
    "meta_loss": [("=True", "=False", "no gradient passes"), ("gradient, in_domain", "gradient, generated", "judge")],
    "standard_error": [("ddof=1", "ddof=0", "n - 1"), (" / np.sqrt(len(scores))", "", "deviation of one run")],
    "paired_gain": [
        ("a - b", "b - a", "flipped"),
        ("zip(method, control", "zip(method.T, control.T", "between targets"),
    ],
    "estimated_accuracy": [("count(False)", "count(True)", "as are wrong"), (">=", "<", "estimated error")],
    "honest_scores": [("v.argmax()", "t.argmax()", "oracle's score"), ("[t[", "[v[", "validation scores")],
    "oracle_gain": [("t.max()", "target.max()", "of all runs"), ("v.argmax()", "-1", "last checkpoint")],
    "leaked_images": [(".all()", ".any()", "one equal pixel"), ("(a == b).all()", "a.sum() == b.sum()", "same sum")],
    "confusion_counts": [("labels, predicted, s", "predicted, labels, s", "swapped"), ("+= 1", "= 1", "at most once")],
    "balanced_accuracy": [
        ("counts) if", "counts.T) if", "precision"),
        ("/ len(recalls)", "/ len(counts)", "all wrong"),
    ],
    "neighbour_agreement": [("[:, 1]", "[:, 0]", "its own nearest"), ("[:, 1]", "[:, -1]", "farthest")],
    "gain_over_control": [("method - control", "control - method", "reversed"), (" / np.sqrt(n)", "", "one seed")],
    "best_of": [("[:n]", "", "all tries"), ("max(", "np.mean(", "mean try")],
}


def functions(source):
    """The imports, functions and classes of `source`, and nothing else of it."""
    kinds = ast.FunctionDef | ast.ClassDef | ast.Import | ast.ImportFrom
    body = [node for node in ast.parse(source).body if isinstance(node, kinds)]
    namespace = {"__name__": "answers"}
    exec(compile(ast.Module(body, []), "answers", "exec"), namespace)
    return namespace


@pytest.fixture(scope="module", params=[False, True], ids=["blank", "solved"])
def handed_out(request):
    """Whether the lessons are solved, and each exercise as they define it."""
    answers = {}
    for lesson in lessons():
        code = "\n".join(cell.source for cell in make_notebook(lesson, request.param).cells if cell.cell_type == "code")
        code = code.replace('@dglab.register_network("tiny")', "")
        answers |= {name: answer for name, answer in functions(code).items() if f"dglab.check({name})" in code}
    return request.param, answers


@pytest.mark.parametrize("name", EXERCISES)
def test_the_blank_fails_and_the_solution_passes(name, handed_out):
    solved, answers = handed_out
    assert {judge(EXERCISES[name], answers[name], seed).status for seed in SEEDS} == {"passed" if solved else "blank"}


@pytest.mark.parametrize("name", EXERCISES)
def test_a_different_correct_answer_passes(name):
    for seed in SEEDS:
        assert judge(EXERCISES[name], functions(OTHER_ANSWERS)[name], seed).message == "correct."


@pytest.mark.parametrize("name", SLIPS)
@pytest.mark.parametrize("seed", SEEDS)
def test_two_slips_each_get_their_own_hint(name, seed):
    (source,) = [part for part in OTHER_ANSWERS.split("\n\n\n") if part.startswith(f"def {name}(")]
    hints = set()
    for old, new, words in SLIPS[name]:
        answer = functions(OTHER_ANSWERS.replace(source, source.replace(old, new)))[name]
        hint = judge(EXERCISES[name], answer, seed).message
        assert hint in EXERCISES[name].mistakes and words in hint
        hints.add(hint)
    assert len(hints) == 2


@pytest.mark.parametrize("name", [name for name in EXERCISES if not isinstance(EXERCISES[name].solution, type)])
def test_an_answer_that_recites_the_results_of_the_check_fails_in_grading(name):
    exercise, results = EXERCISES[name], []
    assert judge(exercise, lambda *inputs: results.append(exercise.solution(*inputs)) or results[-1])
    assert len(results) >= N_CASES
    recital = itertools.cycle(results)
    assert not judge(exercise, lambda *_: next(recital), FIRST_SEED)


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("random_filter", "weight.shape[-1] // 2", "{}"),
        ("confusion_matrix", "(n_classes, n_classes)", "({0}, {0})"),
        ("word_histogram", "(words, n_words).", "(words, {})."),
        ("cut_patches", "1, stride)", "1, {})"),
        ("ista", "range(n_iterations)", "range({})"),
        ("biased_choice", ":n_active", ":{}"),
        ("in_domain_weights", "1, n_filters", "1, {}"),
    ],
)
def test_no_constant_can_stand_in_for_an_argument(name, old, new):
    for constant, seed in itertools.product(range(1, 17), SEEDS):
        assert not judge(EXERCISES[name], functions(OTHER_ANSWERS.replace(old, new.format(constant)))[name], seed)
