"""Write docs/results.md, docs/tables.md and their figures from the records: `python tools/results_page.py`.

The figures come from the records, but the words around them don't. Read those again when the records change.
"""

from pathlib import Path

from claims import CLAIMS, CONTROLS, judge, mean_score, on_targets
from findings import bomf_section, dsfg_section, summary
from mechanism_map import map_figure
from study_tables import markdown, most_dead, tables_page

from dglab.papers import current_records
from dglab.papers.figures import gains_figure
from dglab.papers.records import published_mean
from dglab.pretrained.settings import PRETRAINING
from dglab.sweeps import get_study, paired_gain

DOCS = Path(__file__).parents[1] / "docs"

RULE = """\
### How a claim is judged

A gain is in points of accuracy, on the mean of the targets. Ours is paired by seed, and comes with the 95% t-interval
that lesson 7 teaches: with three seeds, 4.3 standard errors to each side.

| Verdict | When |
| --- | --- |
| inconclusive | The interval holds both zero and the published gain. Or our control is more than 5 points short of its published figure, or can't be compared with it. |
| holds | The interval lies above zero, and reaches the published gain |
| holds, but is smaller | It lies above zero, and below the published gain |
| doesn't hold at this scale | It reaches down to zero or below, and lies below the published gain |

Every checkpoint was chosen on source validation. Published figures are those of Wan et al. (MetaCNN), Yuan et al. (DSFG)
and Choi et al. (Pro-RandConv), on the targets that we have. [Studies](studies.md) says how our protocols differ from
theirs. `python tools/results_page.py` writes this page and [the tables](tables.md) from the records in `data/results`.
"""

LIMITS = """\
| Claims on | A limit of our test |
| --- | --- |
| MetaCNN's Digits | The paper mentions no augmentation. Its figures lie near RandConv's, so its claims are tested under that too. |
| Corruptions | Ours are stand-ins, so the control can't be checked. The finding is [below](#where-bomf-helps). |
| MetaCNN's PACS | The paper trains AlexNet, and we a ResNet-18. With BoMF layers it is behind on the source too, so it may need more steps. |
| DSFG's Digits | Ours lack SYN, which is a source in the paper, so the control can't be checked. |
| DSFG's PACS | In 75 steps the generator gives all three sources nearly the same mix of groups. The gain is over the control's run of the same seed. |
"""

PICTURES = """\
Claims that are pictures are redrawn in the lessons, on the bundled domains, and judged by eye.

| Claim | Lesson | Verdict |
| --- | --- | --- |
| MetaCNN, Figures 4 and 5: atoms become strokes, arcs and dots, and only with addressing | 4 | holds |
| Figure 6: larger patches are more alike | 2 | holds in part: their distances bunch, but the nearest patch moves away |
| Figure 8: composition makes other digits look like MNIST | 4 | doesn't hold at this scale: only colour goes |
| DSFG, Figure 4: a coloured MNIST leans on MNIST's filters | 5 | doesn't hold at this scale: it leans on the coloured source |
"""


def opening() -> str:
    return f"""\
# Results

![Where BoMF and DSFG gain over a plain network, and where they lose](images/map.png)

{summary()}
The evidence is under [where BoMF helps](#where-bomf-helps) and [where DSFG helps](#where-dsfg-helps).
"""


def verdicts_section() -> str:
    rows = on_targets("metacnn_table2")
    plain, randconv = (mean_score("metacnn_table2", f"plain, {name}") for name in ("none", "randconv"))
    alone, augmented = (paired_gain(rows, f"MetaCNN, {name}", f"plain, {name}") for name in ("none", "randconv"))
    photos = paired_gain(on_targets("metacnn_table4"), "MetaCNN", "plain")
    dsfg = paired_gain(on_targets("dsfg_comparison"), "dsfg", "baseline")
    dsfg_pacs = paired_gain(on_targets("dsfg_table3"), "dsfg", "baseline")
    return f"""\
## The papers' claims

1. A plain network trained on MNIST scores {plain:.1f}% on three other kinds of digits, near its published 52.5%.
2. MetaCNN's published gain of 29 points does not appear in our shorter runs: its BoMF layers change that score by
   {alone}, under the augmentation RandConv by {augmented}, and a ResNet's score on PACS by {photos}.
3. Augmentation does help: RandConv brings the plain network to {randconv:.1f}%, and `robust`, which we designed knowing the
   kinds of shift, to {mean_score("robust", "robust"):.1f}%.
4. DSFG differs from its control by {dsfg} points on the bundled digits, and by {dsfg_pacs} on PACS,
   so our short runs neither confirm its published gains nor rule them out.
5. We found no code for either paper, so these verdicts are on our reading of the methods, at our scale.

![Each published gain beside ours, with our 95% interval and the verdict](images/gains.png)

Where a line is far from its star and yet inconclusive, our control is too weak for a verdict. A dot without a line is
one seed, which bounds nothing.
"""


