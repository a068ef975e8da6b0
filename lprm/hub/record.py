"""`training.json`: how a model came to be. Its card is made from this."""

from importlib import metadata
from typing import Any, Literal

from pydantic import BaseModel

from lprm import __version__
from lprm.evaluation.metrics import Scores, pooled
from lprm.migrations import pickles

COLUMN_OPTIONS = "column_options"  # the key, in a fine-tuned model's recipe, of the options that name columns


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
    pooled: dict[str, float]
    by_table: dict[str, dict[str, float]]
    calibration_curve: list[float]

    @classmethod
    def of(cls, by_table: dict[str, Scores], rows: str, unit: str) -> "Results | None":
        if not by_table:
            return None
        total, means = pooled(by_table), {name: scores.means() for name, scores in by_table.items()}
        return cls(
            rows=rows, unit=unit, pooled=total.means(), by_table=means, calibration_curve=total.calibration_curve()
        )


class Record(BaseModel):
    stage: Literal["pretrained", "fine-tuned"]
    base_model: str | None = None  # a Hub id, "default" or a folder's last name: never a path
    n_tables: int
    tables: list[TableRecord] = []
    plan: list[Choice] = []  # of a fine-tuned model
    recipe: dict[str, Any]
    compute: Compute
    results: Results | None = None
    importance: dict[str, float] | None = None  # of a fine-tuned model's columns
    versions: dict[str, str]
    remarks: str = ""  # Markdown by the model's maker, for the top of the card

    def __setstate__(self, state: dict[Any, Any]) -> None:
        super().__setstate__(pickles.with_later_fields(type(self), state))

    def without_tables(self) -> "Record":
        """For a trunk: no table's name, source or score."""
        record = self.model_copy(deep=True, update={"tables": [], "plan": [], "importance": None})
        record.recipe.get("data", {}).pop("weights", None)
        record.recipe.pop(COLUMN_OPTIONS, None)
        if record.stage == "fine-tuned":  # its scores are those of its one table
            record.results = None
        elif record.results:
            record.results.by_table = {}
        return record


def versions(with_deepspeed: bool = False) -> dict[str, str]:
    names = ["torch", "transformers", "accelerate", "numpy", *["deepspeed"] * with_deepspeed]
    return {"lprm": __version__} | {name: metadata.version(name) for name in names}
