"""Fits that are larger than memory, and on a local cluster. The data file is deleted afterwards.

python benchmarks/large.py [--rows 100000000] [--cluster-rows 10000000]
"""

import argparse
import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from simulate import table
from timing import best_time, peak_megabytes, seconds

import batten as bt

PART = 10**6
COLUMNS = ["x0", "x1", "x2", "x3"]
TERMS = " + ".join(f's({name}, bs = "cr")' for name in COLUMNS)
FAMILIES = {"gaussian": "y", "binomial": "binary"}


def write(folder: Path, rows: int) -> None:
    for seed in range(rows // PART):
        part = pa.Table.from_pandas(table(PART, [*COLUMNS, *FAMILIES.values()], seed))
        pq.write_table(part, folder / f"{seed:04}.parquet", use_dictionary=["binary"])


def read_once(folder: Path, response: str) -> None:
    for file in folder.iterdir():
        pq.read_table(file, columns=[*COLUMNS, response])


def streamed(folder: Path, family: str) -> str:
    reading = best_time(lambda: read_once(folder, FAMILIES[family]), budget=6)
    taken = seconds(
        lambda: bt.gam(f"{FAMILIES[family]} ~ {TERMS}", folder, family=family, grow=False).glance()
    )
    return f"{family}: {taken:.1f} s, {peak_megabytes():.0f} MB, {taken / reading:.1f} readings"


def on_cluster(folder: Path, rows: int, workers: int) -> float:
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    frame = dd.read_parquet(sorted(map(str, folder.iterdir()))[: rows // PART])
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=workers, **options) as cluster, Client(cluster) as client:
        client.run(pa.set_cpu_count, 1)
        bt.gam(f"binary ~ {TERMS}", frame.partitions[:4], family="binomial", grow=False)
        return seconds(
            lambda: bt.gam(f"binary ~ {TERMS}", frame, family="binomial", grow=False).glance()
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10**8)
    parser.add_argument("--cluster-rows", type=int, default=10**7)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        write(folder := Path(name), options.rows)
        for family in FAMILIES:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                print(process.submit(streamed, folder, family).result(), flush=True)
        one, two = (on_cluster(folder, options.cluster_rows, workers) for workers in (1, 2))
        print(f"binomial on a cluster: one worker {one:.1f} s, two {two:.1f} s, {one / two:.2f}x")


if __name__ == "__main__":
    main()
