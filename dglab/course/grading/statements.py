"""Split a notebook into its top-level statements, and note the names that each one sets and needs. Nothing is run."""

import __future__

import ast
import dis
import json
import linecache
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from types import CodeType

from IPython.core.inputtransformer2 import TransformerManager

from dglab.errors import DglabError

MAX_BLOCKS = 8  # in a run; with no bound, a long paste of text would take minutes to reject
WRAPPING_MAGIC = re.compile(r"^%%(time|capture|prun)\b.*|(?<![^\n ])%time +", re.MULTILINE)  # these just run code
BLOCK_START = re.compile(r"^(?![\s#)\]}]|$|(?:else|elif|except|finally)\b)", re.MULTILINE)
DEFINITION = re.compile(r"^ *(?:def|class) +(\w+)", re.MULTILINE)
LAZY_ANNOTATIONS = __future__.annotations.compiler_flag  # as after `from __future__ import annotations`


@dataclass(frozen=True)
class Statement:
    node: ast.stmt
    code: CodeType
    cell: int

    @cached_property
    def sets(self) -> set[str]:
        """The names that it may give a value."""
        return _names(self.code, "STORE_NAME", "STORE_GLOBAL")

    @cached_property
    def needs_now(self) -> set[str]:
        return _names(self.code, "LOAD_NAME", "LOAD_GLOBAL")

    @cached_property
    def needs_when_called(self) -> set[str]:
        """The global names in the functions that it defines. Their arguments and locals are not among them."""
        return {name for code in _nested(self.code) for name in _names(code, "LOAD_NAME", "LOAD_GLOBAL")}

    @cached_property
    def alters(self) -> set[str]:
        """The names whose objects it may change in place, as in `table[0] = 1` or `table.append(1)`."""
        if isinstance(self.node, ast.FunctionDef | ast.ClassDef):
            return set()
        names = set()
        for node in ast.walk(self.node):
            match node:
                case (
                    ast.Subscript(owner, _, ast.Store())
                    | ast.Attribute(owner, _, ast.Store())
                    | ast.Expr(ast.Call(ast.Attribute(owner)))
                ):
                    while isinstance(owner, ast.Attribute | ast.Subscript):
                        owner = owner.value
                    if isinstance(owner, ast.Name):
                        names.add(owner.id)
        return names


@dataclass
class Notebook:
    statements: list[Statement] = field(default_factory=list)
    syntax_errors: list[str] = field(default_factory=list)
    broken: dict[str, str] = field(default_factory=dict)  # a function that could not be read, and its syntax error

    @cached_property
    def checked(self) -> list[str]:
        """The names that it passes to `dglab.check`, in order."""
        names = []
        for node in (node for statement in self.statements for node in ast.walk(statement.node)):
            match node:
                case ast.Call(ast.Attribute(attr="check") | ast.Name("check"), [ast.Name(name)]):
                    names.append(name)
        return list(dict.fromkeys(names))


def parse_notebook(content: bytes) -> Notebook:
    try:
        cells = ["".join(cell["source"]) for cell in json.loads(content)["cells"] if cell["cell_type"] == "code"]
    except ValueError as error:
        raise DglabError(f"The file is empty, cut short or not a notebook: its JSON is broken ({error}).") from error
    except (KeyError, TypeError) as error:
        raise DglabError("The file is JSON, but has no list of cells such as Jupyter saves.") from error
    notebook = Notebook()
    for cell, source in enumerate(cells):
        _add_cell(notebook, WRAPPING_MAGIC.sub("", source.replace("\r\n", "\n")), cell)
    return notebook


def _add_cell(notebook: Notebook, source: str, cell: int) -> None:
    """Take the whole cell if it is valid Python, and else its valid runs of blocks. A block starts at the margin."""
    cuts = sorted({0, len(source), *(match.start() for match in BLOCK_START.finditer(source))})
    start = 0
    while start < len(source):
        stops = [cut for cut in cuts if cut > start][:MAX_BLOCKS] + [len(source)] * (start == 0)
        for stop in reversed(stops):
            try:
                notebook.statements += _compiled(source[start:stop], cell, f"<cell {cell}, from {start}>")
                break
            except Exception as error:  # nearly always a SyntaxError
                line = (getattr(error, "text", None) or source[start:stop]).strip().partition("\n")[0][:80]
                message = f"a syntax error at `{line}`: {getattr(error, 'msg', error)}"
        else:
            notebook.syntax_errors.append(message)
            notebook.broken |= dict.fromkeys(DEFINITION.findall(source[start:stop]), message)
        start = stop


def _compiled(source: str, cell: int, filename: str) -> list[Statement]:
    python = TransformerManager().transform_cell(source)  # magics and !commands become calls of get_ipython()
    linecache.cache[filename] = (len(python), None, python.splitlines(True), filename)  # for torch.jit and its kind
    nodes: list[ast.stmt] = []
    for node in ast.parse(python).body:
        if isinstance(node, ast.Import):  # each name by itself, so that only what is needed is imported
            nodes += [ast.copy_location(ast.Import([alias]), node) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            nodes += [ast.copy_location(ast.ImportFrom(node.module, [alias], node.level), node) for alias in node.names]
        else:
            nodes.append(node)
    return [Statement(n, compile(ast.Module([n], []), filename, "exec", LAZY_ANNOTATIONS), cell) for n in nodes]


def _names(code: CodeType, *operations: str) -> set[str]:
    return {instruction.argval for instruction in dis.get_instructions(code) if instruction.opname in operations}


def _nested(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _nested(constant)
