import csv
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest

from lprm import LprmError, LprmWarning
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


def load(path, text, encoding="utf-8", **options):
    path.write_text(text, encoding)
    return load_table(path, FileOptions(**options))[0]


def names_its_code_page(encoding):
    is_guessed = encoding.startswith(("cp", "utf-16-"))
    return pytest.warns(LprmWarning, match="--encoding") if is_guessed else nullcontext()


def assert_reads_as_the_frame(path):
    with names_its_code_page(path.name):
        frame, locale = load_table(path)
    np.testing.assert_array_equal(parse_cells(frame, TABLE, ParseReport(), locale), CELLS)  # as prediction reads it
    np.testing.assert_array_equal(
        parse_cells(frame, fit_table("t", frame, TARGET, locale), ParseReport(), locale), CELLS
    )  # and training


@pytest.mark.parametrize("variant", TEXTS)
def test_untidy_text(variant, tmp_path):
    (tmp_path / "t.csv").write_bytes(TEXTS[variant].encode())
    left_out = {"units": "looks like units", "totals": "totals row"}.get(variant)
    with pytest.warns(LprmWarning, match=left_out) if left_out else nullcontext():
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
    with names_its_code_page(encoding):
        assert load_table(tmp_path / "t.csv")[0].name.tolist() == words * 5


def test_a_few_euro_signs_are_not_taken_for_cyrillic(tmp_path):
    text = "name,area,price\n" + "".join(f"€{5 + i},{i}1.25,{i}7.50\n" for i in range(6))
    with pytest.warns(LprmWarning, match="As cp1252"):
        assert load(tmp_path / "t.csv", text, "cp1252").name.iloc[0] == "€5"


@pytest.mark.parametrize(("encoding", "word"), [("cp1250", "Łódź"), ("shift_jis", "東京")])
def test_another_code_page_is_never_garbled_in_silence(encoding, word, tmp_path):
    path = tmp_path / "t.csv"
    path.write_text(f"city,y\n{word},1\n{word},2\n", encoding)
    with pytest.warns(LprmWarning, match="garbled, pass --encoding"):
        load_table(path)
    assert load_table(path, FileOptions(encoding=encoding))[0].city.tolist() == [word] * 2


def test_the_warning_shows_a_garbled_word_even_if_the_first_words_are_right(tmp_path):
    with pytest.warns(LprmWarning, match='"Kraków", "£ódŸ"'):
        load(tmp_path / "t.csv", "city,y\n" + "Kraków,1\n" * 20 + "Łódź,2\n", "cp1250")


def test_a_zip_with_a_password_is_refused(tmp_path):
    FRAME.to_csv(path := tmp_path / "t.zip")
    content = bytearray(path.read_bytes())
    content[content.rindex(b"PK\x01\x02") + 8] |= 1  # the flag of an encrypted member
    path.write_bytes(content)
    with pytest.raises(LprmError, match="password"):
        load_table(path)


@pytest.mark.parametrize("header", [None, True])
@pytest.mark.parametrize(
    ("text", "names", "last_column"),
    [
        ('"","city","y"\n"1","Lyon",NA\n"2","Metz",0.5\n"3","Metz",0.7\n', ["city", "y"], ["NA", "0.5", "0.7"]),
        (",y\n0,1.5\n1,2.5\n", ["y"], ["1.5", "2.5"]),
        (",0\n0,1.5\n1,2.5\n", ["0"], ["1.5", "2.5"]),
        ("a\ty\n1\t0.6\t3\n2\t1.3\t4\n", ["a", "y"], ["3", "4"]),
        ('"y"\n"Fiat"\t3\n"Audi"\t4\n', ["y"], ["3", "4"]),
        ('"a","y"\n"1",0.6,3\n"2",1.3,4\n', ["a", "y"], ["3", "4"]),
    ],
)
def test_an_index_from_pandas_or_r_costs_neither_the_header_nor_a_row(text, names, last_column, header, tmp_path):
    frame = load(tmp_path / "t.csv", text, header=header)
    assert list(frame.columns) == ["Unnamed: 0", *names] and frame.iloc[:, -1].tolist() == last_column


