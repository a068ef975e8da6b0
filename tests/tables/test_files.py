import csv

import numpy as np
import pandas as pd
import pytest

from lprm import LprmError
from lprm.tables.cells.matrix import cells_to_frame, parse_cells
from lprm.tables.cells.report import ParseReport
from lprm.tables.files import formats, layout
from lprm.tables.files.formats import FileOptions, load_table
from lprm.tables.statistics import fit_table
from lprm.tables.targets import fit_target
from tests.helpers import houses

FRAME = houses(40)
FRAME.loc[3, "Living area"] = FRAME.loc[5, "City"] = None
TEXT = FRAME.to_csv(index=False)
HEADER, BODY = TEXT.split("\n", 1)
TARGET = fit_target("y", np.arange(3.0))
TABLE = fit_table("t", FRAME, TARGET)
CELLS = parse_cells(FRAME, TABLE, ParseReport())

TEXTS = {
    "crlf": TEXT.replace("\n", "\r\n"),
    "old mac": TEXT.replace("\n", "\r"),
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "pipes": FRAME.to_csv(index=False, sep="|"),
    "decimal comma": FRAME.to_csv(index=False, sep=";", decimal=",", date_format="%d.%m.%Y"),
    "thousands": FRAME.to_csv(index=False, float_format="{:,.2f}".format, date_format="%m/%d/%Y"),
    "quoted": FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL, na_rep="N/A"),
    "padded": TEXT.replace(",", " , "),
    "upper case": TEXT.upper(),
    "reversed": FRAME.iloc[:, ::-1].to_csv(index=False),
    "title": "Sales report,,,,,\n,,,,,\n" + TEXT,
    "details": "Exported,2024-01-01\nRows,40\n\n" + TEXT,
    "groups": "House,,,,Sale,\n" + TEXT,
    "units": f"{HEADER}\nm2,,-,,,$\n{BODY}",
    "sep line": "sep=;\n" + FRAME.to_csv(index=False, sep=";"),
    "blank lines": TEXT.replace("\n", "\n\n") + ",,,,,\n,,,,,\n",
    "trailing separators": TEXT.replace("\n", ",,\n"),
    "totals": TEXT + "Total,,120,,,99999\n",
}
WRITERS = {
    "t.parquet": lambda path: FRAME.to_parquet(path),
    "t.xlsx": lambda path: FRAME.to_excel(path, index=False, startrow=2, startcol=1),
    "t.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True, date_format="iso"),
    "t.jsonl.gz": lambda path: FRAME.to_json(path, orient="records", lines=True, date_format="iso"),
    **{f"t.csv.{end}": lambda path: FRAME.to_csv(path, index=False) for end in ("gz", "bz2", "xz", "zip")},
    **{
        f"{encoding}.CSV": lambda path, encoding=encoding: path.write_text(TEXT, encoding=encoding)
        for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")
    },
}


def assert_reads_as_the_frame(path):
    frame, locale = load_table(path)
    np.testing.assert_array_equal(parse_cells(frame, TABLE, ParseReport(), locale), CELLS)  # as prediction reads it
    np.testing.assert_array_equal(
        parse_cells(frame, fit_table("t", frame, TARGET, locale), ParseReport(), locale), CELLS
    )  # and training


@pytest.mark.parametrize("variant", TEXTS)
def test_untidy_text(variant, tmp_path):
    (tmp_path / "t.csv").write_bytes(TEXTS[variant].encode())
    assert_reads_as_the_frame(tmp_path / "t.csv")


@pytest.mark.parametrize("name", WRITERS)
def test_formats_and_encodings(name, tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "CHUNK_CELLS", 100)
    WRITERS[name](tmp_path / name)
    assert_reads_as_the_frame(tmp_path / name)


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1252", ["Köln", "München", "Bonn"]),
        ("cp1252", ["café", "thé", "eau"]),
        ("cp1252", ["£5", "£6", "£7"]),
        ("cp1252", ["O’Neil", "Peña", "Smith"]),
        ("cp1251", ["Москва", "Казань", "Самара"]),
        ("utf-8", ["≥5", "x", "à"]),
        ("utf-8", ["東京", "Москва", "Köln"]),
    ],
)
def test_labels_survive_their_encoding(encoding, words, tmp_path):
    (tmp_path / "t.csv").write_text("name,n\n" + "".join(f"{w},{i}\n" for i, w in enumerate(words * 5)), encoding)
    assert load_table(tmp_path / "t.csv")[0].name.tolist() == words * 5


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "", "is empty"),
        ("t.csv", HEADER, "is empty"),
        ("t.csv", BODY, "--no-header"),
        ("t.csv", "a,a\n1,2\n", 'two columns named "a"'),
        ("t.csv", "a,b\n1,2\n3,4\n5,6,7\n8,9\n", "Row 4 .* has 3 cells"),
        ("t.csv", TEXT + "12.5,Zürich", "cut short"),
        ("t.csv", 'a,b\n1,x\n2,"y\n3,z\n', "quote opens on line 3"),
        ("t.csv", "a;b\n1.234;1\n950;2\n", "--decimal"),
        ("t.jsonl", '{"a": 1}\n[1]\n', "Line 2"),
        ("t.parquet", TEXT, "Cannot read"),
        ("t.xlsx", TEXT, "Cannot read"),
        ("t.csv.gz", TEXT, "Cannot read"),
        ("t.csv", "a,b\n1,2\n".encode("utf-16-le").decode(), "without a BOM"),
        ("t.docx", TEXT, "should end in"),
    ],
)
def test_bad_files_name_their_cause(name, content, message, tmp_path):
    (tmp_path / name).write_text(content, encoding="utf-8")
    with pytest.raises(LprmError, match=message):
        load_table(tmp_path / name)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-be", "cp1252"])
def test_a_file_longer_than_the_sample_for_its_encoding(encoding, tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "SAMPLE_BYTES", 1000)
    (tmp_path / "t.csv").write_text(TEXT, encoding=encoding)
    assert_reads_as_the_frame(tmp_path / "t.csv")


def test_options_settle_what_a_file_leaves_open(tmp_path):
    (tmp_path / "t.csv").write_text("1.234;01/02/2024\n950;01/03/2024\n")
    frame, locale = load_table(tmp_path / "t.csv", FileOptions(decimal=",", day_first=True, header=False))
    table = fit_table("t", frame, TARGET, locale)
    read = cells_to_frame(parse_cells(frame, table, ParseReport(), locale), table)
    assert read.column_1.tolist() == [1234, 950] and read.column_2.dt.month.tolist() == [2, 3]


def test_a_workbook_with_several_sheets_asks_which(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        FRAME[:5].to_excel(book, sheet_name="old", index=False)
        FRAME.to_excel(book, sheet_name="new", index=False)
    with pytest.raises(LprmError, match="--sheet"):
        load_table(tmp_path / "t.xlsx")
    assert len(load_table(tmp_path / "t.xlsx", FileOptions(sheet="new"))[0]) == 40


def test_a_row_of_empty_cells_is_a_row_only_inside_the_table(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n,\n1,2\n,\n\n3,4\n,\n")
    assert load_table(tmp_path / "t.csv")[0].a.tolist() == ["", "1", "", "3"]
