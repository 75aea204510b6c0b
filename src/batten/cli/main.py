"""The `batten` command."""

import gc
import json
import math
import os
import signal
import sys
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

import batten as bt
from batten.cli.options import (
    FILE_OPTIONS,
    MODEL_OPTIONS,
    VERBS,
    assignments,
    file_of,
    verb_and_options,
    with_options,
)
from batten.data.writing import replacing, require_apart
from batten.model.method import METHODS
from batten.present.document import printable

app = typer.Typer(
    help="""Regression beyond straight lines, from R's formulas.

    \b
    Examples:
      batten demo
      batten fit 'wage ~ s(age) + education' wage.csv --save wage.batten
      batten predict wage.batten new.csv --interval confidence -o predicted.csv
      batten tune 'wage ~ poly(age, {degree})' wage.csv --grid degree=1:10
    """,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Formula = Annotated[
    str, typer.Argument(metavar="FORMULA", help="An R formula; several are separated by ';'.")
]
DataFile = Annotated[
    str,
    typer.Argument(
        metavar="FILE", help="CSV or the like, Parquet, Feather, Stata, xlsx; - for standard input."
    ),
]
Verb = Annotated[str, typer.Option("--model", help=f"One of {', '.join(VERBS)}.")]
Report = Annotated[Path | None, typer.Option(metavar="FILE", help="Write an HTML report.")]
Save = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Save the model, for 'batten predict'.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else.")]
Seed = Annotated[int, typer.Option(min=0, help="For random folds and ensembles.")]


def _show_version(asked: bool) -> None:
    if asked:
        print(f"batten {bt.__version__}")
        raise typer.Exit


@app.callback()
def _version(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version."),
    ] = False,
) -> None:
    pass


def _formulas(text: str) -> str | list[str]:
    parts = text.split(";")
    return parts if len(parts) > 1 and all("~" in part for part in parts) else text


def _records(columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    """A table's rows, with null for a number that is not finite."""
    rows = zip(*(np.asarray(columns[name]).tolist() for name in columns), strict=True)
    return [
        {
            name: None if isinstance(v, float) and not math.isfinite(v) else v
            for name, v in zip(columns, row, strict=True)
        }
        for row in rows
    ]


def _write_outputs(model: bt.Model, save: Path | None, report: Path | None) -> None:
    if save:
        model.save(save)
    if report:
        model.report(report)


@app.command()
def demo(
    plot: Annotated[Path, typer.Option(metavar="FILE", help="Where to write the plot.")] = Path(
        "batten-demo.png"
    ),
    report: Report = None,
) -> None:
    """Fit wages by age, year and education, and plot the effects.

    \b
    Example:
      batten demo --report wage.html
    """
    import matplotlib

    matplotlib.use("Agg")
    model = bt.gam("wage ~ s(age) + year + education", bt.datasets.load("Wage"))
    print(model.summary())
    with replacing(plot) as file:
        model.plot().savefig(
            file, dpi=120, format=plot.suffix[1:] if plot.suffix in (".svg", ".pdf") else "png"
        )
    _write_outputs(model, None, report)
    print(f"\nThe effects are plotted in {plot}")


@app.command()
@with_options(MODEL_OPTIONS, FILE_OPTIONS)
def fit(
    formula: Formula,
    file: DataFile,
    model: Verb = "gam",
    save: Save = None,
    report: Report = None,
    as_json: Json = False,
    seed: Seed = 0,
    **options: Any,
) -> None:
    """Fit FORMULA to the table in FILE, and print the summary.

    \b
    Examples:
      batten fit 'wage ~ s(age) + education' wage.csv --report wage.html
      batten fit 'default ~ s(balance)' default.xlsx --family binomial --json
      batten fit 'mpg ~ horsepower' auto.csv --model loess --span 0.5
    """
    verb, given = verb_and_options(model, options, seed=seed)
    require_apart([file], [save, report])
    fitted = verb(_formulas(formula), file_of(file, options), **given)
    _write_outputs(fitted, save, report)
    if not as_json:
        print(fitted.summary())
        return
    smooths = _records(fitted.smooths()) if METHODS[fitted.verb].tests_smooths else []
    (glance,) = _records(fitted.glance())
    print(json.dumps({"glance": glance, "tidy": _records(fitted.tidy()), "smooths": smooths}))


@app.command()
@with_options(FILE_OPTIONS)
def predict(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="A file from 'batten fit --save'.")
    ],
    file: DataFile,
    interval: Annotated[
        str | None, typer.Option(help="confidence, prediction or simultaneous.")
    ] = None,
    level: Annotated[float, typer.Option(help="The interval's level.")] = 0.95,
    scale: Annotated[str, typer.Option(help="response or link.")] = "response",
    exclude: Annotated[
        list[str] | None, typer.Option(help="A term to leave out. Repeatable.")
    ] = None,
    output: Annotated[
        str,
        typer.Option(
            "--output", "-o", metavar="FILE", help="CSV or Parquet; - for standard output."
        ),
    ] = "-",
    **options: Any,
) -> None:
    """Copy FILE's rows, with MODEL's predictions in further columns.

    \b
    Examples:
      batten predict wage.batten new.csv --interval prediction
      batten predict wage.batten people.parquet -o predicted.parquet
    """
    require_apart([model, file], [output])
    bt.load(model).write_predictions(
        file_of(file, options),
        output,
        interval=interval,
        level=level,
        scale=scale,
        exclude=exclude or (),
    )


