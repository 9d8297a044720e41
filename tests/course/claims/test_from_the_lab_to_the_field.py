from pytest import approx

from dglab._utils.files import NOTEBOOKS

BLIGHT, RUST, GRAY, BALANCED = range(4)


def bars(lesson, code, name):
    return lesson.shows(code, f"{name}: blight #, common_rust #, gray_leaf_spot #, balanced #.")


def test_predict_warns_that_rust_gets_too_few_answers(lesson):
    pattern = "Warning: the answers' shares differ from the sources' classes, in common_rust. ... common_rust # #% #%"
    _, share, in_training = lesson.shows("dglab.predict(", pattern)
    assert lesson.says("A third of the training images show rust, but only about #%") == approx(share, abs=2)
    assert in_training == 33


def test_the_model_fails_in_the_field_and_most_on_rust(lesson):
    in_lab = lesson.shows("lab_score =", "from the laboratory: #%")
    in_field, commonest, confidence = lesson.shows("is_right =", "In the field: #% ... blight: #% ... answers: #%")
    assert lesson.says("from about #% in the laboratory to about #% in the field") == approx([in_lab, in_field], abs=2)
    assert lesson.says("score about the same. ... wrong answers is about #%") == approx(confidence, abs=2)
    assert commonest == approx(in_field, abs=4)
    lab, field = (bars(lesson, "is_right =", name) for name in ("in the lab", "in the field"))
    lesson.says("Rust was its best class in the laboratory, and is its worst class in the field.")
    assert lab[RUST] == max(lab) and field[RUST] == min(field)


def test_only_rust_has_a_black_background(lesson):
    blight, n_rust, total, gray = lesson.shows("is_flagged =", "blight: in # ...rust: in # of # ...spot: in # of")
    assert lesson.says("the laboratory's # images of rust, # have a black background") == [total, n_rust]
    assert blight + gray <= 3


def test_switching_atoms_off_gains_nothing_and_close_ups_gain_most_on_rust(lesson):
    before, off, close = (bars(lesson, "mended =", name) for name in ("as trained", "12 atoms off", "with close-ups"))
    assert [lesson.says("The balanced accuracy stays at about #%")] * 2 == approx([before[-1], off[-1]], abs=2)
    said = lesson.says("Rust gains most, and the balanced accuracy rises from about #% to about #%")
    assert said == approx([before[BALANCED], close[BALANCED]], abs=2)
    gains = [new - old for old, new in zip(before, close, strict=True)]
    assert gains[RUST] == max(gains)


def test_twenty_labels_gain_about_as_much_as_the_close_ups(lesson):
    none, twenty, eighty = lesson.shows("budgets =", "no labels: #%. With 20: #%. With 80: #%.")
    said = lesson.says("gain about # points, which is about as much as the close-ups gained. Eighty ... about #.")
    assert said == approx([twenty - none, eighty - none], abs=2)
    assert bars(lesson, "mended =", "with close-ups")[BALANCED] == approx(twenty, abs=3)


def test_each_method_harms_a_lopsided_site_as_the_text_says(lesson):
    names = ("as trained", "centring", "plain loss", "site_loss")
    before, centring, plain, guarded = (bars(lesson, "lopsided =", name) for name in names)
    assert lesson.says("blight falls from about #% to about #%") == approx([before[BLIGHT], plain[BLIGHT]], abs=2)
    assert plain[RUST] < before[RUST]
    assert lesson.says("class, which falls from about #% to about #%") == approx([before[GRAY], centring[GRAY]], abs=2)
    assert lesson.says("blight falls to about #%") == approx(guarded[BLIGHT], abs=2)
    assert [centring[BALANCED], guarded[BALANCED]] == approx([before[BALANCED]] * 2, abs=3)


def test_adapting_helps_but_twenty_labels_cannot_show_it(lesson):
    low, high = lesson.shows("dglab.adapt(", "(95% interval # to #)")
    before, after = (lesson.shows("dglab.adapt(", f"{when}: #%, balanced #%") for when in ("before", "after"))
    said = lesson.says("the accuracy rises by about # points, and the balanced accuracy by about #.")
    assert said == approx([after[0] - before[0], after[1] - before[1]], abs=2)
    lesson.says("their interval for the change includes zero")
    assert low < 0 < high


def test_the_closing_figures_are_those_of_the_results_page(lesson):
    page = " ".join((NOTEBOOKS.parent / "docs/results.md").read_text(encoding="utf-8").split())
    randconv = lesson.says("RandConv gains # points")
    assert f"RandConv helps on Digits | `metacnn_table2` | +23.7 | +{randconv:.0f}." in page
    bomf, blur = lesson.says("BoMF gains # points, and a blur gains #.")
    assert f"it gains {bomf:.0f} points, and a simple blur gains {blur:.0f}." in page
    with_step, without = lesson.says("filter groups gain # points with the meta step, and # without it")
    assert f"DSFG gains {with_step:.0f} points, and {without:.0f} without its meta step" in page
