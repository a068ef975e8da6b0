"""The tables of LPRM-101 that ScoringBench also has, and its way of splitting them."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold

TABLES = (
    *("1027_ESL", "1028_SWD", "1029_LEV", "1030_ERA", "1199_BNG_echoMonths", "197_cpu_act", "218_house_8L"),
    *("225_puma8NH", "227_cpu_small", "294_satellite_image", "344_mv", "503_wind", "529_pollen", "537_houses"),
    *("547_no2", "564_fried", "595_fri_c0_1000_10", "AIRFOIL", "Abalone", "CONCRETE_COMPRESSIVE_STRENGTH"),
    *("Debutanizer", "Ele2", "Energy_Efficiency", "Infrared_Thermography_Temperature", "Kinematics", "Laser"),
    *("Mortgage", "Pole", "QsarFishToxicity", "SpaceGa", "Sulfur", "Treasury", "VisualizingSoil", "Wizmir"),
)
# They have the same rows as one of those, or the same generator. A model that is scored here sees none of either.
TWINS = ("593_fri_c1_1000_10", "CalHousing", "Wind", "house_16H", "PumaDyn32nh")
N_FOLDS, SEED, MOST_TRAINING_ROWS, MOST_TEST_ROWS = 5, 42, 2_400, 600


class Fold(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray
    X_test: pd.DataFrame
    y_test: np.ndarray


def fold_of(folder: Path, table: str, index: int, log_target: bool) -> Fold:
    frame = pd.read_parquet(folder / f"{table}.parquet").drop(columns="split")
    targets = frame.pop("target").to_numpy(float)
    targets = np.log(targets) if log_target else targets
    parts = list(KFold(N_FOLDS, shuffle=True, random_state=SEED).split(frame))[index]
    train, test = (
        np.random.default_rng(SEED * 10_007 + index + side).choice(rows, most, replace=False)
        if len(rows) > most
        else rows
        for side, (rows, most) in enumerate(zip(parts, (MOST_TRAINING_ROWS, MOST_TEST_ROWS), strict=True))
    )
    return Fold(frame.iloc[train], targets[train], frame.iloc[test], targets[test])
