"""The text of the results page on where each mechanism helps. The README repeats its summary."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from mechanism_map import CIFAR_NOISE, WOVEN_NOISE, accuracies, best_blur, gain, score
from study_tables import markdown

from dglab.papers import current_records
from dglab.papers.mechanisms import CONFLICT_MODELS, conflict_label
from dglab.sweeps.verdicts import Gain

MNIST, CIFAR, WOVEN, CONFLICT = "mnist_shifts", "metacnn_table3", "woven_digits", "digits_in_conflict"
_, AS_MANY, NO_META, DSFG = CONFLICT_MODELS


def conflict_gain(model: str, network: str = "4 filters", decoys: float = 1.0) -> Gain:
    return gain(CONFLICT, conflict_label(network, decoys, model), conflict_label(network, decoys, AS_MANY), "orange")


def conflict_records(model: str, network: str, decoys: float = 1.0) -> list[dict]:
    return [record for record in current_records(CONFLICT) if record["label"] == conflict_label(network, decoys, model)]


def summary() -> str:
    noise, colour = (gain(MNIST, "MetaCNN", "plain", shift).mean for shift in ("noise", "colour"))
    blur = gain(MNIST, best_blur(MNIST, "noise"), "plain", "noise").mean
    woven = gain(WOVEN, "MetaCNN", best_blur(WOVEN, WOVEN_NOISE), WOVEN_NOISE).mean
    return f"""\
- **BoMF removes what its atoms can't draw.** Under strong noise on MNIST it gains {noise:.0f} points, and a simple blur gains {blur:.0f}. On
  woven digits, which we built for it, it beats the best blur by {woven:.0f}. It loses {-colour:.0f} on red digits, and the paper's gain on
  other kinds of digits does not appear.
- **Filter groups help when the sources need conflicting filters.** On digits that we built to conflict, DSFG gains
  {conflict_gain(DSFG).mean:.0f} points, and {conflict_gain(NO_META).mean:.0f} without its meta step. With no conflict it is level with a plain network.
"""


def gains_table(study: str, labels: Sequence[str], columns: Mapping[str, str | Sequence[str]]) -> str:
    """Give the plain network's accuracy on each column's tests, and each other label's gain over it."""
    lines = [["plain network (%)", *(f"{score(study, 'plain', tests):.1f}" for tests in columns.values())]]
    lines += [[label, *(str(gain(study, label, "plain", tests)) for tests in columns.values())] for label in labels]
    return markdown(["", *columns], lines)


def bomf_section() -> str:
    shifts = {"Clean": "mnist", "Noise": "noise", "Salt and pepper": "salt and pepper"}
    shifts |= {"Colour": "colour", "Polarity": "polarity"}
    corruptions = [name for name in accuracies(CIFAR).columns if name != "cifar10"]
    blurs = ("gaussian_blur_5", "motion_blur_5")
    others = [name for name in corruptions if name not in (*CIFAR_NOISE, *blurs)]
    kinds = {
        "Clean": "cifar10",
        "Noise (2)": CIFAR_NOISE,
        "Blur (2)": blurs,
        "Others (6)": others,
        "All 10": corruptions,
    }
    blur = best_blur(WOVEN, WOVEN_NOISE)
    levels = {"Clean": "clean", **{name.replace("noise_", "Noise "): name for name in WOVEN_NOISE}}
    return f"""\
## Where BoMF helps

Composition keeps the part of a patch that a few atoms can draw. Four atoms keep a few percent of any white noise, as
lesson 3 derives. Each table gives the plain network's accuracy, and then gains over it in points, with 95% intervals
over three seeds. All models were trained on clean images. [Studies](studies.md#where-each-mechanism-helps) has the protocols.

### MNIST under shifts

The shifts are those of [`dglab stress`](exploring.md#stress-tests), at full strength.

{gains_table(MNIST, ["MetaCNN", "no addressing", "blur 0.8", "blur 1.6", "greyscale"], shifts)}
**BoMF helps under noise, and a blur gets most of that gain.** MetaCNN is ahead of the stronger blur by
{gain(MNIST, "MetaCNN", "blur 1.6", "noise")}, though we tried only two blurs. It is ahead of its own layers without addressing by
{gain(MNIST, "MetaCNN", "no addressing", "noise")}. Each colour channel has its own noise, which is why greyscale gains a little too.

**BoMF harms under a change of colour.** Its atoms are grey, like MNIST, so they can't draw red ink. Every model fails when
the polarity is reversed. [The tables](tables.md#mnist_shifts) have the other shifts.

### The paper's Table 3: CIFAR-10 under corruptions

These are our stand-in corruptions at severity 5, on 1,000 images, and not CIFAR-10-C. The network is small, has one BoMF
layer, and trains on 9,000 images.

{gains_table(CIFAR, ["MetaCNN", "no addressing", "blur"], kinds)}
**The paper's gain under noise appears, and a blur gets it too.** MetaCNN differs from the blur there by
{gain(CIFAR, "MetaCNN", "blur", CIFAR_NOISE)}. It pays {-gain(CIFAR, "MetaCNN", "plain", "cifar10").mean:.0f} points on clean images, which is more than the blur pays. Over all ten corruptions it gains far
less than the 24.4 points that the paper reports on CIFAR-10-C. Without addressing the layer costs nothing on clean images,
and gets about half of the gain under noise, with a wide interval.

### Woven digits

We built this problem for BoMF. A digit's ink is a fine grating, which a blur weakens as much as it weakens the noise.

{gains_table(WOVEN, ["MetaCNN", "40 atoms, no addressing", blur], levels)}
**Here sparsity beats every blur.** On the mean of the three noise levels, MetaCNN is ahead of the best of four blurs by
{gain(WOVEN, "MetaCNN", blur, WOVEN_NOISE)}. That blur is the weakest one, and stronger blurs do worse. With 40 atoms and no addressing, the layer is one
learned linear filter for all patches, and it gains nothing. So the gain comes from choosing atoms for each patch.
"""


