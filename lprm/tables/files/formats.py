"""Table files, loaded a chunk of rows at a time."""

import csv
import io
import json
import lzma
import math
import re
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

from lprm.errors import LprmError, listing, suggestion, warn
from lprm.tables import arrow
from lprm.tables.cells.locale import Locale, check_decimal_is_known, with_locale
from lprm.tables.cells.numbers import Mark, is_number
from lprm.tables.files.layout import HEAD_ROWS, chunk_rows, frames_of
from lprm.tables.files.merges import Merge
from lprm.tables.frames import FILE_ROW, as_frame

FORMATS = (".csv", ".tsv", ".txt", ".parquet", ".pq", ".xlsx", ".jsonl", ".ndjson")
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zip": "zip"}
SEPARATORS: dict[str, Mark | None] = {",": ".", ";": ",", "\t": None, "|": None}  # each with its usual decimal mark
# In order of preference. Given more, or left to rank them by language, the library misreads Western tables.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "cp1251", "utf_16_le", "utf_16_be"]
SAMPLE_BYTES = 4 << 20
_FOREIGN_WORD = re.compile(r'[a-zA-Z]{0,9}([^\x00-\x7f])[^\s,;|"]{0,9}')
# zipfile raises a RuntimeError for a password, or for a method of compression that it lacks.
_DAMAGE = (EOFError, OSError, RuntimeError, csv.Error, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


@dataclass(frozen=True)
class FileOptions:
    """The user's statements about a file. None means that it is inferred from the file."""

    encoding: str | None = None
    decimal: Mark | None = None
    day_first: bool | None = None
    header: bool | None = None
    sheet: str | None = None
    n_dropped: int | None = None  # columns that a fit will drop. If it is given, too wide a file is refused early.


def table_name(path: Path) -> str:
    return _uncompressed(path).stem


def is_table_file(path: Path) -> bool:
    return path.is_file() and _uncompressed(path).suffix.lower() in FORMATS and not path.name.startswith((".", "~$"))


def load_table(path: Path, options: FileOptions | None = None) -> tuple[pd.DataFrame, Locale]:
    frames, locales = zip(*load_chunks(path, options), strict=True)
    return pd.concat(frames), locales[0]


def load_chunks(path: Path, options: FileOptions | None = None) -> Iterator[tuple[pd.DataFrame, Locale]]:
    """Frames of bounded size, each with the file's locale. Cells of a text file stay text, to be parsed by kind.

    The index holds each row's number in the file, so that a message can name it.
    """
    options = options or FileOptions()
    if not path.is_file():
        raise LprmError(f"{path} is a folder, not a table file." if path.is_dir() else f"No such file: {path}.")
    if (suffix := _uncompressed(path).suffix.lower()) not in FORMATS:
        raise LprmError(f"Cannot tell the format of {path} from its name. It should end in {listing(FORMATS)}.")
    loaders = {".parquet": _parquet, ".pq": _parquet, ".xlsx": _workbook, ".jsonl": _json_lines, ".ndjson": _json_lines}
    chunks = _separated(path, options)
    if suffix in loaders:
        chunks = with_locale(loaders[suffix](path, options), options.decimal, options.day_first, ".")
    try:
        if (first := next(chunks, None)) is None:
            raise LprmError(f"{path} is empty: it has no rows of data.")
        yield from chain([first], chunks)
    except UnicodeError as error:
        raise LprmError(f"{path} is not all in one text encoding. Save it as UTF-8, or pass --encoding.") from error
    except (*_DAMAGE, pa.ArrowException, CalamineError) as error:
        raise LprmError(f"Cannot read {path} as a {suffix} file: {error}") from error


def _uncompressed(path: Path) -> Path:
    if path.suffix.lower() not in COMPRESSIONS:
        return path
    return inner if (inner := path.with_suffix("")).suffix.lower() in FORMATS else path.with_suffix(".csv")


def _open(path: Path) -> IO[bytes]:
    compression = COMPRESSIONS.get(path.suffix.lower())
    if compression == "zip":
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
            if len(names) != 1:
                raise LprmError(f"{path} should hold one table, and holds {len(names)} files. Unpack the one you want.")
            return archive.open(names[0])
    return fsspec.filesystem("file").open(str(path.absolute()), compression=compression)


def _encoding(path: Path) -> str:
    with _open(path) as file:
        sample = file.read(SAMPLE_BYTES)
        if rest := file.readline(SAMPLE_BYTES):  # end on a whole character, also where one has two or four bytes
            sample += rest + bytes(-len(rest) % 4)
    if not (guesses := charset_normalizer.from_bytes(sample, cp_isolation=ENCODINGS, threshold=math.inf)):
        raise LprmError(f"{path} is not text in a known encoding. Save it as UTF-8, or pass --encoding.")
    guess = min(guesses, key=lambda guess: (guess.encoding != "utf_8", guess.chaos, ENCODINGS.index(guess.encoding)))
    if guess.encoding != "utf_8" and not guess.bom:
        words = listing({word[1]: word[0] for word in _FOREIGN_WORD.finditer(str(guess))}.values() or [str(guess)[:9]])
        warn(f"{path} is not UTF-8. As {guess.encoding}, it has {words}. If that is garbled, pass --encoding.")
    return guess.encoding


def _text(path: Path, encoding: str) -> IO[str]:
    try:
        return io.TextIOWrapper(_open(path), encoding=encoding, newline="")
    except LookupError as error:
        raise LprmError(f'Unknown encoding "{encoding}". Try utf-8, cp1250 or shift_jis.') from error


def _separated(path: Path, options: FileOptions) -> Iterator[tuple[pd.DataFrame, Locale]]:
    csv.field_size_limit(2**31 - 1)
    with _text(path, options.encoding or _encoding(path)) as file:
        head = [line.removeprefix("\ufeff") for line in islice(file, HEAD_ROWS)] or [""]
        if "\0" in head[0]:
            raise LprmError(f"{path} is not text, or is UTF-16 without a BOM. Save it as UTF-8, or pass --encoding.")
        separator = max(SEPARATORS, key=lambda separator: _regularity(head, separator))
        head = head[1:] if head[0].strip('\r\n"').lower()[:-1] == "sep=" else head
        if _has_row_names(head, separator):
            head[0] = separator + head[0]
        frames = frames_of(_rows(chain(head, file), separator, path), path, options.header, options.n_dropped)
        for frame, locale in with_locale(frames, options.decimal, options.day_first, SEPARATORS[separator]):
            if separator == ";":
                check_decimal_is_known(locale, path)
            yield frame, locale


def _has_row_names(lines: list[str], separator: str) -> bool:
    """R's write.table starts each row with a distinct name, for which its header has no cell."""
    names, *rows = [row for row in csv.reader(lines, delimiter=separator) if row] or [[]]
    if not rows or (separator == "," and not lines[1].startswith('"')):  # "2,5" is a number, not a named row
        return False
    is_longer = {len(row) for row in rows} == {len(names) + 1} and any(row[-1].strip() for row in rows)
    return is_longer and len({row[0] for row in rows}) == len(rows) and (len(names) > 1 or is_number(rows[0][-1]))


def _rows(lines: Iterator[str], separator: str, path: Path) -> Iterator[list[str]]:
    """A blank line is added at the end. If it is not the last row, a quote that never closed has swallowed it."""
    reader = csv.reader(chain(lines, ["\n"]), delimiter=separator, skipinitialspace=True)
    start, end, row = 0, 0, []
    for row in reader:
        start, end = end + 1, reader.line_num
        yield row
    if row:
        raise LprmError(f"In {path}, a quote opens on line {start} and never closes.")


def _regularity(lines: list[str], separator: str) -> tuple[int, bool, int]:
    """How many lines a separator cuts into the same number of cells. In a tie, a comma is a decimal mark."""
    # `csv.Sniffer` is no substitute: it gives up at a title row, and cuts a single column at some letter.
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    widths = Counter(len(row) for row in rows if len(row) > 1)
    width, count = widths.most_common(1)[0] if widths else (0, 0)
    return count, count > 0 and separator != ",", width


def _workbook(path: Path, options: FileOptions) -> Iterator[pd.DataFrame]:
    with _open(path) as file:
        book = CalamineWorkbook.from_filelike(io.BytesIO(file.read()))
    if options.sheet is not None and options.sheet not in book.sheet_names:
        raise LprmError(f'No sheet "{options.sheet}" in {path}. {suggestion(options.sheet, book.sheet_names)}')
    sheets = [book.get_sheet_by_name(name) for name in ([options.sheet] if options.sheet else book.sheet_names)]
    filled = [sheet for sheet in sheets if sheet.height]
    if len(tables := [sheet for sheet in filled if sheet.width > 1] or filled) > 1:
        raise LprmError(f"{path} has the sheets {listing(sheet.name for sheet in filled)}. Choose one with --sheet.")
    for sheet in tables:
        if len(filled) > 1:
            warn(f'Only sheet "{sheet.name}" of {path} has several columns, so it is used. For another, pass --sheet.')
        rows = ([_cell_text(cell, options.decimal) for cell in row] for row in sheet.to_python())
        n_above, n_left = sheet.start or (0, 0)  # empty rows and columns, which the library skips
        merges = [
            Merge(range(top + 1, bottom + 2), range(left - n_left, right - n_left + 1))
            for (top, left), (bottom, right) in sheet.merged_cell_ranges or ()
            if left >= n_left
        ]
        yield from frames_of(rows, path, options.header, options.n_dropped, n_above + 1, merges)


def _cell_text(cell: object, decimal: Mark | None) -> str:
    if not isinstance(cell, float):
        return str(cell)
    text = repr(cell).removesuffix(".0").replace(".", decimal or ".")
    return text + "0" if text[-4:-3] in (".", ",") else text  # 1.2340 cannot be taken for thousands


def _parquet(path: Path, options: FileOptions) -> Iterator[pd.DataFrame]:
    with _open(path) as file:
        parquet = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        names = [name for name in parquet.schema_arrow.names if not name.startswith("__index_level_")]
        first = 1
        for batch in parquet.iter_batches(chunk_rows(len(names)), columns=names, use_threads=False):
            frame = as_frame(arrow.to_pandas(batch, ignore_metadata=True, date_as_object=False))
            yield frame.set_axis(pd.RangeIndex(first, first + len(frame), name=FILE_ROW))
            first += len(frame)


def _json_lines(path: Path, options: FileOptions) -> Iterator[pd.DataFrame]:
    def records() -> Iterator[tuple[int, dict[str, Any]]]:
        with _text(path, encoding) as file:
            for number, line in enumerate(file, 1):
                try:
                    if line := line.strip("\ufeff \t\r\n"):
                        yield number, {**json.loads(line)}
                except (ValueError, TypeError):
                    raise LprmError(f"Line {number} of {path} is not a JSON object.") from None

    encoding = options.encoding or _encoding(path)
    # A record may leave out its empty cells, so only the whole file tells the columns.
    names, stream = list(dict.fromkeys(name for _, record in records() for name in record)), records()
    while chunk := list(islice(stream, chunk_rows(len(names)))):
        index = pd.Index([number for number, _ in chunk], name=FILE_ROW)
        yield pd.DataFrame([record for _, record in chunk], index, names, dtype=object)
