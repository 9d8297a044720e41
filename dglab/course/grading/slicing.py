"""Choose the statements that an answer needs. The rest of the notebook, with its training and widgets, never runs."""

import ast
import re
from collections.abc import Collection

from .statements import Statement

# After one of these, a name's earlier values don't matter. After an `if` or a loop, they may.
ALWAYS_SETS = ast.FunctionDef | ast.ClassDef | ast.Import | ast.ImportFrom | ast.Assign | ast.AnnAssign
TRAINS_OR_EXPLORES = re.compile(r"\b(dglab\.train|explorers\.\w+)\(")


def is_blank(statement: Statement) -> bool:
    """A function as it was handed out, with nothing but a docstring and a `raise`, or a class with such a method."""
    functions = statement.node.body if isinstance(statement.node, ast.ClassDef) else [statement.node]
    for function in functions:
        match function:
            case ast.FunctionDef(body=[ast.Raise()] | [ast.Expr(ast.Constant()), ast.Raise()]):
                return "NotImplementedError" in statement.needs_when_called
    return False


def find_answer(statements: list[Statement], name: str) -> int | None:
    """The place of the last definition of `name`. A blank copy, or a later `accuracy = 0.9`, does not replace it."""
    places = [place for place, each in enumerate(statements) if name in each.sets and not is_blank(each)]
    definitions = [place for place in places if _defines(statements[place], name)]
    return max(definitions or places, default=None)


def _defines(statement: Statement, name: str) -> bool:
    match statement.node:
        case ast.Assign(value=ast.Lambda()) | ast.AnnAssign(value=ast.Lambda()):
            return True
    nodes = ast.walk(statement.node)
    return any(isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name == name for node in nodes)


def needed_by(
    statements: list[Statement], answer: int, at_end: bool, given: Collection[str]
) -> tuple[list[int], list[str]]:
    """The places of the statements to run for the one at `answer`, and which of the `given` names they use.

    A function looks up its global names when it is called. That may be in the answer's own cell, or `at_end`.
    """
    called_at = sum(at_end or each.cell <= statements[answer].cell for each in statements)
    pending = [answer, *(place for place in range(called_at) if _imports_all(statements[place]))]
    needed: set[int] = set()
    used: set[str] = set()
    while pending:
        if (place := pending.pop()) in needed:
            continue
        needed.add(place)
        for names, before in (statements[place].needs_now, place), (statements[place].needs_when_called, called_at):
            used |= names.intersection(given)
            pending += [source for name in names.difference(given) for source in _sources(statements, name, before)]
    return sorted(needed), sorted(used)


def _sources(statements: list[Statement], name: str, before: int) -> list[int]:
    """The statements that give `name` the value that it has just `before` that place."""
    setters = [place for place, each in enumerate(statements) if name in each.sets and not is_blank(each)]
    if not setters:
        return []
    if setters[0] >= before:  # set only further down: the cells were run out of order
        before = sum(each.cell <= statements[setters[0]].cell for each in statements)
    setters = [place for place in setters if place < before]
    first = max((place for place in setters if isinstance(statements[place].node, ALWAYS_SETS)), default=setters[0])
    is_module = any(isinstance(node, ast.Import | ast.ImportFrom) for node in ast.walk(statements[first].node))
    return [
        place
        for place in range(first, before)
        if place in setters or (name in statements[place].alters and not is_module)  # `sys.exit()` alters nothing
        if not TRAINS_OR_EXPLORES.search(ast.unparse(statements[place].node))
    ]


def _imports_all(statement: Statement) -> bool:
    return isinstance(statement.node, ast.ImportFrom) and statement.node.names[0].name == "*"
