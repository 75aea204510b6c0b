"""Files as people save them."""

import csv
import gzip
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from samples import small_table

import batten as bt

CLEAN = (
    small_table(40)[["y", "x", "g"]]
    .replace({"g": {"a": "None", "b": "café"}})
    .assign(
        day=pd.date_range("2021-01-20", periods=40, freq="3D")
        + pd.to_timedelta(np.arange(40) % 3 * 40, unit="D")
    )
)
CSV = CLEAN.to_csv(index=False)
VARIANTS = {
    "comma": CSV,
    "semicolon": CLEAN.to_csv(index=False, sep=";"),
    "tab": CLEAN.to_csv(index=False, sep="\t"),
    "bar": CLEAN.to_csv(index=False, sep="|"),
    "decimal commas": CLEAN.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": CLEAN.to_csv(index=False, decimal=","),
    "byte-order mark": "\ufeff" + CSV,
    "CRLF": CSV.replace("\n", "\r\n"),
    "CR": CSV.replace("\n", "\r"),
    "spaces": CSV.replace(",", " , ").replace("\n", " \n "),
    "blank rows": "\n" + CSV.replace("\n", "\n\n,,,\n", 5),
    "trailing separators": CSV.replace("\n", ",\n"),
    "trailing separators in the rows": CSV.replace("\n", ",\n").replace(",\n", "\n", 1),
    "title": "Results, second run; y\nexported today\n\n" + CSV,
    "row names": '""' + CLEAN.set_axis(range(1, 41)).to_csv(quoting=1)[2:],
    "write.table": CLEAN.set_axis(list(map(str, range(1, 41)))).to_csv(
        sep=" ", quoting=csv.QUOTE_NONNUMERIC, index_label=False
    ),
    "Markdown's fence": f"```csv\n{CSV}```\n",
    "a no-break space after a name": CSV.replace(",", "\u00a0,", 1),
    "month names": CLEAN.to_csv(index=False, date_format="%d-%b-%Y"),
    "SAS's dates": CLEAN.to_csv(index=False, date_format="%d%b%Y:%H:%M:%S"),
    "dates in full": CLEAN.to_csv(index=False, date_format="%A, %B %d, %Y"),
    "twelve hours": CLEAN.to_csv(index=False, date_format="%m/%d/%Y %I:%M %p"),
    "day first": CLEAN.to_csv(index=False, date_format="%d/%m/%Y"),
}


@pytest.mark.parametrize("name", VARIANTS)
@pytest.mark.parametrize("formula", ["y ~ .", "y ~ x + g + day"])
def test_variants_give_the_clean_result(name, formula, tmp_path):
    (path := tmp_path / "data.csv").write_bytes(VARIANTS[name].encode())
    expected = bt.lm(formula, CLEAN)
    pd.testing.assert_series_equal(bt.lm(formula, path).coef, expected.coef)
    assert_allclose(expected.predict(path), expected.fitted)


def test_other_formats(tmp_path):
    (tmp_path / "data.csv.gz").write_bytes(gzip.compress(CSV.encode()))
    CLEAN.to_parquet(tmp_path / "data.parquet")
    CLEAN.to_feather(tmp_path / "data.feather")
    CLEAN.to_stata(tmp_path / "data.dta", write_index=False, version=118)
    for ending in ("zip", "bz2", "xz"):
        CLEAN.to_csv(tmp_path / f"data.csv.{ending}", index=False)
    with pd.ExcelWriter(tmp_path / "data.xlsx") as book:
        pd.DataFrame({"about": ["notes"]}).to_excel(book, sheet_name="Notes")
        CLEAN.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
    for path in tmp_path.iterdir():
        pd.testing.assert_series_equal(bt.lm("y ~ .", path).coef, bt.lm("y ~ .", CLEAN).coef)
    with pytest.raises(bt.BattenError, match="--sheet"):
        bt.read(tmp_path / "data.xlsx")
    assert bt.read(tmp_path / "data.xlsx", sheet="Data").shape == CLEAN.shape


