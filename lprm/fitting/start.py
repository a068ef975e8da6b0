"""The pretrained models that a fit starts from."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from lprm import locate
from lprm.errors import LprmError
from lprm.fitting.options import FitOptions
from lprm.fitting.plan import CONTEXT, OWN, OWN_CONTEXT
from lprm.hub.folders import Bundle
from lprm.migrations import reader
from lprm.models.context.modeling import NiaqueContextModel
from lprm.tables.schema import Table


@dataclass(frozen=True)
class Start:
    kind: Literal["nothing", "context", "niaque"]
    given: Bundle | None = None  # the user's own model
    is_alone: bool = False  # whether no other learner may join it

    @classmethod
    def alone(cls, given: Bundle) -> "Start":
        """For measuring a model: in a stack, the other learners would hide how good it is."""
        return cls("context" if isinstance(given.model, NiaqueContextModel) else "niaque", given, is_alone=True)

    @classmethod
    def load(cls, options: FitOptions, token: str | None = None) -> "Start":
        source = options.pretrained
        if source is None and not options.keeps_rows:
            return cls("nothing")
        if source is None or source in locate.IN_PACKAGE:
            return cls("context")
        given = Bundle.load(source, revision=options.revision, token=token)
        if isinstance(given.model, NiaqueContextModel):
            return cls("context", given)
        if options.keeps_rows:
            raise LprmError(
                f'{source} holds another kind of model ("{given.model.config.model_type}"), '
                "which NiaqueContextRegressor cannot start from."
            )
        # A reader's trunk learns a table no better than random weights do.
        return cls("context") if reader.has_reader(given.model.config) else cls("niaque", given)

    @property
    def niaque(self) -> Bundle | None:
        return self.given if self.kind == "niaque" else None

    @property
    def context(self) -> Bundle | None:
        return self.given if self.kind == "context" else None

    def candidates(self, learners: Iterable[str]) -> list[str]:
        """Those of the learners that the plan may choose from."""
        if self.is_alone:
            return [OWN if self.niaque else CONTEXT]
        return [name for name in learners if name != OWN_CONTEXT or self.context]

    def related_table(self, like: str | None) -> Table | None:
        if like is None:
            return None
        if self.niaque is None or not self.niaque.processor.tables:
            raise LprmError(f'like="{like}" needs a model that knows that table: give it as pretrained (--from).')
        return self.niaque.processor.table(like)
