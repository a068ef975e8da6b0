"""The model that a run continues, which `--from` names."""

from dataclasses import dataclass
from typing import Any

from lprm import locate, storage
from lprm.errors import LprmError
from lprm.hub.folders import Bundle, base_name
from lprm.models.base import LprmModel


@dataclass(frozen=True)
class StartingModel:
    bundle: Bundle
    name: str  # as the record and messages call it
    fingerprint: str  # the hash of its weights, by which a resumed run recognises it

    @classmethod
    def load(cls, source: str, hub_options: dict[str, Any], model_class: type[LprmModel]) -> "StartingModel":
        folder = locate.locate(source, **hub_options)
        bundle, wanted = Bundle.load(folder), model_class.config_class.model_type
        if (found := bundle.model.config.model_type) != wanted:
            raise LprmError(
                f'--from {source} is a model of type "{found}", and the recipe trains one of type "{wanted}". '
                "Choose a recipe of the model's kind, or leave out --from."
            )
        return cls(bundle, base_name(source), storage.digest(folder / locate.WEIGHTS))
