"""`NiaqueContextConfig`: the shape of an in-context model."""

from typing import Any

from transformers import PreTrainedConfig

from lprm import checksums
from lprm.locate import FORMAT_VERSION
from lprm.migrations import pickles


class NiaqueContextConfig(PreTrainedConfig):
    """The shape of a `NiaqueContextModel`.

    Parameters
    ----------
    width : int, default=96
        Of the corrector's vectors. A multiple of 24, the size of an attention head.
    n_layers : int, default=2
        Of the corrector's attention.
    search_width : int, default=48
        Of each column's state in the search for the process's settings.
    search_steps : int, default=10
        The steps of that search that are learned.
    rich_process : bool, default=False
        Whether the process has three distances and learned warps of the columns. A plain one has one distance.
    n_rows : int, default=0
        The training rows that the model holds. A pretrained model has none.
    n_variables : int, default=0
        Of those rows.
    n_pooled : int, default=0
        How many of those variables, the last ones, enter the process only through their shared linear term.
    n_processes : int, default=1
        How many processes a fitted model has. Each has settings of its own, and their answers are averaged.
    """

    model_type = "niaque-context"

    def __init__(
        self,
        width: int = 96,
        n_layers: int = 2,
        search_width: int = 48,
        search_steps: int = 10,
        n_rows: int = 0,
        n_variables: int = 0,
        n_pooled: int = 0,
        format_version: int = FORMAT_VERSION,
        rich_process: bool = False,
        n_processes: int = 1,
        **kwargs: Any,
    ) -> None:
        kwargs.pop(checksums.KEY, None)
        self.width = width
        self.n_layers = n_layers
        self.search_width = search_width
        self.search_steps = search_steps
        self.rich_process = rich_process
        self.n_rows = n_rows
        self.n_variables = n_variables
        self.n_pooled = n_pooled
        self.n_processes = n_processes
        self.format_version = format_version
        super().__init__(**kwargs)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(pickles.with_later_parameters(type(self), state))
