"""`LeanModel`: a stored `NiaqueModel` that can only predict, and so loads without `transformers`."""

from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import torch
from safetensors.torch import load
from torch import nn

from lprm import checksums, locate
from lprm.models import adapters
from lprm.models.ensemble import Ensemble

if TYPE_CHECKING:
    from lprm.models.modeling_niaque import NiaqueModel


class LeanModel(Ensemble, nn.Module):
    """It takes the tensors of `weights` as its own."""

    n_stored_rows = 0

    def __init__(self, stored: dict[str, Any], weights: dict[str, torch.Tensor]) -> None:
        super().__init__()
        self.config = SimpleNamespace(**stored)
        with torch.random.fork_rng(devices=[]):  # the layers draw first weights, which must not move the caller's seed
            self._add_members()
        self.load_state_dict(weights, assign=True)
        self.eval()

    @classmethod
    def load(cls, folder: Path) -> "LeanModel | None":
        """None unless the folder holds a plain ensemble, as lprm saved it. `LprmModel` loads or refuses others."""
        stored = locate.read_json(folder / locate.CONFIG)
        is_plain = (stored["model_type"], stored.get("dtype")) == ("niaque", "float32") and "decoder_levels" in stored
        is_plain &= not (folder / adapters.CONFIG).exists()
        content = (folder / locate.WEIGHTS).read_bytes() if is_plain and not stored.get("reader_width") else None
        if content is None or not checksums.are_intact(stored, content):
            return None
        # Copied, since the alignment of a tensor can change how its products round.
        return cls(stored, {name: tensor.clone() for name, tensor in load(content).items()})

    @property
    def device(self) -> torch.device:
        return self.calibration.device

    def whole(self) -> "NiaqueModel":
        """The `NiaqueModel` with these very tensors."""
        from lprm.models.modeling_niaque import NiaqueModel

        with torch.random.fork_rng(devices=[]):
            model = NiaqueModel(NiaqueModel.config_class.from_dict(dict(vars(self.config))))
        model.load_state_dict(self.state_dict(), assign=True)
        return model.eval()
