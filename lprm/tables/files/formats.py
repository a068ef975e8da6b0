"""Table files, loaded a chunk of rows at a time."""

import csv
import io
import json
import lzma
import math
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import charset_normalizer
import fsspec
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineError, CalamineWorkbook

from lprm.errors import LprmError, listing, suggestion
from lprm.tables.cells.locale import Locale, Mark
from lprm.tables.cells.numbers import ambiguous_cell, decimal_mark
from lprm.tables.files.layout import chunk_rows, frames_of
from lprm.tables.frames import as_frame

FORMATS = (".csv", ".tsv", ".txt", ".parquet", ".pq", ".xlsx", ".jsonl", ".ndjson")
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zip": "zip"}
SEPARATORS = ",;\t|"
# What spreadsheets save. A longer list makes short files come out in the wrong alphabet.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "cp1251", "utf_16_le", "utf_16_be"]
SAMPLE_BYTES = 4 << 20
_DAMAGE = (EOFError, OSError, csv.Error, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException)


@dataclass(frozen=True)
class FileOptions:
    """The user's statements about a file. None means that it is inferred from the file."""

    encoding: str | None = None
    decimal: Mark | None = None
    day_first: bool | None = None
    header: bool | None = None
    sheet: str | None = None


def table_name(path: Path) -> str:
    return _uncompressed(path).stem


def is_table_file(path: Path) -> bool:
    return path.is_file() and _uncompressed(path).suffix.lower() in FORMATS and not path.name.startswith((".", "~$"))


def load_table(path: Path, options: FileOptions | None = None) -> tuple[pd.DataFrame, Locale]:
    frames, locales = zip(*load_chunks(path, options), strict=True)
    return pd.concat(frames, ignore_index=True), locales[0]


def load_chunks(path: Path, options: FileOptions | None = None) -> Iterator[tuple[pd.DataFrame, Locale]]:
    """Frames of bounded size, each with the file's locale. Cells of a text file stay text, to be parsed by kind."""
    options = options or FileOptions()
    if not path.is_file():
        raise LprmError(f"{path} is a folder, not a table file." if path.is_dir() else f"No such file: {path}.")
    suffix = _uncompressed(path).suffix.lower()
    if suffix not in FORMATS:
        raise LprmError(f"Cannot tell the format of {path} from its name. It should end in {listing(FORMATS)}.")
    loaders = {".parquet": _parquet, ".pq": _parquet, ".xlsx": _workbook, ".jsonl": _json_lines, ".ndjson": _json_lines}
    rows, decimal = 0, options.decimal
    try:
        for frame in loaders.get(suffix, _separated)(path, options):
            if suffix not in loaders:
                decimal = decimal or decimal_mark(frame)
            rows += len(frame)
            if len(frame):
                yield frame, Locale(decimal, options.day_first)
    except UnicodeError as error:
        raise LprmError(f"{path} is not all in one text encoding. Save it as UTF-8, or pass --encoding.") from error
    except (*_DAMAGE, CalamineError) as error:
        raise LprmError(f"Cannot read {path} as a {suffix} file: {error}") from error
    if not rows:
        raise LprmError(f"{path} is empty: it has no rows of data.")


def _uncompressed(path: Path) -> Path:
    if path.suffix.lower() not in COMPRESSIONS:
        return path
    inner = path.with_suffix("")
    return inner if inner.suffix.lower() in FORMATS else path.with_suffix(".csv")


def _open(path: Path) -> IO[bytes]:
    compression = COMPRESSIONS.get(path.suffix.lower())
    if compression == "zip":
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
            if len(names) != 1:
                raise LprmError(f"{path} should hold one table, and holds {len(names)} files. Unpack the one you want.")
            return archive.open(names[0])
    return fsspec.filesystem("file").open(str(path.absolute()), compression=compression)


def _text(path: Path, encoding: str | None) -> IO[str]:
    if encoding is None:
        with _open(path) as file:
            sample = file.read(SAMPLE_BYTES)
            if rest := file.readline(SAMPLE_BYTES):  # end on a whole character, also where one has two or four bytes
                sample += rest + bytes(-len(rest) % 4)
        guesses = charset_normalizer.from_bytes(sample, cp_isolation=ENCODINGS, threshold=math.inf)
        if not guesses:
            raise LprmError(f"{path} is not text in a known encoding. Save it as UTF-8, or pass --encoding.")
        # The library's own ranking is made for prose: in a table, it takes valid UTF-8 for a code page now and then.
        encoding = min(guesses, key=lambda g: (g.encoding != "utf_8", g.chaos, ENCODINGS.index(g.encoding))).encoding
    try:
        return io.TextIOWrapper(_open(path), encoding=encoding, newline="")
    except LookupError as error:
        raise LprmError(f'Unknown encoding "{encoding}". Try utf-8, utf-16 or cp1252.') from error


