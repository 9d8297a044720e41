"""Each recipe's gain over a control, by the rule of `verdicts.py`, as a table and in plain words."""

import math
import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dglab._utils.errors import DglabError, unknown_name
from dglab._utils.files import as_csv
from dglab._utils.names import join_first

from .tables import Record, read_records, tidy
from .verdicts import Gain, paired_gain

if TYPE_CHECKING:
    import pandas as pd


FORMATS = ("text", "csv", "latex")
CONTROL_WORDS = ("control", "baseline", "erm", "plain")  # a label that starts with one is the default control
FEW_IMAGES = 100  # under which one image is worth more than a point
_LATEX = {ord(sign): f"\\{sign}" for sign in "&%$#_{}"} | {
    ord(sign): f"\\text{name}{{}}"
    for sign, name in zip("\\~^<>|", ("backslash", "asciitilde", "asciicircum", "less", "greater", "bar"), strict=True)
}
_LATEX |= {ord("α"): r"$\alpha$", ord("β"): r"$\beta$", ord("δ"): r"$\delta$", ord("\n"): " ", ord("-"): "{-}"}


class UnmatchedWarning(UserWarning):
    """A recipe differs from its control in more than one setting, so a gain can't be credited to any one."""


def compare(sweep: str | Path, control: str | None = None) -> "pd.DataFrame":
    """A row for each other label of a sweep: its gain in points over `control`, paired by seed and target.

    The columns are `label`, `control`, `gain`, the 95% interval's `low` and `high`, `seeds`, `differs_in`, and a
    `sentence`. By default the control is the shortest label that starts with control, baseline, erm or plain, tried in
    that order, or else the sweep's first.
    """
    table = gains_over(read_records(sweep), control)
    for note in unmatched(table):
        warnings.warn(note, UnmatchedWarning, stacklevel=2)
    return table


def comparable(records: Sequence[Record]) -> bool:
    return tidy(records).query("role == 'target'")["label"].nunique() > 1


def gains_over(records: Sequence[Record], control: str | None = None) -> "pd.DataFrame":
    import pandas as pd

    if not comparable(records):
        raise DglabError("A comparison takes finished runs of two recipes or more, with a domain that they never saw.")
    targets, rows = tidy(records).query("role == 'target'"), []
    labels = list(targets["label"].unique())
    short_first = sorted(labels, key=len)
    usual = (label for word in CONTROL_WORDS for label in short_first if re.match(rf"{word}(?![a-z])", label.lower()))
    if (control := next(usual, labels[0]) if control is None else control) not in labels:
        raise unknown_name("control", control, labels)
    n_images, by_label = int(targets["n"].min()), {record["label"]: record for record in reversed(records)}
    for label in (label for label in labels if label != control):
        pair = targets[targets["label"].isin([label, control])]
        gain = paired_gain(pair, label, control)
        changed = differences(by_label[label], by_label[control])
        rows.append([label, control, *(gain or (math.nan,) * 3 + (0,)), ", ".join(changed)])
        rows[-1].append(sentence(label, control, gain, join_first(pair["domain"].unique()), n_images))
    return pd.DataFrame(rows, columns=["label", "control", "gain", "low", "high", "seeds", "differs_in", "sentence"])


def sentence(label: str, control: str, gain: Gain | None, targets: str, n_images: int) -> str:
    if gain is None:
        return f"{label} and {control} have no seed in common with which both have finished every target."
    text = (
        f"On {targets}, {label} scores {abs(gain.mean):.1f} points {'above' if gain.mean >= 0 else 'below'} {control}"
    )
    reach = f"(95% interval {gain.low:+z.1f} to {gain.high:+z.1f}, {gain.n_seeds} seeds)"
    if gain.n_seeds == 1:
        text += ", with one seed, which can't tell a gain from luck."
    elif not gain.bounded:
        text += f" with each of {gain.n_seeds} seeds. Results with no spread give no interval, so we can't tell."
    elif gain.low <= 0 <= gain.high:
        text += f" {reach}. The interval holds zero, so these runs can't tell which is better."
    else:
        text += f" {reach}. It is {'better' if gain.low > 0 else 'worse'}, by more than the seeds can explain."
    few = f" A target has only {n_images} images, and the interval leaves out the luck of that sample."
    return text + few * (n_images < FEW_IMAGES)


def differences(ours: Record, theirs: Record) -> list[str]:
    """The settings in which two runs differ. Those that come with another method, network or layer count as it."""
    a, b = (run["settings"] | {"data": run["data"], "source": sorted(run["source"])} for run in (ours, theirs))
    changed = _unequal(a, b, ignored=("name", "method", "network", "atom_learning_rate"))
    kinds = [{"supervised": "erm"}.get(kind, kind) for kind in (a["method"]["kind"], b["method"]["kind"])]
    changed += ["method"] * (kinds[0] != kinds[1]) + _unequal(a["method"], b["method"], ignored=("kind",))
    if a["network"]["kind"] != b["network"]["kind"]:
        return [*changed, "network"]
    changed += _unequal(a["network"], b["network"], ignored=("bomf", "filter_groups"))  # DSFG brings its groups
    layers, their_layers = (settings["network"].get("bomf", ()) for settings in (a, b))
    changed += ["bomf"] * (len(layers) != len(their_layers))
    changed += [name for pair in zip(layers, their_layers, strict=False) for name in _unequal(*pair)]
    if layers and their_layers and a["atom_learning_rate"] != b["atom_learning_rate"]:
        changed.append("atom_learning_rate")
    return list(dict.fromkeys(changed))


def _unequal(a: Mapping[str, Any], b: Mapping[str, Any], ignored: Sequence[str] = ()) -> list[str]:
    return [name for name in a if name in b and a[name] != b[name] and name not in ignored]


def unmatched(table: "pd.DataFrame") -> list[str]:
    return [
        f"{row['label']} differs from {row['control']} in more than one setting ({join_first(names, 8)}), "
        "so the gap can't be credited to any one of them."
        for row in table.to_dict("records")
        if len(names := row["differs_in"].split(", ")) > 1
    ]


def format_comparison(table: "pd.DataFrame", format: str = "text") -> str:
    """`compare`'s table as sentences, as CSV, or as a LaTeX tabular that needs no package."""
    if format not in FORMATS:
        raise unknown_name("format", format, FORMATS)
    if format == "text":
        return "\n".join(table["sentence"])
    if format == "csv":
        return as_csv(table.replace([math.inf, -math.inf], math.nan).round(3)).rstrip()
    lines = [r"\begin{tabular}{llrcr}", r"\hline", r"Recipe & Control & Gain & 95\% interval & Seeds \\", r"\hline"]
    for row in table.to_dict("records"):
        names = " & ".join(f"{{{row[column].translate(_LATEX)}}}" for column in ("label", "control"))
        gain = f"${row['gain']:+z.1f}$" if row["seeds"] else "--"
        reach = f"$[{row['low']:+z.1f}, {row['high']:+z.1f}]$" if math.isfinite(row["low"]) else "--"
        lines.append(rf"{names} & {gain} & {reach} & {row['seeds']} \\")
    return "\n".join([*lines, r"\hline", r"\end{tabular}"])