def controls_section() -> str:
    lines = []
    for text, (study, label) in CONTROLS.items():
        records = [record for record in current_records(study) if record["label"] == label]
        planned = sum(job.label == label for job in get_study(study))
        targets = list(on_targets(study).query("label == @label")["domain"].unique())
        ours = f"{mean_score(study, label):.1f}" if records else "not run"
        published = f"{published_mean(study, label, targets or None):.1f}"
        scored = ", ".join(targets) or "all that are published"
        lines.append([text, scored, published, ours, f"{len(records)} of {planned}", most_dead(records)])
    header = ["Control", "Targets", "Published", "Ours", "Runs made", "Most dead channels in a layer"]
    caveat = "The ResNet's settings were not searched on the sources. They follow prototypes that were scored on PACS's targets."
    return f"### The controls\n\n{markdown(header, lines)}\n{caveat}\n"


def claims_section() -> str:
    judged = {claim: judge(claim) for claim in CLAIMS}
    lines = [
        [claim.text, f"`{claim.study}`", f"{j.published:+.1f}", str(j.gain), str(j.gain.n_seeds), j.control, j.verdict]
        for claim, j in judged.items()
        if j
    ]
    header = ["Claim", "Study", "Published gain", "Our gain (interval)", "Seeds", "Our control", "Verdict"]
    untested = "".join(f"- {claim.text}\n" for claim, j in judged.items() if not j)
    return (
        f"{markdown(header, lines)}\n"
        f"{LIMITS}\n"
        f"{PICTURES}\n### Claims without a verdict\n\nThese have not been tested with today's recipes.\n\n{untested}"
    )


def foundation_section() -> str:
    studies = {"bag_pacs": "PACS, leaving one out", "bag_from_photos": "PACS, from photos"}
    lines = [
        ["bag of atoms", *(cell for study in studies for cell in (f"{mean_score(study, 'bag of atoms'):.1f}", ""))]
    ]
    for control in ("class token", "mean token", "k-means words", "random atoms"):
        cells = [
            (f"{mean_score(s, control):.1f}", str(paired_gain(on_targets(s), "bag of atoms", control))) for s in studies
        ]
        lines.append([control, *(cell for pair in cells for cell in pair)])
    header = ["On DINOv2-small", *(cell for title in studies.values() for cell in (title, "The bag's gain"))]
    return (
        f"## On a foundation model\n\n{markdown(header, lines)}\n"
        "With three sources the [bag of atoms](pretrained.md) is ahead of three controls, and can't be told from the class token.\n"
        "From photos alone it loses to the class token, and can't be told from random atoms. All images are scored, with three\n"
        "seeds. Our copy of PACS has 128 pixels. The settings were chosen on `drawings`, starting from a prototype that was\n"
        f"scored on samples of PACS's targets.\n\n{PRETRAINING}\nThe papers published 83.4 (DSFG) and 57.2 (MetaCNN, from photos).\n"
    )


def page() -> str:
    claims = [verdicts_section(), claims_section(), RULE, controls_section()]
    return "\n".join([opening(), *claims, bomf_section(), dsfg_section(), foundation_section()])


if __name__ == "__main__":
    (DOCS / "results.md").write_text(page(), encoding="utf-8")
    (DOCS / "tables.md").write_text(tables_page(), encoding="utf-8")
    (DOCS / "images/map.png").write_bytes(map_figure().png())
    judged = {claim.text: found[:3] for claim in CLAIMS if (found := judge(claim))}
    (DOCS / "images/gains.png").write_bytes(gains_figure(judged).png())