def test_missing_marks_and_a_single_column(tmp_path):
    (path := tmp_path / "data.csv").write_text("y\n1.5\nNA\nN/A\n#N/A\nNaN\n -99 \n2.5\n")
    assert_allclose(bt.read(path)["y"], [1.5, *[np.nan] * 4, -99, 2.5])
    path.write_text("y,code\n-99.0,NA\n?,FR\n3,\n")
    frame = bt.read(path, na=["-99", "?"])
    assert list(frame["y"].isna()) == [True, True, False] and list(frame["code"][:2]) == [
        "NA",
        "FR",
    ]


@pytest.mark.parametrize(
    ("content", "message", "options", "value"),
    [
        ("x,g\n1,café\n".encode("cp1252"), "UTF-8.*--encoding", {"encoding": "cp1252"}, 1),
        ("x\ty\n1\t2\n".encode("utf-16"), "--encoding", {"encoding": "utf-16"}, 1),
        (
            b"x,y\n01/02/2021,1\n",
            "'01/02/2021' in row 1.*--dates",
            {"dates": "dmy"},
            pd.Timestamp("2021-02-01"),
        ),
        (b'x,y\n"1,234",1\n', "'1,234' in row 1.*--decimal", {"decimal": "."}, 1234),
        (b"x\ty\n1,234\t1\n", "--decimal", {"decimal": ","}, 1.234),
        (b"x;y\n1.234;0,5\n", "--decimal", {"decimal": ","}, 1234),
        (b"x\n1,5\n2,25\n", "--decimal", {"decimal": ","}, 1.5),
        (b"y;x\n1;1.830\n2;930\n", "'1.830' in row 1.*--decimal", {"decimal": ","}, 1830),
        (b"y\tx\n1\t1.830\n2\t930\n", "'1.830' in row 1.*--decimal", {"decimal": "."}, 1.83),
        (b"x\n21-01-25\n", "two digits.*--dates", {"dates": "ymd"}, pd.Timestamp("2021-01-25")),
        (b"x\n15-Mar-55\n", "two digits", {"dates": "dmy1930"}, pd.Timestamp("1955-03-15")),
        (b'n\tx\n"a\t1\nb\t2\n12"\t3\n', "row 1.*takes in.*--quote", {"quote": "none"}, 1),
        (b'n,x\na,1\n"b,2\nc,3\n', "row 2.*never closed.*--quote", {"quote": "none"}, 1),
        (b'x,n\n1,"a\n2,b"\n', "takes in.*'double'", {"quote": "double"}, 1),
        (b"x\ty\n1\t5\t2\n2\t7\t3\n", "--row-names", {"row_names": "yes"}, 5),
        (b"x\ty\n1\t5\t\n2\t7\t\n", "--row-names", {"row_names": "no"}, 1),
        (b"n,x\na,1\nb,2\nTotal,3\nby hand,\n", "Row 3.*'Total'.*--footer 2", {"footer": 2}, 1),
        (b"x\n" + b"2\n" * 9 + b"18\n", "Row 10.*sum of 'x'.*--footer 1", {"footer": 0}, 2),
    ],
)
def test_what_is_ambiguous_names_its_option(content, message, options, value, tmp_path):
    (path := tmp_path / "data.csv").write_bytes(content)
    with pytest.raises(bt.BattenError, match=message):
        bt.lm("x ~ 1", path)
    assert bt.read(path, columns=["x"], **options)["x"][0] == value


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"", "empty.*'y'"),
        ("a.csv", b"y,x\n", "no rows"),
        ("a.parquet", b"y,x\n", "Cannot read"),
        ("a.xlsx", b"y", "Cannot read"),
        ("a.csv.gz", b"y", "Cannot read"),
        ("a.csv", None, "No such file"),
        ("a.sav", b"y", "SPSS"),
        ("a.sas7bdat", b"y", "SAS"),
        ("a.RDS", b"y", "RDS"),
        ("a.tar", b"y", "archive.*Unpack"),
        ("a.csv.tar.gz", b"y", "archive.*Unpack"),
        ("a.csv", b"y;x\n1;1.5\n2;2,5\n", "'2,5' in row 2.*decimal mark"),
        ("a.csv", b"y,x\n1,2021-01-01 10:00Z\n2,2021-01-01 11:00\n", "row 2.*zone"),
        ("a.csv", "y,x\n1,5 Mai 2021\n2,5 März 2021\n".encode(), "row 1.*English"),
    ],
)
def test_unusable_files(name, content, message, tmp_path):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(bt.BattenError, match=message):
        bt.lm("y ~ x", tmp_path / name)


