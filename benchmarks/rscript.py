"""Running R as a black box."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd

PRELUDE = """
read_table <- function(folder) {
  files <- list.files(folder, "[.](number|factor)$", full.names = TRUE)
  columns <- lapply(files, function(file) {
    values <- readBin(file, "double", file.size(file) / 8)
    if (endsWith(file, "factor")) factor(values) else values
  })
  list2DF(setNames(columns, sub("[.][a-z]+$", "", basename(files))))
}
peak_megabytes <- function() {
  as.numeric(gsub("[^0-9]", "", grep("VmHWM", readLines("/proc/self/status"), value = TRUE))) / 1024
}
"""


def find_rscript() -> str | None:
    """`RSCRIPT`, or the environment that the benchmark docs create, or Rscript on the path."""
    usual = Path.home() / ".cache/batten-r/bin/Rscript"
    return os.environ.get("RSCRIPT") or (str(usual) if usual.exists() else shutil.which("Rscript"))


def environment(**settings: str) -> dict[str, str]:
    """This environment without the settings that hold OpenBLAS to an older kernel."""
    dropped = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    return {name: value for name, value in os.environ.items() if name not in dropped} | settings


def run_r(code: str, blas_threads: int = 1) -> str:
    """The standard output of R code, which can call `read_table(folder)`."""
    done = subprocess.run(
        [find_rscript() or "Rscript", "-"],
        input=PRELUDE + code,
        capture_output=True,
        text=True,
        env=environment(OPENBLAS_NUM_THREADS=str(blas_threads)),
    )
    if done.returncode:
        raise RuntimeError(f"R failed: {done.stderr[-500:]}")
    return done.stdout


def write_table(frame: pd.DataFrame, folder: Path) -> None:
    """One file of raw doubles for each column."""
    for name, column in frame.items():
        if isinstance(column.dtype, pd.CategoricalDtype):
            column.cat.codes.to_numpy(float).tofile(folder / f"{name}.factor")
        else:
            column.to_numpy(float).tofile(folder / f"{name}.number")


def read_table(folder: Path) -> pd.DataFrame:
    columns: dict[str, object] = {}
    for file in sorted(folder.glob("*.factor")):
        codes = np.fromfile(file).astype(np.int32)
        columns[file.stem] = pd.Categorical.from_codes(
            codes, list(map(str, range(codes.max() + 1)))
        )
    columns |= {file.stem: np.fromfile(file) for file in sorted(folder.glob("*.number"))}
    return pd.DataFrame(columns, copy=False)
