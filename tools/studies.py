"""Run named studies and add their records to `data/results/`, or at the paper's scale to `data/results/paper/`.

    python tools/studies.py STUDY [STUDY ...] [--device cuda] [--workers 8] [--scale paper]

Runs that already have a record there are skipped, and a run that two of the named studies share is trained once.
Training goes to `runs/studies/`, and resumes from there.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

from fourier_conv import FourierConvolutions
from winograd_conv import WinogradConvolutions

from dglab.experiments.results import RESULTS
from dglab.experiments.sweeps import STUDIES, Job, get_study, sweep
from dglab.experiments.sweeps.studies import SCALES

OUT = Path("runs", "studies")


def unlabelled(job: Job) -> str:
    """Jobs that differ only in their label are one run, which studies share."""
    return replace(job, label="").name


def record(studies: list[str], scale: str) -> list[Job]:
    """Add the finished runs to each study's file, in the study's order. Return the jobs that are left, each once."""
    folder, jobs = RESULTS / ("paper" if scale == "paper" else ""), {name: get_study(name, scale) for name in studies}
    records = [json.loads(line) for path in RESULTS.rglob("*.jsonl") for line in path.read_bytes().splitlines()]
    records += [json.loads(path.read_bytes()) for path in OUT.glob("runs/*/result.json")]
    by_name = {record["name"]: record for record in records}
    shared = {unlabelled(job): by_name[job.name] for study in studies for job in jobs[study] if job.name in by_name}
    left: dict[str, Job] = {}
    for study in studies:
        lines = []
        for job in jobs[study]:
            if found := by_name.get(job.name) or shared.get(unlabelled(job)):
                own = {"name": job.name, "label": job.label, "changes": job.changes}
                lines.append(json.dumps(found | own, separators=(",", ":")) + "\n")
            else:
                left.setdefault(unlabelled(job), job)
        if lines:
            folder.mkdir(exist_ok=True)
            (folder / f"{study}.jsonl").write_text("".join(lines))
    return list(left.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="+", choices=STUDIES)
    parser.add_argument("--device")
    parser.add_argument("--workers", type=int, default=1, help="0 trains nothing, and only adds finished runs")
    parser.add_argument("--scale", choices=SCALES, default="reduced")
    options = parser.parse_args()
    jobs = record(options.studies, options.scale)
    try:
        if jobs and options.workers:
            with FourierConvolutions(), WinogradConvolutions():  # other workers' processes go without
                sweep(jobs, OUT, device=options.device, workers=options.workers, progress=False)
    finally:
        record(options.studies, options.scale)