def test_what_only_looks_like_a_slip_is_read(tmp_path):
    rows = ['Total,1,"12 Main St, Apt 4\nSpringfield, IL"', "Partial,2,a", "Total,4,b"]
    (path := tmp_path / "a.csv").write_text("\n".join(["surgery,y,address", *rows]))
    pd.testing.assert_frame_equal(bt.read(path), pd.read_csv(path))


def test_rs_row_names_above_an_empty_last_column(tmp_path):
    (path := tmp_path / "a.tsv").write_text('"y"\t"x"\t"note"\n"1"\t5.5\t2\t\n"2"\t7.5\t3\t\n')
    assert bt.read(path)[["y", "x"]].to_dict("list") == {"y": [5.5, 7.5], "x": [2, 3]}


def test_read_loses_no_digit_of_a_code(tmp_path):
    (path := tmp_path / "a.csv").write_text(
        f"zip,month,id,g\n00501,01,{2**60 + 1},1.10\n10001,12,,1.1\n"
    )
    first = bt.read(path, text="g").to_dict("records")[0]
    assert first == {"zip": "00501", "month": 1, "id": 2**60 + 1, "g": "1.10"}


def test_a_workbooks_own_numbers_and_totals(tmp_path):
    frame = pd.DataFrame({"name": list("abc"), "x": [1.548, 2.125, "2,5"], "y": [1, -99, 3]})
    frame.to_excel(path := tmp_path / "a.xlsx", index=False)
    assert_allclose(
        bt.read(path, decimal=",", na="-99")[["x", "y"]].T, [[1.548, 2.125, 2.5], [1, np.nan, 3]]
    )
    pd.DataFrame({"y": [*range(10), 45]}).to_excel(path, index=False)
    with pytest.raises(bt.BattenError, match="Row 11.*totals"):
        bt.lm("y ~ 1", path)
    assert list(bt.read(path, footer=1)["y"]) == list(range(10))


