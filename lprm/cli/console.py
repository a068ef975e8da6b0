"""What the commands say on standard error."""

import os
import re
import sys
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager

from lprm.progress import Progress, progress_bar

RANK_SECONDS = 10  # that the other ranks wait before reporting an error, so that rank 0 can do it alone


def printable(text: object) -> str:
    """Escape control characters, so that names from a user's file cannot send commands to the terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda match: ascii(match[0])[1:-1], str(text))


def say(text: object = "") -> None:
    if _is_first_rank():
        sys.stderr.write(printable(text) + "\n")
        sys.stderr.flush()


def show_warning(message: Warning | str, *details: object, **more: object) -> None:
    say(f"warning: {message}")


def show_error(error: Exception) -> None:
    """All ranks nearly always hit the same error, so the others report only if rank 0 has not ended the job."""
    if not _is_first_rank():
        time.sleep(RANK_SECONDS)
        sys.stderr.write(f"rank {os.environ['RANK']}: ")
    sys.stderr.write(f"error: {printable(error)}\n")


def table(header: Sequence[str], rows: Sequence[Sequence[object]], left: int = 1) -> str:
    """Plain columns. The first `left` of them are text, and the others numbers."""
    cells = [[" ".join(printable(cell).split()) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(cell.ljust(widths[i]) if i < left else cell.rjust(widths[i]) for i, cell in enumerate(row)).rstrip()
        for row in cells
    )


def progress(title: str, shown: bool = True) -> AbstractContextManager[Progress]:
    """Only the first rank shows its progress. A short run leaves no line in a log file."""
    return progress_bar(title, shown and _is_first_rank(), first_and_last=False)


def _is_first_rank() -> bool:
    return os.environ.get("RANK", "0") == "0"
