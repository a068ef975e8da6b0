"""Scoring a pretrained model by fitting it to tables that it never saw."""

import math
import statistics
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

from lprm import __version__, locate, storage
from lprm.answers.predictor import Predictor
from lprm.corpus.shards.folder import Shards
from lprm.errors import LprmError, LprmWarning, warn
from lprm.fitting.fit import fit_table
from lprm.fitting.inputs import FitInputs
from lprm.fitting.options import FitOptions
from lprm.fitting.start import Start
from lprm.hub.folders import Bundle
from lprm.hub.record import HeldOut
from lprm.models.context.modeling import NiaqueContextModel
from lprm.models.modeling_niaque import NiaqueModel
from lprm.pretraining.kinds.sections import EvalSettings
from lprm.training.world import World

BASELINE = f"the in-context model of lprm {__version__}"
FEWEST_ROWS = 10  # to fit, and to score
# Of the target's standard deviation, added to each CRPS. Without it, one table with no noise would decide the mean.
FLOOR = 1e-3


class Split(NamedTuple):
    fitted: pd.DataFrame
    scored: pd.DataFrame


class HeldOutTables:
    """Each model is the only learner of its fits, which get the same rows and seed. No test row is read.

    The tables are divided among the ranks, so all ranks must make this object and call `score` together. Making it
    scores the baseline, and leaves out with a warning any table on which that fails.
    """

    def __init__(self, shards: Shards, settings: EvalSettings, world: World, seed: int = 0) -> None:
        self.shards, self.settings, self.world, self.seed = shards, settings, world, seed
        self._baseline, failures = self._crps_by_table(Bundle.load("default"), shards.names)
        if not self._baseline:
            raise LprmError(f"No table of eval.tables can be scored. {failures[0]}")
        for failure in failures:
            warn(f"{failure} It is left out of heldout_crps.")
        # Scores can be compared only if they have the same measure.
        baseline = storage.digest(locate.DEFAULT_MODEL / locate.WEIGHTS)
        self.measure = f"{shards.fingerprint} {baseline} {settings.model_dump_json(exclude={'tables'})}"

    @staticmethod
    def check(bundle: Bundle) -> None:
        if not isinstance(bundle.model, NiaqueModel | NiaqueContextModel):
            kind = bundle.model.config.model_type
            raise LprmError(f'No fit can start from a model of type "{kind}", so leave out eval.tables.')

    def score(self, bundle: Bundle) -> HeldOut | None:
        """Each table's CRPS over the baseline's, and their geometric mean. None, with a warning, if a fit fails."""
        crps, failures = self._crps_by_table(bundle.trunk(), list(self._baseline))
        if failures:
            warn(f"{failures[0]} So this validation has no heldout_crps.")
            return None
        ratios = {name: crps[name] / baseline for name, baseline in self._baseline.items()}
        mean = statistics.geometric_mean(ratios.values())
        return HeldOut(crps=mean, baseline=BASELINE, rows=self.settings.rows, tables=ratios)

    def _crps_by_table(self, bundle: Bundle, names: list[str]) -> tuple[dict[str, float], list[str]]:
        """The CRPS of each table that has one, and why the others have none."""
        bundle.model.cpu().eval()
        own: dict[str, float | str] = {}
        for name in names[self.world.rank :: self.world.size]:
            try:
                own[name] = self._crps(bundle, name)
            except LprmError as error:
                own[name] = f'The held-out table "{name}" could not be scored: {error}'
        merged = {name: result for part in self.world.gather(own) for name, result in part.items()}
        crps = {name: result for name in names if isinstance(result := merged[name], float)}
        return crps, [str(merged[name]) for name in names if name not in crps]

    def _crps(self, bundle: Bundle, name: str) -> float:
        table, (fitted, scored), start = self.shards.entry(name).table, self._split(name), Start.alone(bundle)
        options = FitOptions(
            random_state=self.seed,
            kinds={column.name: column.kind for column in table.columns},
            exposure_column=table.target.exposure,
            n_members=1,
            max_steps=self.settings.max_steps,
            device=str(self.world.device),
            effort="quick",
            keeps_rows=start.kind == "context",
        )
        columns, truth = [column.name for column in table.columns], scored[table.target.name].to_numpy(float)
        with warnings.catch_warnings(action="ignore", category=LprmWarning):  # sharding has said what there is to say
            fit = fit_table(FitInputs.of(fitted[columns], fitted[table.target.name]), options, start=start).bundle
            answers = Predictor(fit.model, fit.processor, device=options.device).predict(scored[columns])
        crps = float(answers.crps(truth).mean() + FLOOR * truth.std())
        if not 0 < crps < math.inf:
            raise LprmError(f"its CRPS is {crps}.")
        return crps

    def _split(self, name: str) -> Split:
        """A random sample of the training and validation rows. A small table gives half of them to each side."""
        wanted = self.settings.rows + self.settings.scored_rows
        frame = self.shards.frame(name, ("train", "validation"), 4 * wanted)
        if len(frame) < 2 * FEWEST_ROWS:
            raise LprmError(f"it needs {2 * FEWEST_ROWS} training and validation rows, and has {len(frame)}.")
        frame = frame.iloc[np.random.default_rng(self.seed).permutation(len(frame))]
        n_fitted = min(self.settings.rows, len(frame) // 2)
        return Split(frame[:n_fitted], frame[n_fitted : n_fitted + self.settings.scored_rows])
