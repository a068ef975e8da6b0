"""Showing on standard error how far a long job has come."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

LINE_SECONDS = 15  # between lines of progress in a log file
Progress = Callable[[float, str], None]  # the share that is done, and a few words


@contextmanager
def progress_bar(title: str, shown: bool = True, first_and_last: bool = True) -> Iterator[Progress]:
    """A bar with the time left, in a terminal or a notebook. Where standard error is a file, a line now and then.

    With `first_and_last`, a file also gets a line when the job starts and one when it has ended.
    """
    if not shown:
        yield lambda done, status: None
        return
    from rich.console import Console
    from rich.progress import Progress as Bar
    from rich.progress import TextColumn

    console = Console(stderr=True)
    if sys.stderr.isatty() or console.is_jupyter:
        status = TextColumn("{task.fields[status]}", markup=False)
        with Bar(*Bar.get_default_columns(), status, console=console, redirect_stdout=False) as bar:
            task = bar.add_task(title, total=1.0, status="")
            yield lambda done, status: bar.update(task, completed=done, status=status)
            if first_and_last:  # early stopping ends a job before its share reaches 1
                bar.update(task, completed=1.0)
        return
    lines, began = _Lines(title), time.monotonic()
    if first_and_last:
        lines.write(0.0, "")
    yield lines
    if first_and_last:
        lines.write(1.0, f"in {time.monotonic() - began:.1f} s  {lines.status}")


class _Lines:
    def __init__(self, title: str) -> None:
        self.title, self.status = title, ""
        self.first: tuple[float, float] | None = None
        self.last_line = time.monotonic()

    def __call__(self, done: float, status: str) -> None:
        now, self.status = time.monotonic(), status
        began, done_before = self.first = self.first or (now, done)
        if now - self.last_line >= LINE_SECONDS and done > done_before:
            self.last_line = now
            left = timedelta(seconds=round((now - began) * (1 - done) / (done - done_before)))
            self.write(done, f"ETA {left}  {status}")

    def write(self, done: float, words: str) -> None:
        sys.stderr.write(f"{self.title} {done:4.0%}  {words}".rstrip() + "\n")
        sys.stderr.flush()