@app.command()
@with_options(MODEL_OPTIONS, FILE_OPTIONS)
def tune(
    formula: Formula,
    file: DataFile,
    grid: Annotated[
        list[str],
        typer.Option(help="A placeholder or option and its values: degree=1:10. Repeatable."),
    ],
    model: Verb = "lm",
    folds: Annotated[str, typer.Option(help="A number, or loo.")] = "10",
    metric: Annotated[
        str | None,
        typer.Option(help="rmse, mse, mae, r_squared, deviance, log_loss, auc or accuracy."),
    ] = None,
    rule: Annotated[str, typer.Option(help="best, one_se or pct_loss.")] = "best",
    impute: Annotated[
        str | None, typer.Option(help="Fill missing predictors: median, mode or tree.")
    ] = None,
    seed: Seed = 0,
    save: Save = None,
    report: Report = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Cross-validate a grid, and print its scores and the choice.

    \b
    Examples:
      batten tune 'wage ~ poly(age, {degree})' wage.csv --grid degree=1:10 --rule one_se
      batten tune 'wage ~ s(age)' wage.csv --model gam --grid gamma=1,1.4,2 --save best.batten
    """
    verb, given = verb_and_options(model, options)
    require_apart([file], [save, report])
    flow = bt.Workflow(verb, _formulas(formula), **given)
    if impute:
        flow = flow.imputed(impute)
    scheme = int(folds) if folds.isdecimal() else folds
    data = file_of(file, options)
    scores = flow.tune(data, assignments(grid, "--grid"), folds=scheme, metric=metric, seed=seed)
    best = scores.best(rule)
    if save or report:
        _write_outputs(scores.fit(rule), save, report)
    if as_json:
        print(json.dumps({"metric": scores.metric, "table": _records(scores.table), "best": best}))
    else:
        chosen = ", ".join(f"{name} = {value}" for name, value in best.items())
        print(f"{scores}\n\nChosen ({rule}): {printable(chosen)}")


def _say(heading: str, message: object) -> None:
    print(f"{heading}: " + "\n".join(map(printable, str(message).split("\n"))), file=sys.stderr)


def main() -> None:
    gc.freeze()  # or exit would sweep every object that the imports made
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # removes drafts
    warnings.showwarning = lambda message, *_, **__: _say("Warning", message)
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            app()
        finally:
            sys.stdout.flush()
    except BrokenPipeError:  # the reader has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (bt.BattenError, OSError, MemoryError) as error:
        _say("Error", str(error) or "There is not enough memory for this model.")
        sys.exit(2)
