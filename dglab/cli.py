"""The command line. Each command parses its arguments and makes one Python call."""

import json
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import dglab
from dglab.errors import DglabError

app = typer.Typer(
    help="A hands-on course in domain generalization.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Data = Annotated[str, Option(help="bundled or digits; or the toy problems bars and marked_bars.")]
Device = Annotated[str | None, Option(help="cpu, cuda, cuda:1 or mps. By default CUDA where present, else the CPU.")]


@app.command()
def start(
    folder: Annotated[Path, Argument(help="Where your copies go.")] = Path("lessons"),
    solutions: Annotated[bool, Option("--solutions", help="Write the solved copies.")] = False,
    launch: Annotated[bool, Option(help="Open JupyterLab.")] = True,
) -> None:
    """Copy the lessons, never over edited ones, and open JupyterLab."""
    from dglab.course.start import start

    start(folder, solutions, launch)


@app.command()
def train(
    recipe: Annotated[str, Argument(help="Such as erm, randconv, pro_randconv, metacnn, metacnn_classroom or dsfg.")],
    data: Data = "bundled",
    source: Annotated[list[str] | None, Option(help="A domain to train on. Repeat it for several.")] = None,
    target: Annotated[str | None, Option(help="A domain to leave out; the others are the sources.")] = None,
    out: Annotated[Path | None, Option(help="The run's folder. By default a new one under runs/.")] = None,
    steps: Annotated[int | None, Option(help="The recipe's schedules stretch to fit.")] = None,
    augmentation: Annotated[str | None, Option(help="none, randconv or pro_randconv.")] = None,
    changes: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="Change a setting, such as addressing=omp.")
    ] = None,
    seed: int = 0,
    device: Device = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the run that is in --out.")] = False,
) -> None:
    """Train a recipe. Repeat the command to resume an interrupted run."""
    given = {name: value for name, value in (("steps", steps), ("augmentation", augmentation)) if value is not None}
    changed = dglab.get_recipe(recipe, **dict(map(_setting, changes or [])) | given)
    run = dglab.train(
        changed, data, source=source, target=target, out=out, seed=seed, device=device, overwrite=overwrite
    )
    print(f"{run.folder}: kept step {run.best_step}, with {run.validation_accuracy:.1%} on source validation.")


@app.command()
def evaluate(
    model: Annotated[str, Argument(help="A run's folder, or a shipped model such as erm, metacnn or dsfg.")],
    data: Data = "bundled",
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    device: Device = None,
) -> None:
    """Score a model on each domain's test split."""
    if Path(model, "run.json").is_file():  # on the command line, a run that is right here wins over a shipped one
        model = str(Path(model).absolute())
    scores = dglab.evaluate(model, data, device)
    if as_json:
        print(json.dumps(scores, indent=2))
        return
    print(f"{'domain':<12}{'accuracy':>9}{'images':>9}")
    for name, score in scores.items():
        partial = f"  (the published test set has {score['published_n']})" if "published_n" in score else ""
        print(f"{name:<12}{score['accuracy']:>9.1%}{score['n']:>9}{partial}")


@app.command()
def grade(
    folder: Annotated[Path, Argument(help="A folder, or a zip, of submitted notebooks.")],
    out: Annotated[Path, Option(help="The table of grades. Feedback pages go in a folder beside it.")] = Path(
        "grades.csv"
    ),
    seconds: Annotated[float, Option(help="The time limit for one answer.")] = 5.0,
    megabytes: Annotated[int, Option(help="The memory limit for one submission.")] = 2000,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the table and pages of an earlier run.")] = False,
) -> None:
    """Grade submitted notebooks: a row for each, and a feedback page. This runs the students' code."""
    from dglab.course.grading import grade

    table = grade(folder, out, seconds=seconds, megabytes=megabytes, overwrite=overwrite)
    print(f"Graded {len(table)} notebooks: {out}")


@app.command()
def progress(folder: Annotated[Path, Argument(help="Where your lessons are.")] = Path("lessons")) -> None:
    """Show which exercises pass in your saved notebooks."""
    from dglab.course.grading import progress

    print(progress(folder))


@app.command()
def doctor() -> None:
    """Check the set-up, and say how to mend it."""
    from dglab.course.doctor import doctor

    raise typer.Exit(0 if doctor() else 1)


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise DglabError(f"--set takes NAME=VALUE, got {text!r}.")
    try:
        return name, json.loads(value)
    except json.JSONDecodeError:
        return name, value


def main() -> None:
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        app()
    except (DglabError, OSError) as error:
        sys.exit(f"Error: {error}")
