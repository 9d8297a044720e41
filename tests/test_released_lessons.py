"""What the lessons of each release did with the shipped records and models still runs.

To run those lessons whole would take an hour. So this runs each statement that depends on a shipped thing and on no
training, with the statements that it needs.
"""

import ast
import re
import runpy
from pathlib import Path

import nbformat
import pytest

from dglab.data.benchmarks.bundled import BUNDLED
from dglab.experiments import shipped_runs

RELEASED = Path(__file__).parent / "released"
NOTEBOOKS = {f"first-{path.stem}": path for path in sorted(RELEASED.glob("notebooks/*.ipynb"))}
NOTEBOOKS |= {f"second-{path.stem}": path for path in sorted(RELEASED.glob("second/notebooks/*.ipynb"))}

NAMED_MODEL = re.compile(r"\b(?:load_model|load_run|evaluate)\('([^']+)'")
SHIPPED = re.compile(r"\bload_(records|results|model|run)\(|published_and_measured|evaluate\(('|name, )")
TRAINS = re.compile(r"dglab\.(train|sweep)\(|\.backward\(|\.grad\[|\.fit\(|TSNE\(|yours_or_ours\(")


def statements_of(path):
    cells = [cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    return [statement for cell in cells for statement in ast.parse(cell).body]


def names_in(statement):
    """The global names that a statement reads, and those that it sets or changes."""
    nodes = list(ast.walk(statement))
    loaded = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    stored = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    inner = {node.arg for node in nodes if isinstance(node, ast.arg)}
    for node in nodes:
        if isinstance(node, ast.comprehension):
            inner |= {name.id for name in ast.walk(node.target) if isinstance(name, ast.Name)}
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return loaded - stored - inner, {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return set(), {(alias.asname or alias.name).split(".")[0] for alias in statement.names}
    items = [node.value for node in nodes if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)]
    changed = {item.id for item in items if isinstance(item, ast.Name)}
    if isinstance(statement, ast.For):
        loaded -= {name.id for name in ast.walk(statement.target) if isinstance(name, ast.Name)}
    return loaded - inner, (stored - inner) | changed


def uses_of_shipped_things(statements):
    """The statements to run, in their order."""
    last_set, needs, shipped, trained = {}, [], set(), set()
    for number, statement in enumerate(statements):
        reads, sets = names_in(statement)
        needs.append({number}.union(*(needs[last_set[name]] for name in reads & last_set.keys())))
        last_set |= dict.fromkeys(sets, number)
        if SHIPPED.search(ast.unparse(statement)):
            shipped.add(number)
        if TRAINS.search(ast.unparse(statement)):
            trained.add(number)
    wanted = set().union(*(needed for needed in needs if needed & shipped and not needed & trained))
    return [statements[number] for number in sorted(wanted)]


WITH_SHIPPED_THINGS = [
    name for name, path in NOTEBOOKS.items() if any(SHIPPED.search(ast.unparse(each)) for each in statements_of(path))
]


@pytest.fixture(scope="module", autouse=True)
def short_digits():
    whole = dict(BUNDLED)
    runpy.run_path(Path(__file__).parent / "course/short_digits.py")["shorten"]()
    yield
    BUNDLED.update(whole)


@pytest.mark.slow
@pytest.mark.parametrize("lesson", WITH_SHIPPED_THINGS)
def test_a_released_lesson_finds_the_records_and_models_that_it_uses(lesson):
    statements = statements_of(NOTEBOOKS[lesson])
    chosen, namespace = uses_of_shipped_things(statements), {"__name__": "lesson"}
    for statement in chosen:
        exec(compile(ast.Module([statement], []), lesson, "exec"), namespace)

    # A statement that also needs a trained model is left out. It may name a shipped model, but no records.
    for text in (ast.unparse(statement) for statement in statements if statement not in chosen):
        assert not re.search(r"load_(records|results)\(", text)
        assert set(NAMED_MODEL.findall(text)) <= set(shipped_runs())
