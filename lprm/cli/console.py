"""What the commands say on standard error."""

import os
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

LINE_SECONDS = 15  # between lines of progress in a log file
RANK_SECONDS = 10  # that the other ranks wait before reporting an error, so that rank 0 can do it alone
Report = Callable[[float, str], None]  # the share that is done, and a few words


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


@contextmanager
def progress(title: str) -> Iterator[Report]:
    """A bar with the time left or, where standard error is a file, a line now and then."""
    if not (sys.stderr.isatty() and _is_first_rank()):
        yield _Lines(title)
        return
    from rich.console import Console
    from rich.progress import Progress, TextColumn

    status = TextColumn("{task.fields[status]}", markup=False)
    with Progress(*Progress.get_default_columns(), status, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(title, total=1.0, status="")
        yield lambda done, status: bar.update(task, completed=done, status=status)


class _Lines:
    def __init__(self, title: str) -> None:
        self.title = title
        self.first: tuple[float, float] | None = None
        self.last_line = time.monotonic()

    def __call__(self, done: float, status: str) -> None:
        now = time.monotonic()
        began, done_before = self.first = self.first or (now, done)
        if now - self.last_line >= LINE_SECONDS and done > done_before:
            self.last_line = now
            left = timedelta(seconds=round((now - began) * (1 - done) / (done - done_before)))
            say(f"{self.title} {done:4.0%}  ETA {left}  {status}")


def _is_first_rank() -> bool:
    return os.environ.get("RANK", "0") == "0"
