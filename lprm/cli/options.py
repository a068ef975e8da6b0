"""Options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from lprm.errors import LprmError

if TYPE_CHECKING:
    from lprm.tables.files.formats import FileOptions

Model = Annotated[str, Argument(metavar="MODEL", help="A model folder or a Hub id.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an earlier output.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Table = Annotated[str | None, Option(help="Which of the model's tables. It is needed if there are several.")]
Target = Annotated[
    str | None, Option(metavar="COLUMN", help="The file's column that holds the target, if its name does not tell.")
]
Censored = Annotated[
    str | None, Option(metavar="COLUMN", help="1 or true where the target is at least its value, -1 where at most.")
]
Revision = Annotated[str | None, Option(help="The branch, tag or commit of a model on the Hub.")]
Token = Annotated[str | None, Option(help="A Hub token. By default HF_TOKEN, or that of `hf auth login`.")]
Quantiles = Annotated[str, Option(help="Levels between 0 and 1, separated by commas.")]
Nproc = Annotated[int, Option(min=1, max=1024, help="Processes on this machine. More than one runs on DeepSpeed.")]

Encoding = Annotated[str | None, Option(help="The file's text encoding, such as cp1250 or shift_jis.")]
Decimal = Annotated[str | None, Option(help='The decimal mark of all numbers, "." or ",".')]
DayFirst = Annotated[
    bool | None, Option("--day-first/--month-first", help="The order in all dates such as 01/02/2024.")
]
Header = Annotated[bool | None, Option("--header/--no-header", help="Whether the first row holds column names.")]
Sheet = Annotated[str | None, Option(help="The sheet of a workbook.")]


def check_exists(path: Path) -> None:
    """Commands call this before their slow imports, so that a mistyped path fails at once."""
    if not path.exists():
        raise LprmError(f"No such file or folder: {path}.")


def levels(text: str) -> list[float]:
    """From the value of --quantiles."""
    from lprm.distributions.distribution import check_levels

    try:
        numbers = [float(part) for part in text.split(",")]
    except ValueError:
        raise LprmError(f'--quantiles takes levels such as 0.05,0.5,0.95, and got "{text}".') from None
    return check_levels(numbers).tolist()


def file_options(
    encoding: str | None,
    decimal: Any,
    day_first: bool | None,
    header: bool | None,
    sheet: str | None,
    n_dropped: int | None = None,
) -> "FileOptions":
    from lprm.tables.files.formats import FileOptions

    if decimal not in (None, ".", ","):
        raise LprmError(f'--decimal must be "." or ",", not "{decimal}".')
    return FileOptions(encoding, decimal, day_first, header, sheet, n_dropped)
