"""The comparison with ScoringBench's published scores."""

import numpy as np
import pandas as pd
import pytest

from lprm import locate
from lprm.corpus.sources.config import load_corpus
from tools.results import ROOT, Results
from tools.scoringbench.__main__ import main
from tools.scoringbench.report import ratios
from tools.scoringbench.tables import TABLES, TWINS, fold_of


def write_table(folder, n_rows):
    random = np.random.default_rng(0)
    x = random.random(n_rows)
    frame = pd.DataFrame({"x": x, "target": np.exp(3 * x + random.normal(0, 0.1, n_rows)), "split": "train"})
    frame.to_parquet(folder / "Abalone.parquet")


def test_folds_are_capped_and_no_test_row_is_trained_on_or_tested_twice(tmp_path):
    write_table(tmp_path, 4_000)
    folds = [fold_of(tmp_path, "Abalone", index, False) for index in range(5)]
    assert {(len(fold.y), len(fold.y_test)) for fold in folds} == {(2_400, 600)}
    assert not any(set(fold.X.x) & set(fold.X_test.x) for fold in folds)
    assert pd.concat(fold.X_test for fold in folds).x.is_unique


def test_a_method_with_one_easy_fold_is_scaled_to_all():
    in_context = pd.Series({("t", 0): 1.0, ("t", 1): 3.0})
    assert ratios(pd.Series({("t", 0): 1.5}), in_context, pd.Series({"t": 2.0})).to_dict() == {"t": 1.5}


@pytest.mark.slow
def test_a_good_model_scores_about_what_the_truth_would(tmp_path):
    write_table(tmp_path, 300)
    truth = 0.1 / np.sqrt(np.pi)  # the CRPS of a normal distribution, for its own draws
    (published := tmp_path / "published.csv").write_text(f"table,log_target,tabicl_v2\nAbalone,1,{truth}\n")
    main([str(tmp_path), str(published), "--methods", "in context", "--results", str(tmp_path)])
    figures = pd.DataFrame(own.figures for own in Results(tmp_path, "scoringbench").latest("in context"))
    assert len(figures) == 5 and figures.crps.mean() == pytest.approx(truth, rel=0.12)
    assert 72 < figures.coverage80.mean() < 88
    assert f"| in context | 5 | {figures.crps.mean() / truth:.3f} |" in (tmp_path / "tables.md").read_text()


def test_the_packaged_model_saw_neither_these_tables_nor_their_twins():
    twins = {twin for source in load_corpus("lprm101", "pretrain") if source.name in TABLES for twin in source.twins}
    assert twins <= {*TABLES, *TWINS}
    card = (ROOT / "model_cards" / locate.DEFAULT_MODEL.name / locate.CARD).read_text("utf-8")
    listed = {line.split("|")[1].strip().replace("\\", "") for line in card.splitlines() if line.startswith("|")}
    assert "Diamonds" in listed and not listed & {*TABLES, *TWINS}
