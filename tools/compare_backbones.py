"""Score the `probe` recipe on a sample of PACS, for each of several backbones.

    python tools/compare_backbones.py facebook/dinov2-small google/siglip-base-patch16-224

It prints the table that is in docs/pretrained.md. PACS must be at hand.
"""

import sys
import tempfile
from dataclasses import replace
from statistics import fmean

import dglab
from dglab.data import Domains
from dglab.experiments import accuracy

N_TRAIN = 140  # of each source
N_VALIDATION = 35  # A target is scored on both parts.
SEEDS = (0, 1, 2)


def sample_of_pacs() -> Domains:
    """Draw images at random from each domain. The draw is the same for every backbone and seed."""
    samples = (domain.sample(N_TRAIN + N_VALIDATION) for domain in dglab.load_domains("pacs", size=224).values())
    return Domains(replace(sample, n_train=N_TRAIN, n_validation=N_VALIDATION) for sample in samples)


def score(backbone: str, data: Domains, sources: list[str], seed: int) -> float:
    """Train on `sources`, and return the mean accuracy on the other domains."""
    with tempfile.TemporaryDirectory() as folder:
        model = dglab.train(
            "probe", data, source=sources, backbone=backbone, seed=seed, out=folder, progress=False
        ).model()
    return fmean(accuracy(model, domain) for name, domain in data.items() if name not in sources)


def describe(scores: list[float]) -> str:
    each = ", ".join(f"{100 * value:.1f}" for value in scores)
    return f"{100 * fmean(scores):.1f} ({each})"


if __name__ == "__main__":
    pacs = sample_of_pacs()
    all_but_one = [[name for name in pacs if name != target] for target in pacs]
    print("| Backbone | Leaving one out | From photos |\n| --- | --- | --- |")
    for name in sys.argv[1:]:
        leaving_one_out = [fmean(score(name, pacs, sources, seed) for sources in all_but_one) for seed in SEEDS]
        from_photos = [score(name, pacs, ["photo"], seed) for seed in SEEDS]
        print(f"| `{name}` | {describe(leaving_one_out)} | {describe(from_photos)} |", flush=True)
