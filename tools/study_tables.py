"""The page of raw tables: each study's accuracies, from its records."""

import inspect

import pandas as pd
from claims import on_targets
from mechanism_map import accuracies

from dglab.data import SHIFTS
from dglab.papers import current_records
from dglab.papers.records import PUBLISHED, comparable, published_mean
from dglab.sweeps import STUDIES, get_study, summarise, tidy
from dglab.sweeps.tables import as_grid

OPENING = """\
# The studies' tables

[Results](results.md) says what these mean. A cell is the accuracy (%) on a target, as mean ± standard deviation over
seeds. *Most dead* is the largest share of dead channels in any layer of any seed. The `bag_` studies use
[a pretrained backbone](results.md#on-a-foundation-model).
"""


def markdown(header: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))


def image_counts(targets: pd.DataFrame) -> str:
    counts = {
        row.domain: f"{row.n:,}" + (f" (of the published {row.published_n:,})" if pd.notna(row.published_n) else "")
        for row in targets.itertuples()
    }
    if len(counts) > 1 and len(distinct := set(counts.values())) == 1:
        return f"{distinct.pop()} for each target"
    return ", ".join(f"{domain} {count}" for domain, count in counts.items())


def most_dead(records: list[dict]) -> str:
    shares = [share for record in records for share in record.get("dead", {}).get("channels", {}).values()]
    return f"{max(shares):.1%}" if shares else ""


def shifts_table(study: str, records: list[dict]) -> str:
    """Tabulate the accuracy under each shift at full strength, if the study's runs had a stress test."""
    if not get_study(study)[0].n_stressed:
        return ""
    by_label = accuracies(study)[list(SHIFTS)].groupby("label", sort=False)
    cells = by_label.mean().map("{:.1f}".format) + by_label.std().map(" ± {:.1f}".format)
    lines = [[label, *row] for label, row in cells.iterrows()]
    heading = f"On {records[0]['n_stressed']} test images of the source, under each shift at full strength:"
    return f"\n{heading}\n\n{markdown(['', *SHIFTS], lines)}"


def study_section(study: str) -> str:
    records, n_jobs = current_records(study), len(get_study(study))
    rows, targets = tidy(records), on_targets(study).drop_duplicates("domain")
    labels = list(rows["label"].unique())
    table = as_grid(summarise(rows)) if len(targets) else pd.DataFrame(index=labels)
    scored = [[domain] for domain in targets["domain"]] + [targets["domain"]]
    of_label = {label: [record for record in records if record["label"] == label] for label in labels}
    if any("dead" in record for record in records):
        validation = 100 * rows.groupby("label")["validation"].mean()
        extra = {
            "source validation": validation.map("{:.1f}".format),
            "most dead": {k: most_dead(v) for k, v in of_label.items()},
        }
    else:
        extra = {}
    lines = [[label, *cells, *(column[label] for column in extra.values())] for label, cells in table.iterrows()]
    for label in (
        label for label in PUBLISHED.get(study, ()) if label in labels and comparable(study, targets["domain"])
    ):
        figures = [f"*{published_mean(study, label, domains):.1f}*" for domains in scored[: table.shape[1]]]
        lines.append([f"*published: {label}*", *figures, *[""] * len(extra)])
    hardware = sorted({name.split(",")[0].replace("cpu", "CPU") for name in rows["hardware"]})
    done = f"{n_jobs} runs" if len(records) == n_jobs else f"**Unfinished: {len(records)} of {n_jobs} runs**"
    seeds = " or ".join(map(str, sorted(set(rows.groupby("label")["seed"].nunique()))))
    counts = f"Images scored: {image_counts(targets)}.\n" if len(targets) else ""
    return (
        f"## `{study}`\n\n{inspect.getdoc(STUDIES[study])}\n\n{markdown(['', *table.columns, *extra], lines)}\n"
        f"{done} of up to {rows['steps'].max():,} steps, {seeds} seed{'s' * (seeds != '1')}, on {' and '.join(hardware)}.\n{counts}"
        f"{shifts_table(study, records)}"
    )


def tables_page() -> str:
    return "\n".join([OPENING, *(study_section(study) for study in sorted(STUDIES) if current_records(study))])
