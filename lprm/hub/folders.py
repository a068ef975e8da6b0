"""A model folder: the network, its processor, its record and its card."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from lprm import locate, storage
from lprm.devices import float32_default
from lprm.errors import LprmError
from lprm.hub.record import Record
from lprm.models.lean import LeanModel
from lprm.tables.processor import NiaqueProcessor
from lprm.tables.schema import Table


@dataclass
class Bundle:
    model: Any  # an `LprmModel`, of the class that the folder's config names
    processor: NiaqueProcessor
    record: Record | None = None

    @classmethod
    def load(cls, source: str | Path, *, lean: bool = False, **hub_options: Any) -> "Bundle":
        """With `lean`, the model is a `LeanModel` if it can be one. That saves seconds, but it can only predict."""
        folder = locate.locate(source, **hub_options)
        if not lean or (model := LeanModel.load(folder)) is None:
            from lprm.models.base import LprmModel

            model = LprmModel.from_pretrained(folder)
        processor = NiaqueProcessor.from_pretrained(folder)
        if not model.matches(processor):
            raise LprmError(f"The {locate.PROCESSOR} of {source} belongs to another model: their sizes differ.")
        if not (path := folder / locate.RECORD).is_file():
            return cls(model, processor)
        try:
            return cls(model, processor, Record.model_validate(locate.read_json(path)))
        except ValidationError as error:
            raise LprmError(f"{path} is damaged. The model loads without it: delete it, or restore it.") from error

    def save(self, path: Path, overwrite: bool = False, name: str | None = None, title: str | None = None) -> None:
        """The card's snippet loads the model as `name`. By default that and the card's `title` are the folder's."""
        from lprm.hub.cards import write_card

        check_replaceable(path, overwrite)
        with storage.new_folder(path) as folder:
            self.model.save_pretrained(folder)
            self.processor.save_pretrained(folder)
            if self.record:
                (folder / locate.RECORD).write_text(self.record.model_dump_json(indent=1) + "\n", encoding="utf-8")
            title = title or (name or path.resolve().name).rpartition("/")[2]
            write_card(folder, self.model, self.processor, self.record, name or path.resolve().name, title)

    def recalibrated(self, table: Table) -> "Bundle":
        """With this recalibrated table in place of the one of its name. The record counts the recalibrations."""
        processor = self.processor.with_changed([table])
        if record := self.record and self.record.model_copy(deep=True):
            record.recipe["recalibrations"] = record.recipe.get("recalibrations", 0) + 1
        return Bundle(self.model, processor, record)

    def trunk(self) -> "Bundle":
        """Only what all tables share."""
        with float32_default():
            model = self.model.trunk()
        return Bundle(model, self.processor.with_tables([]), self.record and self.record.without_tables())


def check_replaceable(path: Path, overwrite: bool) -> None:
    """Replacing a model folder must not take along anything else that the user keeps in it."""
    storage.check_folder(path, overwrite, lambda name: name in locate.FILES)


def base_name(source: str | Path) -> str:
    """How a record names the model that it started from."""
    is_folder = source not in locate.IN_PACKAGE and Path(source).expanduser().is_dir()
    return Path(source).resolve().name if is_folder else str(source)
