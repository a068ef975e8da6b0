"""What every experiment is given."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from lprm.training import reader_fit
from tools.lprm101 import boosting, networks
from tools.lprm101.runs import Run
from tools.lprm101.tasks import Task

STUDY_STRIDE = 5  # the ablations take one pretraining table in this many
# Every third of the pretraining tables that have no twin and at least 1,300 rows, in the paper's order.
DEVELOPMENT = (
    *("Parkinsons_Telemonitoring", "344_mv", "CCPP", "BIAS_CORRECTION", "LifeExpectancy", "BigMartSales", "Wizmir"),
    *("ProteinTertiary", "CPMP-2015", "GridStability", "WhiteWine", "WalmartSales", "UberFare", "LoanAmount"),
    "MarketingCampaign",
)


@dataclass(frozen=True)
class Bench:
    tasks: list[Task]
    results: Path
    work: Path  # for shards and models
    page: Path  # whose tables are written
    overrides: tuple[str, ...] = ()  # for every pretraining run, after its own

    @property
    def held_out(self) -> list[Task]:
        return [task for task in self.tasks if task.source.role == "held_out"]

    @property
    def studied(self) -> list[Task]:
        return [task for task in self.tasks if task.source.role == "pretrain"][::STUDY_STRIDE]

    @property
    def development(self) -> list[Task]:
        """Where choices about transfer are made. Another corpus lends its studied tables."""
        return [task for task in self.tasks if task.name in DEVELOPMENT] or self.studied

    @property
    def beside_development(self) -> list[Task]:
        return [task for task in self.tasks if task.source.role == "pretrain" and task not in self.development]

    def pretraining(self, *overrides: str, recipe: str = "small") -> networks.Pretraining:
        return networks.Pretraining(self.work, (*overrides, *self.overrides), recipe)


def trees_local(library: str, strong: bool, tasks: list[Task], seed: int = 0, suffix: str = "") -> Run:
    name = f"{library} local, {'strong' if strong else '3 quantiles'}{suffix}"
    return Run(name, tasks, seed, each=partial(boosting.local, library, strong))


def niaque_local(pretrained: bool, tasks: list[Task], suffix: str = "") -> Run:
    name = f"NIAQUE local, {'pretrained' if pretrained else 'scratch'}{suffix}"
    same = (reader_fit.MOST_ROWS, niaque_local(False, tasks, suffix)) if pretrained else None
    return Run(name, tasks, each=partial(networks.local, "default" if pretrained else None), same_beyond=same)