def _separated(path: Path, options: FileOptions) -> Iterator[pd.DataFrame]:
    with _text(path, options.encoding) as file:
        head = [line.removeprefix("\ufeff") for line in islice(file, 200)]
        separator = max(SEPARATORS, key=lambda separator: _regularity(head, separator))
        if head and "\0" in head[0]:
            raise LprmError(f"{path} is not text, or is UTF-16 without a BOM. Save it as UTF-8, or pass --encoding.")
        if head and head[0].strip('\r\n"').lower()[:-1] == "sep=":
            head[0] = "\n"
        reader = csv.reader(chain(head, file), delimiter=separator, skipinitialspace=True)
        for index, frame in enumerate(frames_of(_closed_quotes(reader, path), path, options.header)):
            # Files with semicolons often have a decimal comma, but not always.
            in_doubt = index == 0 and separator == ";" and not (options.decimal or decimal_mark(frame))
            if in_doubt and (unclear := ambiguous_cell(frame)):
                raise LprmError(
                    f'In column "{unclear[0]}" of {path}, "{unclear[1]}" could have a decimal mark or a thousands '
                    'separator. Pass --decimal "." or --decimal ",".'
                )
            yield frame


def _closed_quotes(reader: Any, path: Path) -> Iterator[list[str]]:
    """The rows. A quote that never closes would swallow the rest of the file into one cell, without a word."""
    start, row = 0, []
    end = 0
    for row in reader:
        start, end = end + 1, reader.line_num
        yield row
    if end > start and row and row[-1].endswith(("\n", "\r")):
        raise LprmError(f"In {path}, a quote opens on line {start} and never closes.")


def _regularity(lines: list[str], separator: str) -> tuple[int, bool, int]:
    """How many lines a separator cuts into the same number of cells. In a tie, a comma is a decimal mark."""
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    widths = Counter(len(row) for row in rows if len(row) > 1)
    width, count = widths.most_common(1)[0] if widths else (0, 0)
    return count, count > 0 and separator != ",", width


def _workbook(path: Path, options: FileOptions) -> Iterator[pd.DataFrame]:
    with _open(path) as file:
        book = CalamineWorkbook.from_filelike(io.BytesIO(file.read()))
    if options.sheet is not None and options.sheet not in book.sheet_names:
        raise LprmError(f'No sheet "{options.sheet}" in {path}. {suggestion(options.sheet, book.sheet_names)}')
    filled = [options.sheet] if options.sheet else [n for n in book.sheet_names if book.get_sheet_by_name(n).height]
    if len(filled) > 1:
        raise LprmError(f"{path} has the sheets {listing(filled)}. Choose one with --sheet.")
    for name in filled:
        rows = ([_cell_text(cell) for cell in row] for row in book.get_sheet_by_name(name).iter_rows())
        yield from frames_of(rows, path, options.header)


def _cell_text(cell: object) -> str:
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        return text + "0" if len(text.partition(".")[2]) == 3 else text  # 1.2340 cannot be taken for thousands
    return str(cell)


def _parquet(path: Path, options: FileOptions) -> Iterator[pd.DataFrame]:
    with _open(path) as file:
        parquet = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        names = [name for name in parquet.schema_arrow.names if not name.startswith("__index_level_")]
        for batch in parquet.iter_batches(chunk_rows(len(names)), columns=names, use_threads=False):
            yield as_frame(batch.to_pandas(ignore_metadata=True, date_as_object=False, integer_object_nulls=True))


def _json_lines(path: Path, options: FileOptions) -> Iterator[pd.DataFrame]:
    def records() -> Iterator[dict[str, Any]]:
        with _text(path, options.encoding) as file:
            for number, line in enumerate(file, 1):
                if line := line.strip("\ufeff \t\r\n"):
                    try:
                        record = json.loads(line)
                    except ValueError:
                        record = None
                    if not isinstance(record, dict):
                        raise LprmError(f"Line {number} of {path} is not a JSON object.")
                    yield record

    # A record may leave out its empty cells, so only the whole file tells the columns.
    names = list(dict.fromkeys(chain.from_iterable(records())))
    stream = records()
    while chunk := list(islice(stream, chunk_rows(len(names)))):
        yield pd.DataFrame(chunk, columns=names, dtype=object)
