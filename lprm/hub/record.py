"""`training.json`: how a model came to be. Its card is made from this."""

import math
from collections import Counter
from importlib import metadata
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, model_validator

from lprm import __version__
from lprm.evaluation.metrics import Scores, pooled
from lprm.migrations import pickles

COLUMN_OPTIONS = "column_options"  # the key, in a fine-tuned model's recipe, of the options that name columns
MOST_TABLES = 1_000  # that an abridged record lists. The shards' index has them all.

# A measured number. One that is not finite, such as the NLL of an impossible target, is null in JSON.
Figure = Annotated[float, BeforeValidator(lambda value: math.nan if value is None else value)]


class Choice(BaseModel, frozen=True):
    """One line of a fit's plan."""

    topic: str
    choice: str
    reason: str = ""

    def __str__(self) -> str:
        return f"{self.topic}: {self.choice}" + f", because {self.reason}" * bool(self.reason) + "."


class Choices(tuple[Choice, ...]):
    def __repr__(self) -> str:
        return "\n".join(map(str, self)) or "This model stores no plan."


class TableRecord(BaseModel):
    name: str
    rows: int  # for training
    source: str = ""
    creators: str = ""
    license: str = "unknown"


class Compute(BaseModel):
    device: str
    processes: int = 1
    threads: int
    precision: str
    seconds: float
    rows_seen: int


class Results(BaseModel):
    rows: str  # which rows were scored, in words
    unit: str
    pooled: dict[str, Figure]
    by_table: dict[str, dict[str, Figure]]
    calibration_curve: list[Figure]

    @classmethod
    def of(cls, by_table: dict[str, Scores], rows: str, unit: str) -> "Results | None":
        if not by_table:
            return None
        total, means = pooled(by_table), {name: scores.means() for name, scores in by_table.items()}
        return cls(
            rows=rows, unit=unit, pooled=total.means(), by_table=means, calibration_curve=total.calibration_curve()
        )


class HeldOut(BaseModel):
    """How well a pretrained model does on tables that it never saw."""

    crps: Figure  # the geometric mean of the ratios
    baseline: str  # what each table's CRPS is divided by, in a few words
    rows: int  # that each table is fitted on
    tables: dict[str, Figure] = {}  # each table's ratio. A trunk keeps only their number.
    n_tables: int = 0

    @model_validator(mode="after")
    def _count_tables(self) -> Self:
        self.n_tables = self.n_tables or len(self.tables)
        return self


class Record(BaseModel):
    stage: Literal["pretrained", "fine-tuned"]
    base_model: str | None = None  # a Hub id, "default" or a folder's last name: never a path
    n_tables: int
    tables: list[TableRecord] = []
    licenses: dict[str, int] = {}  # how many tables have each licence, if `tables` lists only some
    plan: list[Choice] = []  # of a fine-tuned model
    recipe: dict[str, Any]
    compute: Compute
    results: Results | None = None
    heldout: HeldOut | None = None
    importance: dict[str, Figure] | None = None  # of a fine-tuned model's columns
    versions: dict[str, str]
    remarks: str = ""  # Markdown by the model's maker, for the top of the card

    def __setstate__(self, state: dict[Any, Any]) -> None:
        super().__setstate__(pickles.with_later_fields(type(self), state))

    def abridged(self) -> "Record":
        """With the entries of only the largest tables, so that its size does not grow with the corpus."""
        if len(self.tables) <= MOST_TABLES:
            return self
        tables = sorted(self.tables, key=lambda table: -table.rows)[:MOST_TABLES]
        licenses = dict(Counter(table.license for table in self.tables).most_common(MOST_TABLES))

        def of_listed(by_table: dict[str, Any]) -> dict[str, Any]:
            return {table.name: by_table[table.name] for table in tables if table.name in by_table}

        results = self.results and self.results.model_copy(update={"by_table": of_listed(self.results.by_table)})
        recipe, data = self.recipe, self.recipe.get("data", {})
        if len(data.get("weights", {})) > MOST_TABLES:
            recipe = recipe | {"data": data | {"weights": of_listed(data["weights"])}}
        return self.model_copy(update={"tables": tables, "licenses": licenses, "results": results, "recipe": recipe})

    def without_tables(self) -> "Record":
        """For a trunk: no table's name, source or score."""
        record = self.model_copy(deep=True, update={"tables": [], "licenses": {}, "plan": [], "importance": None})
        record.recipe.get("data", {}).pop("weights", None)
        record.recipe.pop(COLUMN_OPTIONS, None)
        if record.heldout:
            record.heldout.tables = {}
        if record.stage == "fine-tuned":  # its scores are those of its one table
            record.results = None
        elif record.results:
            record.results.by_table = {}
        return record


def versions(with_deepspeed: bool = False) -> dict[str, str]:
    names = ["torch", "transformers", "accelerate", "numpy", *["deepspeed"] * with_deepspeed]
    return {"lprm": __version__} | {name: metadata.version(name) for name in names}
