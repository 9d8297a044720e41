from pytest import approx
from scipy import stats

from dglab import explorers
from dglab.papers import load_records
from dglab.sweeps.shipped import published_mean
from dglab.sweeps.verdicts import MAX_SHORTFALL

TABLE = "published_and_measured("
INTERVAL = "# (# to #)"


def test_our_rows_beside_the_published_ones(lesson):
    plain, published_plain = lesson.shows(TABLE, "follow. plain: ours #, published #")
    metacnn, published_metacnn = lesson.shows(TABLE, "MetaCNN: ours #, published #")
    randconv, published_randconv = lesson.shows(TABLE, "plain + RandConv: ours #, published #")
    assert lesson.says("is about # points above the published one") == round(plain - published_plain)
    assert lesson.says("RandConv adds about # points") == round(randconv - plain)
    assert lesson.says("stay about # points under") == approx(published_randconv - randconv, abs=0.6)
    assert lesson.says("no higher than our plain network. In the paper, MetaCNN is # points higher") == round(
        published_metacnn - published_plain
    )
    assert metacnn <= plain
    assert lesson.says("our control is more than # points under") == MAX_SHORTFALL < published_randconv - randconv


def test_the_unmatched_control_loses_by_much(lesson):
    plain = lesson.shows('"your method"', "plain: ... blended #, printed #")
    method = lesson.shows('"your method"', "your method: ... blended #, printed #")
    least = lesson.says("wins by # points or more")
    assert method[0] - plain[0] >= least and method[1] - plain[1] >= least


def test_most_of_the_gain_is_randconvs(lesson):
    plain, method, control = lesson.shows("seed_spread(", "plain: ... mean #. method: ... mean #. matched ... mean #")
    assert lesson.says("to the matched control is about # points") == approx(control - plain, abs=1)
    assert lesson.says("RandConv gained about # points") == approx(control - plain, abs=1)
    assert lesson.says("to the method is about # points") == approx(method - control, abs=1)


def test_the_source_hides_dead_channels(lesson):
    dead, accuracy = lesson.says("Over #% of one layer's channels are dead, ... still above #%")
    assert lesson.shows("run.dead", "broken: #% of the worst") > dead
    assert lesson.shows("run.dead", "broken: mnist #") > accuracy
    rate, dead = lesson.says("learning rate is #. ... killed about #%")
    (record,) = (record for record in load_records("learning_rates") if record["label"] == f"plain, {rate}")
    assert dead == round(100 * max(record["dead"]["channels"].values()))


def test_two_standard_errors_are_too_few(lesson):
    contained = lesson.shows("coverage = {}", "the true gain in #% of")
    assert lesson.says("About # studies in 100 claim") == approx(100 - contained, abs=1)
    assert lesson.says("# with three seeds, and # with five") == approx(stats.t.ppf(0.975, [2, 4]), abs=0.05)


def test_the_smoothings_interval_lies_a_little_above_zero(lesson):
    low, high = lesson.shows("smoothing = ", "gains between # and # points")
    assert 0 < low < high < 5


def test_three_seeds_cannot_detect_the_meta_step(lesson):
    def published_gain(control):
        return published_mean("dsfg_table1", "dsfg") - published_mean("dsfg_table1", control)

    claimed = lesson.says("both contain the paper's # point")
    assert claimed == lesson.says("the *meta step*, with # point") == round(published_gain("dsfg_no_meta"))
    assert lesson.says("the # points that separate DSFG") == approx(published_gain("baseline"), abs=0.05)
    for control in ("dsfg_no_meta", "baseline"):
        _, low, high, *by_seed = lesson.shows("dsfg_comparison", f"against {control} {INTERVAL} by seed: [#, #, #]")
        assert low < 0 < claimed < high and min(by_seed) < 0 < max(by_seed)
    assert lesson.shows("dsfg_comparison", "against baseline_fconv ...(# to") > 0


def test_the_best_of_n(lesson):
    shown = lesson.shows("labs.best_of", "the best of 5 gains #, and of 30 #")
    assert lesson.says("about # standard deviations, and the best of 30 about #") == approx(shown, abs=0.11)


def test_the_paired_study_is_undecided(lesson):
    low, high = lesson.shows("your_gains", "interval from # to #")
    assert low < 0 < high


def test_the_verdicts(lesson):
    _, low, high = lesson.shows("comparisons", f"both with RandConv {INTERVAL}")
    assert -5 < low < high < 0
    assert lesson.shows("comparisons", "robust against plain #") > lesson.says("edge filters gain over # points")
    published = lesson.shows("comparisons", "published gain of # points doesn't hold")
    assert published == lesson.says("MetaCNN is # points higher")


def test_longer_training_lifts_the_control_and_brings_no_gain(lesson):
    targets = ["svhn", "mnist_m", "usps"]
    *_, plain = lesson.shows("long_runs", "plain, randconv # # # #")
    *_, metacnn = lesson.shows("long_runs", "MetaCNN, randconv # # # #")
    published_plain = published_mean("metacnn_table2", "plain, randconv", targets)
    published_metacnn = published_mean("metacnn_table2", "MetaCNN, none", targets)
    said = lesson.says("the control reaches about #%, which is close to the published #%")
    assert said == approx([plain, published_plain], abs=0.5) and published_plain - plain < MAX_SHORTFALL
    said = lesson.says("MetaCNN reaches about #%, where the paper has #%")
    assert said == approx([metacnn, published_metacnn], abs=0.5)
    assert lesson.says("leads RandConv by about # points") == round(published_metacnn - published_plain)
    assert lesson.says("it is about # points behind") == -round(lesson.shows("comparisons", "both with RandConv #"))
    assert lesson.shows("long_runs", "MetaCNN's gain: # (one seed). Verdict: inconclusive") < 0


def test_the_long_runs_lead_swings_and_then_calms(lesson):
    lead = explorers.long_training.view().figure().to_frame().set_index("step")["lead"]
    early, late = lead.loc[: 37_500 / 2], lead.loc[37_500 / 2 :]
    assert early.max() - early.min() > lesson.says("varies by more than # points") > 2 * (late.max() - late.min())
    level, behind = lesson.says("stopped at step # would call ... stopped at step # would report")
    assert abs(lead[level]) < 1 and lead[behind] < -10
    assert lesson.says("The # checkpoints") == len(lead)
