"""An in-context model that has had no pretraining."""

from pathlib import Path

from lprm import NiaqueProcessor
from lprm.hub.folders import Bundle
from lprm.models.context.configuration import NiaqueContextConfig
from lprm.models.context.modeling import NiaqueContextModel
from lprm.training.engine import seeded


def untrained(folder: Path) -> Path:
    """Every learned correction starts at zero, so a new network is the process with its hand-set priors."""
    with seeded(0):
        Bundle(NiaqueContextModel(NiaqueContextConfig(rich_process=True)), NiaqueProcessor()).save(folder)
    return folder
