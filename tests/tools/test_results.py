"""Stored benchmark results: what goes stale, what is pinned, and how tables state their versions."""

import pytest

import lprm
from lprm import locate
from tools import doc_tables, results
from tools.results import Origin, Results, versions_of

OLD, NEW = Origin("lprm", "1.0"), Origin("lprm", "2.0")


@pytest.fixture
def store(tmp_path):
    """Two methods, which lprm 1.0 measured with two seeds on two tables."""
    store = Results(tmp_path, "experiment")
    for method in ("default", "scratch"):
        for seed in range(2):
            store.add(method, seed, OLD, {"a": {"crps": 1.0}, "b": {"crps": 2.0}})
    return store


def test_a_new_version_inherits_no_scores(store):
    assert store.up_to_date("default", 0, OLD) == {"a": {"crps": 1.0}, "b": {"crps": 2.0}}
    assert store.up_to_date("default", 0, NEW) == {} and versions_of(store.latest("default")) == "1.0"
    store.add("default", 0, NEW, {"a": {"crps": 0.5}})
    assert [(result.origin, result.figures) for result in store.latest("default")] == [(NEW, {"crps": 0.5})]
    assert len(store.latest("scratch")) == 4


def test_a_new_shipped_model_inherits_no_scores(store, tmp_path):
    (tmp_path / locate.WEIGHTS).write_bytes(b"other weights")
    shipped, former = Origin.of_lprm(locate.DEFAULT_MODEL), Origin.of_lprm(tmp_path)
    store.add("default", 0, former, {"a": {"crps": 1.0}})
    assert store.up_to_date("default", 0, former) and not store.up_to_date("default", 0, shipped)
    assert versions_of(store.latest("default")) == f"{lprm.__version__} with a former model"
    store.add("default", 0, shipped, {"a": {"crps": 0.5}})
    assert versions_of(store.latest("default")) == lprm.__version__


def test_results_of_other_libraries_do_not_go_stale(store):
    store.add("trees", 0, Origin("numpy", None), {"a": {"crps": 1.0}})
    assert store.up_to_date("trees", 0, Origin.of_library("numpy")) and versions_of(store.latest("trees")) == ""


def test_a_pinned_baseline_outlasts_a_rerun(store, tmp_path):
    pin = ["pin", "experiment", "1.0", "--only", "default", "--results", str(tmp_path)]
    results.main(pin)
    before = store.latest("default")
    assert len(before) == 4 and store.up_to_date("default", 1, OLD)
    for method in ("default", "scratch"):
        store.add(method, 0, NEW, {"a": {"crps": 0.5}})
    assert store.baseline("default", "1.0") == before and store.baseline("scratch", "1.0") == []
    assert [result.origin for result in store.latest("default")] == [NEW]
    with pytest.raises(SystemExit):
        results.main(pin)


@pytest.mark.parametrize("arm", ["scratch", "default", "default, no step"])
def test_the_few_rows_baselines_of_0_3_0_are_kept(arm):
    store = Results(results.FOLDER, "few-rows")
    counts = [len(store.baseline(f"{arm}, {n_rows} rows", "0.3.0")) for n_rows in (50, 200, 800)]
    assert counts == [21 * 3, 21 * 3, 19 * 2]  # tables times seeds


def test_a_table_states_its_versions_and_replaces_only_itself(tmp_path):
    page, rows = tmp_path / "page.md", [["ours", 1], ["trees", 2], ["also ours", 3]]
    page.write_text("Before\n<!-- scores -->\nold\n<!-- end -->\nAfter\n")
    doc_tables.write_table(page, "scores", ["Method", "CRPS"], rows, ["1.0", "", "1.0"])
    assert page.read_text().endswith("| also ours | 3 |\n\nMeasured with lprm 1.0.\n\n<!-- end -->\nAfter\n")
    doc_tables.write_table(page, "scores", ["Method", "CRPS"], rows, ["1.0", "", "2.0"])
    assert page.read_text().startswith("Before\n<!-- scores -->\n\n| Method | CRPS | lprm |\n")
    assert "| also ours | 3 | 2.0 |" in page.read_text() and "Measured" not in page.read_text()
