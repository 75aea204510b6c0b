"""Run each script in examples/, and write it as a page with its output and its pictures.

A script is cut at each `# %%`. The comment lines that open a cell become its prose.
"""

import ast
import contextlib
import io
import itertools
import os
import warnings
from pathlib import Path

from matplotlib import pyplot
from matplotlib.figure import Figure

PAGES = Path(__file__).resolve().parent / "examples"
SCRIPTS = PAGES.parents[1] / "examples"


def run_cell(code: str, names: dict[str, object]) -> tuple[str, list[Figure]]:
    """What the code prints or warns, and the figures that its bare expressions return."""
    printed, values = io.StringIO(), []
    with contextlib.redirect_stdout(printed), warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: print(f"Warning: {message}")
        for statement in ast.parse(code).body:
            run = eval if isinstance(statement, ast.Expr) else exec
            values.append(run(ast.unparse(statement), names))
    return printed.getvalue(), [value for value in values if isinstance(value, Figure)]


def render(script: Path) -> str:
    head, *cells = script.read_text().split("# %%\n")
    parts = [f"# {ast.get_docstring(ast.parse(head))}"]
    cells.insert(0, head.split('"""')[2])
    names: dict[str, object] = {}
    numbers = itertools.count(1)
    for cell in cells:
        lines = cell.strip().splitlines()
        prose = [line[2:] for line in itertools.takewhile(lambda line: line[:1] == "#", lines)]
        code = "\n".join(lines[len(prose) :])
        printed, figures = run_cell(code, names)
        parts += ["\n".join(prose), f"```python\n{code}\n```"]
        parts += [f"```text\n{printed.rstrip()}\n```"] if printed else []
        for figure in figures:
            name = f"{script.stem}-{next(numbers)}.png"
            figure.savefig(PAGES / name, dpi=80, metadata={"Software": None})
            pyplot.close(figure)
            parts.append(f"![The plot that the code above draws]({name})")
    return "\n\n".join(filter(None, parts)) + "\n"


if __name__ == "__main__":
    os.chdir(SCRIPTS.parent)
    for script in sorted(SCRIPTS.glob("*.py")):
        (PAGES / f"{script.stem}.md").write_text(render(script))