def test_a_stated_header_is_obeyed(tmp_path):
    with pytest.warns(LprmWarning, match="empty rows inside"):
        sparse = load(tmp_path / "t.csv", "1,,,\n,,,\n3,4,5,6\n7,8,9,10\n", header=False)
    assert sparse.column_1.tolist() == ["1", "", "3", "7"]
    years = load(tmp_path / "t.csv", "Sales,,\n2010,2015,2030\n1,2,3\n", header=True)
    assert list(years.columns) == ["2010", "2015", "2030"] and len(years) == 1


def test_a_long_cell(tmp_path):
    assert len(load(tmp_path / "t.csv", f"a,b\n1,{'x' * 200_000}\n2,y\n").b.iloc[0]) == 200_000


def test_too_wide_a_file_is_refused_before_its_cells_are_looked_at(tmp_path, monkeypatch):
    text = ",".join(f"c{i}" for i in range(2100)) + "\n" + ",".join("1" * 2100) + "\n"
    with monkeypatch.context() as patch, pytest.raises(LprmError, match="2,100 columns, and the limit is 2,000"):
        patch.delattr(layout, "find_header")
        load(tmp_path / "t.csv", text, n_dropped=0)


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
        ("t.csv", 'a,b\n1,x\n2,"y\n3,z', "quote opens on line 3"),
        ("t.csv", "a,b\n1,2,5\n2,3,5\n", "has 3 cells"),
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
    (tmp_path / f"{encoding}.csv").write_text(TEXT, encoding=encoding)
    assert_reads_as_the_frame(tmp_path / f"{encoding}.csv")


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


def test_a_sheet_of_notes_is_passed_over(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"Read me": ["Prices are in dollars."]}).to_excel(book, sheet_name="notes", index=False)
        FRAME.to_excel(book, sheet_name="sales", index=False)
    with pytest.warns(LprmWarning, match='Only sheet "sales".*--sheet'):
        assert_reads_as_the_frame(tmp_path / "t.xlsx")
    assert list(load_table(tmp_path / "t.xlsx", FileOptions(sheet="notes"))[0]) == ["Read me"]


def test_a_row_of_empty_cells_is_a_row_only_inside_the_table(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n,\n1,2\n,\n\n3,4\n,\n")
    with pytest.warns(LprmWarning, match="empty rows inside"):
        assert load_table(tmp_path / "t.csv")[0].a.tolist() == ["", "1", "", "3"]


@pytest.mark.parametrize(
    ("name", "write", "row"),
    [
        ("t.csv", lambda frame, path: frame.to_csv(path, index=False), 9),
        (
            "t.csv",
            lambda frame, path: path.write_text("Title\n" + frame.to_csv(index=False, lineterminator="\n\n")),
            18,
        ),
        ("t.xlsx", lambda frame, path: frame.to_excel(path, index=False, startrow=2), 11),
        ("t.parquet", lambda frame, path: frame.to_parquet(path), 8),
        ("t.jsonl", lambda frame, path: frame.to_json(path, orient="records", lines=True), 8),
    ],
)
def test_a_wrong_exposure_is_named_by_its_row_in_the_file(name, write, row, tmp_path, monkeypatch):
    frame = FRAME[["Living area", "rooms", "price"]].copy()
    table = fit_table("t", frame, TARGET.model_copy(update={"exposure": "rooms"}))
    frame.loc[7, "rooms"] = 0
    write(frame, tmp_path / name)
    monkeypatch.setattr(layout, "CHUNK_CELLS", 9)
    for rows, place in (
        (load_table(tmp_path / name)[0], f"row {row} of the file"),
        (list(formats.load_chunks(tmp_path / name))[2][0], f"row {row} of the file"),
        (frame, 'index "7"'),
    ):
        with pytest.raises(LprmError, match=f"in 1 row, at {place}. Fill in"):
            parse_cells(rows, table, ParseReport())
