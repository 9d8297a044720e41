"""Run the studies in `data/results/`. Runs that already have a row there are skipped.

python tools/studies.py STUDY [--device cuda] [--workers 8]
"""

import argparse
import json
import tempfile
from concurrent.futures import ProcessPoolExecutor, as_completed
from functools import cache
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import torch

import dglab
from dglab.dsfg import GroupedNet
from dglab.experiments import group_weights
from dglab.experiments.results import RESULTS

Job = dict[str, Any]  # the arguments of `dglab.train`
TARGETS = ("blended", "printed", "optical", "mnist")
CLASSROOM_MODELS: list[Job] = [
    {"recipe": "erm_classroom"},
    *({"recipe": "metacnn_classroom", "addressing": addressing} for addressing in ("ista", "omp")),
]
MARKED_BARS_MODELS: list[Job] = [
    {"recipe": "baseline_bars"},
    {"recipe": "dsfg_bars", "alpha": 0.03, "stages": "no_meta"},
    {"recipe": "dsfg_bars", "alpha": 0.03, "stages": "full", "look_ahead": 3.0},
    {"recipe": "dsfg_bars", "alpha": 1.0, "stages": "no_meta"},
]


def leave_one_out(settings: list[Job], seeds: tuple[int, ...], steps: int) -> list[Job]:
    return [
        job | {"target": target, "seed": seed, "steps": steps}
        for seed, target, job in product(seeds, TARGETS, settings)
    ]


def dsfg(alpha: float, beta: float, look_ahead: float, reduction: str = "mean") -> Job:
    """A look-ahead of 0 gives the generator no meta gradient, so it is run as "no meta"."""
    recipe = "dsfg" if look_ahead else "dsfg_no_meta"
    return {"recipe": recipe, "alpha": alpha, "beta": beta, "look_ahead": look_ahead, "reduction": reduction}


STUDIES = {
    "augmentation": [
        model | {"augmentation": augmentation, "source": "mnist", "seed": seed, "steps": 1500}
        for seed, augmentation, model in product(range(3), ("none", "randconv"), CLASSROOM_MODELS)
    ],
    "dsfg_search": leave_one_out(
        [{"recipe": "baseline"}]
        + [dsfg(alpha, beta, 0.1) for alpha, beta in product((0.0, 0.01, 0.1, 1.0, 50.0), (0.002, 0.1, 1.0))]
        + [dsfg(alpha, 0.002, step) for alpha, step in product((0.0, 0.01), (0.0, 0.01, 1.0))]
        + [dsfg(50.0, 0.002, 0.01, "sum"), dsfg(0.01, 0.002, 0.1, "sum")],
        seeds=(0,),
        steps=300,
    ),
    "dsfg_comparison": leave_one_out(
        [{"recipe": recipe} for recipe in ("baseline", "dann", "mldg", "baseline_fconv")]
        + [dsfg(0.1, 0.002, 0.0), dsfg(0.1, 0.002, 0.1), dsfg(50.0, 0.002, 0.01)],
        seeds=(1, 2, 3),  # not the search's
        steps=300,
    ),
    "marked_bars": [
        job | {"data": "marked_bars", "target": "orange", "seed": seed, "steps": 48}
        for seed, job in product(range(20), MARKED_BARS_MODELS)
    ],
}


@cache
def domains(data: str) -> Any:
    return dglab.load_domains(data)


def measure(job: Job, device: str) -> dict[str, Any]:
    """Train, and return the job with its accuracy on each domain's test split."""
    data = domains(job.get("data", "bundled"))
    with tempfile.TemporaryDirectory() as folder:
        run = dglab.train(**job | {"data": data}, out=folder, device=device, progress=False)
        model = run.model(device)
        row = job | {name: round(score["accuracy"], 4) for name, score in dglab.evaluate(model, data).items()}
        row |= {"validation": round(run.validation_accuracy, 4), "best_step": run.best_step}
        if isinstance(model, GroupedNet):
            row["target_weights"] = rounded(group_weights(model, data[job["target"]].test.images).mean(dim=0))
            if job["seed"] == 0 and job["target"] == "blended":
                row["source_weights"] = {step: rounded(w) for step, w in run.snapshots("group_weights").items()}
    return row | {"hardware": run.environment["device"]}


def rounded(tensor: torch.Tensor) -> list[Any]:
    return tensor.double().round(decimals=3).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--workers", type=int, default=1, help="processes, of one thread each")
    parser.add_argument("--out", type=Path, default=RESULTS, help="the folder of the results")
    options = parser.parse_args()

    path = options.out / f"{options.study}.jsonl"
    done = [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
    jobs = [job for job in STUDIES[options.study] if not any(job.items() <= row.items() for row in done)]
    with ProcessPoolExecutor(options.workers, get_context("spawn"), torch.set_num_threads, (1,)) as pool:
        for count, future in enumerate(as_completed(pool.submit(measure, job, options.device) for job in jobs), 1):
            with path.open("a") as file:
                print(json.dumps(future.result(), separators=(",", ":")), file=file)
            print(f"{count} of {len(jobs)}", flush=True)


if __name__ == "__main__":
    main()
