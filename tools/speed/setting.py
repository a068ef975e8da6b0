"""What every part of the speed benchmark is given."""

from dataclasses import dataclass

from lprm.corpus.shards.folder import Shards
from lprm.pretraining.kinds.niaque import NiaqueRecipe
from lprm.pretraining.recipe import load_recipe

Table = list[list[object]]  # its header, then its rows
TOY = ("model.width=16", "model.embedding_size=8", "train.batch_size=32")


@dataclass(frozen=True)
class Setting:
    shards: Shards
    device: str
    toy: bool = False  # sizes so small that the figures mean nothing, to try the benchmark itself

    @property
    def on_gpu(self) -> bool:
        return self.device != "cpu"

    def size(self, cpu: int, gpu: int, toy: int) -> int:
        return toy if self.toy else gpu if self.on_gpu else cpu

    def recipe(self, name: str, *overrides: str) -> NiaqueRecipe:
        return load_recipe(name, [*overrides, *TOY * self.toy, f"train.device={self.device}"])
