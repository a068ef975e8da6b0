"""The tables, folders and methods that the experiments have in common."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tools.lprm101 import boosting, networks
from tools.lprm101.runs import Run
from tools.lprm101.tasks import Task
from tools.results import Origin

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
    results: Path  # the folder of the results
    work: Path  # the folder for shards and models
    page: Path  # the Markdown file that gets the tables
    overrides: tuple[str, ...] = ()  # for every pretraining run, after its own

    @property
    def held_out(self) -> list[Task]:
        return [task for task in self.tasks if task.source.role == "held_out"]

    @property
    def studied(self) -> list[Task]:
        """The tables of the ablations."""
        return [task for task in self.tasks if task.source.role == "pretrain"][::STUDY_STRIDE]

    @property
    def development(self) -> list[Task]:
        """The tables on which choices about transfer are made. For another corpus, those of the ablations."""
        return [task for task in self.tasks if task.name in DEVELOPMENT] or self.studied

    def pretraining(self, *overrides: str, recipe: str = "small") -> networks.Pretraining:
        return networks.Pretraining(self.work, (*overrides, *self.overrides), recipe)


def local_trees(experiment: str, library: str, strong: bool, tasks: list[Task], seed: int = 0) -> Run:
    method = f"{library} local, {'strong' if strong else '3 quantiles'}"
    fit = partial(boosting.local, library, strong)
    return Run(experiment, method, tasks, seed, fit_one=fit, origin=partial(Origin.of_library, library.lower()))


def global_trees(experiment: str, library: str, strong: bool, tasks: list[Task]) -> Run:
    method = f"{library} global, {'strong' if strong else '3 quantiles'}"
    fit = partial(boosting.together, library, strong)
    return Run(experiment, method, tasks, fit_all=fit, origin=partial(Origin.of_library, library.lower()))


def local_scratch(experiment: str, tasks: list[Task]) -> Run:
    return Run(experiment, "NIAQUE local, scratch", tasks, fit_one=partial(networks.local, None))


def global_network(
    experiment: str, method: str, tasks: list[Task], network: networks.Pretraining | networks.Ensemble, seed: int = 0
) -> Run:
    return Run(experiment, method, tasks, seed, fit_all=network.predict, pretrain=network.train)