def test_a_parquet_folder_loses_no_file_and_no_column(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    CLEAN.assign(year=[2020, 2021] * 20).to_parquet("h", partition_cols=["year"])
    CLEAN.astype({"x": "float32", "g": "category"}).assign(extra=1).to_parquet(
        "h/year=2021/more.parq"
    )
    (tmp_path / "h" / "README.md").write_text("notes")
    for path in ("./h", "h/", "h/*/*"):
        frame = bt.read(path)
        assert frame["year"].value_counts().to_dict() == {2020: 20, 2021: 60}
        assert (frame["extra"].count(), frame["g"].count()) == (40, 80)
    CLEAN.astype({"x": str}).to_parquet("h/year=2021/z.parquet")
    with pytest.raises(bt.BattenError, match="'x' holds .*string in .*z.parquet"):
        bt.read("h")


def test_levels_that_look_alike_are_one(tmp_path):
    cells = ["caf\u00e9 noir", "cafe\u0301 noir", "caf\u00e9\u00a0noir"]
    (path := tmp_path / "a.csv").write_text("y,g\n" + "".join(f"1,{c}\n" for c in cells), "utf-8")
    assert list(bt.read(path)["g"]) == cells[:1] * 3


@pytest.mark.parametrize(
    ("cell", "time"),
    [
        ("Tue Jan  5 10:00:00 2021", "2021-01-05 10:00"),
        ("Tue Jan 05 10:00:00 +0130 2021", "2021-01-05 08:30Z"),
        ("Tue, 05 Jan 2021 10:00:00 GMT", "2021-01-05 10:00Z"),
        ("05JAN2021:10:00:01.25", "2021-01-05 10:00:01.25"),
        ("1/13/2021 12:05 AM", "2021-01-13 00:05"),
        ("January 5th, 2021, 1:05 p.m.", "2021-01-05 13:05"),
        ("13.01.2021", "2021-01-13"),
    ],
)
def test_times_as_programs_print_them(cell, time, tmp_path):
    (path := tmp_path / "a.csv").write_text(f't,y\n"{cell}",1\nNA,2\n')
    assert bt.read(path)["t"].dropna().tolist() == [pd.Timestamp(time)]


@pytest.mark.parametrize("cell", ["2021-01-05 10:00 CST", "31/02/2021", "5 März 2021"])
def test_a_time_that_cannot_be_read_is_no_level(cell, tmp_path):
    (path := tmp_path / "a.csv").write_text(f"t,y\n,1\n{cell},2\n", encoding="utf-8")
    with pytest.raises(bt.BattenError, match=f"'{cell}' in row 2, which cannot be read as a date"):
        bt.read(path)


def test_zstandard(tmp_path):
    (path := tmp_path / "a.csv.zst").write_bytes(pa.compress(b"x,y\n1,2\n", "zstd", asbytes=True))
    assert bt.read(path).to_dict("list") == {"x": [1], "y": [2]}


@pytest.mark.parametrize("marks", [",.", ".,"])
def test_grouped_thousands(marks, tmp_path):
    cells = "x\ty\n1,234.5\t1\n-12,345,678.25\t2\n1,234\t3\n12\t4\n"
    (path := tmp_path / "a.tsv").write_text(cells.translate(str.maketrans(",.", marks)))
    assert list(bt.read(path)["x"]) == [1234.5, -12345678.25, 1234, 12]


@pytest.mark.parametrize("piece", [1, 10, 25, 1000])
def test_small_row_groups_keep_their_order(piece, tmp_path, monkeypatch):
    monkeypatch.setattr("batten.data.files.parquet.PIECE_ROWS", piece)
    monkeypatch.setenv("BATTEN_MEMORY_MB", "0")
    frame = small_table(60)[["x", "y"]].assign(year=np.repeat([2019, 2020, 2021, 2022, 2023], 12))
    frame.to_parquet(tmp_path / "hive", partition_cols=["year"], index=False, row_group_size=5)
    model = bt.lm("y ~ x + year", tmp_path / "hive")
    assert_allclose(model.predict(tmp_path / "hive"), bt.lm("y ~ x + year", frame).fitted)


@pytest.mark.parametrize("sep", ",;\t")
def test_a_last_column_that_is_mostly_empty(sep, tmp_path):
    (path := tmp_path / "a.txt").write_text("x,y\n1,\n2,5\n3,\n4,\n".replace(",", sep))
    assert bt.read(path).fillna(0).to_dict("list") == {"x": [1, 2, 3, 4], "y": [0, 5, 0, 0]}


@pytest.mark.parametrize(
    ("layout", "shown"),
    [
        ("00000", ["00501", "10001", "123456"]),
        ("00000;@", ["00501", "10001", "123456"]),
        (r"000\-00", ["005-01", "100-01", "1234-56"]),
    ],
)
def test_a_workbooks_codes_are_what_it_shows(layout, shown, tmp_path):
    frame = small_table(30)[["x", "y"]].assign(code=[501, 10001, 123456] * 10)
    frame.to_excel(path := tmp_path / "a.xlsx", index=False)
    book = openpyxl.load_workbook(path)
    for cell in book.active["C"]:
        cell.number_format = layout
    book.save(path)
    frame.assign(code=shown * 10).to_csv(text := tmp_path / "a.csv", index=False)
    bt.lm("y ~ x", frame).write_predictions(path, scored := tmp_path / "b.csv")
    assert list(pd.read_csv(scored, dtype=str)["code"]) == shown * 10
    for formula in ("y ~ factor(code)", "y ~ code"):
        model = bt.lm(formula, text)
        pd.testing.assert_series_equal(bt.lm(formula, path).coef, model.coef)
        assert_allclose(model.predict(path), model.fitted)


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
@pytest.mark.parametrize("formula", ["y ~ day", "y ~ ns(day, 2)"])
def test_serial_numbers_do_not_pass_for_dates(formula, ending, tmp_path):
    serial = CLEAN.assign(day=(CLEAN["day"] - pd.Timestamp("1899-12-30")).dt.days)
    dates, numbers = tmp_path / f"dates.{ending}", tmp_path / f"numbers.{ending}"
    for frame, path in ((CLEAN, dates), (serial, numbers)):
        (frame.to_csv if ending == "csv" else frame.to_excel)(path, index=False)
    with pytest.raises(bt.BattenError, match="'day' held dates in training, but holds numbers"):
        bt.lm(formula, dates).predict(numbers)
    with pytest.raises(bt.BattenError, match="'day' held no dates in training, but holds dates"):
        bt.lm(formula, numbers).predict(dates)


INDEXES = {
    "text": pd.Index([f"{j:05}" for j in range(30)]),
    "long": pd.Index(2**60 + np.arange(30) ** 2),
    "range": pd.RangeIndex(100, 160, 2),
    "named range": pd.RangeIndex(30, name="id"),
    "two levels": pd.MultiIndex.from_product([list("abc"), range(10)]),
}


@pytest.mark.parametrize("memory", ["128", "0"])
@pytest.mark.parametrize("name", ["a.feather", "a.parquet", "folder"])
@pytest.mark.parametrize("kind", INDEXES)
def test_a_saved_index_passes_through_and_is_no_predictor(
    kind, name, memory, tmp_path, monkeypatch
):
    monkeypatch.setattr("batten.data.files.parquet.PIECE_ROWS", 7)
    monkeypatch.setenv("BATTEN_MEMORY_MB", memory)
    frame, path = small_table(30)[["x", "y"]].set_axis(INDEXES[kind]), tmp_path / name
    if name == "folder":
        path.mkdir()
        frame.iloc[:12].to_parquet(path / "0.parquet")
        frame.iloc[12:].to_parquet(path / "1.parquet")
    elif name == "a.parquet":
        frame.to_parquet(path, row_group_size=7)
    else:
        frame.to_feather(path)
    model = bt.lm("y ~ .", path)
    pd.testing.assert_series_equal(model.coef, bt.lm("y ~ x", frame).coef)
    pd.testing.assert_frame_equal(bt.read(path), frame)
    pd.testing.assert_frame_equal(model.augment(path), model.augment(frame))
    model.write_predictions(path, scored := tmp_path / "b.parquet")
    labels = pd.read_parquet(scored).drop(columns=["x", "y", ".fitted"])
    assert labels.to_numpy().tolist() == frame.index.to_frame().to_numpy().tolist()


def test_saved_periods_are_written_as_periods_by_a_new_process(tmp_path):
    months = pd.period_range("2020-01", periods=30, freq="M")
    frame = small_table(30)[["x", "y"]].assign(next=months + 1).set_axis(months)
    frame.to_parquet(tmp_path / "a.parquet")
    script = (
        "import batten; batten.lm('y ~ x', 'a.parquet').write_predictions('a.parquet', 'b.csv')"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    first = pd.read_csv(tmp_path / "b.csv").iloc[0]
    assert (first["__index_level_0__"], first["next"]) == ("2020-01", "2020-02")
