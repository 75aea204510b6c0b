"""The `batten` command."""

import gc
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

import batten as bt
from batten.errors import one_of

app = typer.Typer(
    help="Regression beyond straight lines, from R's formulas.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
VERBS: dict[str, Any] = {"gam": bt.gam, "lm": bt.lm, "glm": bt.glm}


@app.command()
def demo(
    plot: Annotated[Path, typer.Option(help="Where to write the plot.")] = Path("batten-demo.png"),
) -> None:
    """Fit wages by age, year and education; print the summary and plot the effects."""
    import matplotlib

    matplotlib.use("Agg")
    model = bt.gam("wage ~ s(age) + year + education", bt.datasets.load("Wage"))
    print(model.summary())
    model.plot().savefig(plot, dpi=120)
    print(f"\nThe effects are plotted in {plot}")


@app.command()
def fit(
    formula: str,
    file: Path,
    model: str = "gam",
    family: str | None = None,
    method: str | None = None,
    as_json: Annotated[bool, typer.Option("--json")] = False,
) -> None:
    """Fit FORMULA to the table in FILE, and print the summary."""
    options = {k: v for k, v in {"family": family, "method": method}.items() if v is not None}
    fitted = VERBS[one_of("model", model, VERBS)](formula, file, **options)
    print(fitted.summary())


def main() -> None:
    gc.freeze()  # or exit would sweep every object that the imports made
    warnings.showwarning = lambda message, *_: print(f"Warning: {message}", file=sys.stderr)
    try:
        app()
    except (bt.BattenError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