def dsfg_section() -> str:
    cases = [("4 filters", decoys) for decoys in (0.0, 0.5, 0.8, 1.0)]
    cases += [(network, 1.0) for network in ("2 filters", "16 filters", "wide")]
    lines = []
    for network, decoys in cases:
        control = score(CONFLICT, conflict_label(network, decoys, AS_MANY), "orange")
        gains = [str(conflict_gain(model, network, decoys)) for model in (DSFG, NO_META)]
        weights = [[r["target_weights"][1] for r in conflict_records(m, network, decoys)] for m in (DSFG, NO_META)]
        lines.append([network, f"{decoys:g}", f"{control:.1f}", *gains, "{:.2f}; {:.2f}".format(*map(fmean, weights))])
    header = [
        "Network",
        "Decoys",
        "Plain network (%)",
        "DSFG",
        "Without the meta step",
        "Weight on the red group: with; without",
    ]
    alone = [record["group_accuracies"] for record in conflict_records(DSFG, "wide")]
    red, decoy = 100 * fmean(each[1] for each in alone), 100 * fmean(fmean(each[2:]) for each in alone)
    on_sources = 100 * fmean(record["validation"] for record in conflict_records(AS_MANY, "wide"))
    return f"""\
## Where DSFG helps

We built [the digits in conflict](data.md#problems-built-for-a-method) for DSFG. Each source has its true digit in another
colour channel, with decoys in the other two. The target, `orange`, has a new tint and needs the red source's filters. The
plain network has as many first filters as all four groups together. *Wide* has the default recipes' 16, 64 and 64
channels. Gains are on `orange`, over three seeds.

{markdown(header, lines)}
**The groups gain as the conflict grows, and are level without it.** The gain needs no meta step.

**Width doesn't remove the gain, but the meta step makes it unreliable.** A wide network does use its groups: on `orange`
it scores {red:.0f}% with the red group alone, and {decoy:.0f}% with a decoy's. And a wide plain network can't take their place: it scores
{on_sources:.0f}% on the sources' validation images, and far less on the new tint. Without the meta step, the groups gain about as
much at every width. With it, the generator puts less weight on the red group, which lets the decoys in, and the gain
varies widely with the seed. So one run of a wide DSFG can gain nothing. The likely cause is that the meta term's gradient
is often several times the prior's here, which `explorers.gradient_sizes` shows.

On ordinary digits there is no conflict, and DSFG is level with a plain network: see [`all_methods`](tables.md#all_methods),
which is the map's last row, and [`dsfg_table1`](tables.md#dsfg_table1).
"""
