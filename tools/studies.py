"""Run named studies at their reduced scale, and add their records to `data/results/`.

    python tools/studies.py STUDY [STUDY ...] [--device cuda] [--workers 8]

Runs that already have a record there are skipped. Training goes to `runs/studies/`, and resumes from there.
"""

import argparse
import json
from pathlib import Path

from dglab.experiments.results import RESULTS, load_records, recorded_studies
from dglab.experiments.sweeps import STUDIES, get_study, sweep

OUT = Path("runs", "studies")


def record(study: str) -> set[str]:
    """Add the finished runs to the study's file, in the study's order. Return the names of all that it holds."""
    records = load_records(study) if study in recorded_studies() else []
    records += [json.loads(path.read_bytes()) for path in OUT.glob("runs/*/result.json")]
    by_name = {record["name"]: record for record in records}
    kept = [by_name[job.name] for job in get_study(study) if job.name in by_name]
    if kept:
        lines = (json.dumps(record, separators=(",", ":")) + "\n" for record in kept)
        (RESULTS / f"{study}.jsonl").write_text("".join(lines))
    return {record["name"] for record in kept}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="+", choices=STUDIES)
    parser.add_argument("--device")
    parser.add_argument("--workers", type=int, default=1, help="0 trains nothing, and only adds finished runs")
    options = parser.parse_args()
    done = {name for study in options.studies for name in record(study)}
    jobs = [job for study in options.studies for job in get_study(study) if job.name not in done]
    try:
        if jobs and options.workers:
            sweep(jobs, OUT, device=options.device, workers=options.workers, progress=False)
    finally:
        for study in options.studies:
            record(study)
