"""`report.json`: the tables that sharding set aside, and its warnings."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ValidationError

from lprm import storage
from lprm.errors import counted, warn

REPORT = "report.json"
MOST_SHOWN = 20  # of the warnings, and of the tables that are set aside


class Report(BaseModel):
    plan: str = ""  # the key of the last command, by which a task of an array knows that it has finished
    set_aside: dict[str, str] = {}  # why, by table
    warnings: list[str] = []

    @classmethod
    def read(cls, folder: Path) -> Self:
        """An empty one if the folder has none."""
        try:
            return cls.model_validate_json((folder / REPORT).read_bytes())
        except (OSError, ValidationError):
            return cls()

    @classmethod
    def joined(cls, plan: str, reports: Iterable["Report"]) -> Self:
        whole = cls(plan=plan)
        for report in reports:
            whole.set_aside |= report.set_aside
            whole.warnings += report.warnings
        whole.warnings = list(dict.fromkeys(whole.warnings))
        return whole

    def without(self, tables: Collection[str]) -> "Report":
        kept = {name: cause for name, cause in self.set_aside.items() if name not in tables}
        return self.model_copy(update={"set_aside": kept})

    def write(self, folder: Path) -> None:
        storage.write_json(folder / REPORT, self.model_dump())

    def causes(self) -> str:
        """A line for each of the first tables that are set aside."""
        lines = [f'\n  "{name}": {cause}' for name, cause in list(self.set_aside.items())[:MOST_SHOWN]]
        return "".join(lines) + f"\n  and {len(self.set_aside) - len(lines):,} more" * (
            len(self.set_aside) > len(lines)
        )

    def warn(self, folder: Path) -> None:
        for message in self.warnings[:MOST_SHOWN]:
            warn(message)
        if len(self.warnings) > MOST_SHOWN:
            warn(f"{folder / REPORT} has {counted(len(self.warnings) - MOST_SHOWN, 'more warning')}.")
        if self.set_aside:
            warn(
                f"Set aside {counted(len(self.set_aside), 'table')}, listed in {folder / REPORT}. "
                f"To add one that you have mended, run the command again with --append:{self.causes()}"
            )
