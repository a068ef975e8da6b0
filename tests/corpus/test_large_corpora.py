"""Resuming, arrays of tasks, appending and bad tables."""

import json
import os
import shutil
import subprocess
import sys
import time
import zlib
from pathlib import Path

import numpy as np
import psutil
import pytest

from lprm import LprmError, LprmWarning
from lprm.corpus.copies.search import find_copies
from lprm.corpus.shards import assembly, batches, encoding, writer
from lprm.corpus.shards.folder import Shards
from lprm.corpus.shards.work import Work
from lprm.corpus.shards.writer import write_shards
from lprm.corpus.sources.config import Source, load_corpus
from lprm.tables.splits import SPLITS
from tests.test_formats import V1, V2
from tools.synthetic import table, write_corpus

SCRIPT = Path(__file__).parents[2] / "slurm" / "shard.sbatch"


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    return write_corpus(tmp_path_factory.mktemp("many") / "tables", 6, 300, 3)


@pytest.fixture(scope="module")
def whole(tables):
    return shard(tables, tables.with_name("whole"))


@pytest.fixture
def encoded(monkeypatch):
    """Each table is a batch, and two are a part. The list has the tables that have been encoded."""
    names, encode = [], encoding._encode_table
    monkeypatch.setattr(batches, "MOST_BYTES", 1)
    monkeypatch.setattr(assembly, "PART_TABLES", 2)
    monkeypatch.setattr(encoding, "_encode_table", lambda *own: names.append(own[1].name) or encode(*own))
    return names


def shard(sources, out, **options):
    write_shards(load_corpus(sources) if isinstance(sources, Path) else sources, out, workers=1, **options)
    return Shards(out)


def assert_same_tables(shards, expected):
    shards.verify()
    assert shards.checksums() == expected.checksums() and dict(shards.entries) == dict(expected.entries)
    for name in shards.names:
        assert shards.frame(name, SPLITS).equals(expected.frame(name, SPLITS))


def interrupt(monkeypatch, module, name, after):
    """Once, when the function has been called `after` times. Returns the arguments of all calls."""
    calls, function = [], getattr(module, name)

    def interrupted(*arguments):
        calls.append(arguments)
        if len(calls) == after + 1:
            raise KeyboardInterrupt
        return function(*arguments)

    monkeypatch.setattr(module, name, interrupted)
    return calls


def test_an_interrupted_command_goes_on_with_what_is_missing_or_has_changed(tables, tmp_path, encoded, monkeypatch):
    tables = shutil.copytree(tables, tmp_path / "tables")
    interrupt(monkeypatch, writer, "encode_batch", after=4)
    with pytest.raises(KeyboardInterrupt):
        shard(tables, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    table(70, 3, np.random.default_rng(5)).to_parquet(tables / "table00001.parquet")
    resumed = shard(tables, tmp_path / "out")
    assert [int(name[-1]) for name in encoded] == [0, 1, 2, 3, 1, 4, 5]
    assert resumed.fingerprint == shard(tables, tmp_path / "unbroken").fingerprint
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "tables", "unbroken"]


def test_an_interrupted_assembly_keeps_its_parts(tables, whole, tmp_path, encoded, monkeypatch):
    calls = interrupt(monkeypatch, assembly, "_write_part", after=2)
    with pytest.raises(KeyboardInterrupt):
        shard(tables, tmp_path / "out")
    assert_same_tables(shard(tables, tmp_path / "out"), whole)
    assert len(encoded) == 6 and len(calls) == 4


@pytest.mark.slow
def test_a_killed_command_leaves_no_worker_and_resumes(tmp_path):
    tables, out = write_corpus(tmp_path / "tables", 20, 400, 2), tmp_path / "out"
    names = (name for name in map("t{}".format, range(10**6)) if zlib.crc32(name.encode()) % 64 == 0)
    for path in sorted(tables.iterdir()):
        path.rename(path.with_stem(next(names)))  # each such name ends a batch
    with Work(out).lease():  # so that it cannot finish first
        command = subprocess.Popen([sys.executable, "-m", "lprm", "shard", tables, "--out", out, "--workers=2"])
        while not list(Work(out).folder.glob("[!.]*.parquet")) and command.poll() is None:
            time.sleep(0.01)
        workers = psutil.Process(command.pid).children()
        command.kill()
    command.wait()
    deadline = time.monotonic() + 30
    while alive := [own for own in workers if own.is_running() and own.status() != psutil.STATUS_ZOMBIE]:
        assert time.monotonic() < deadline, alive
        time.sleep(0.05)
    done = []
    resumed = shard(tables, tmp_path / "out", on_table=done.append)
    resumed.verify()
    assert len(resumed.names) == len(batches.plan_batches(load_corpus(tables), 0, {})) == 20 > len(done)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out", "tables"]


def test_tasks_share_the_work_and_the_last_writes_the_folder(cli, tables, whole, tmp_path, encoded):
    def task(index):
        status, _, said = cli("shard", tables, "--out", tmp_path / "out", "--workers=1", f"--task={index}/3")
        assert status == 0
        return said

    assert "other 4 tables" in task(2) and "other 2 tables" in task(0) and "other 2 tables" in task(0)
    assert not (tmp_path / "out").exists()
    assert "300 rows of 6 tables" in task(1) and "nothing to add" in task(2)
    assert sorted(encoded) == whole.names and [path.name for path in tmp_path.iterdir()] == ["out"]
    assert_same_tables(Shards(tmp_path / "out"), whole)
    for wrong in ("3/3", "1", "-1/2"):
        status, _, said = cli("shard", tables, "--out", tmp_path / "other", f"--task={wrong}")
        assert status == 2 and "I/N" in said


def test_tasks_with_overwrite_mend_damaged_shards(tables, whole, tmp_path):
    tar = shard(tables, tmp_path / "out").folder / "train-00000.tar"
    tar.write_bytes(tar.read_bytes()[::-1])
    assert_same_tables(shard(tables, tmp_path / "out", overwrite=True, task=(0, 1)), whole)


@pytest.mark.parametrize(("own", "count", "expected"), [(4, 3, "--task=0/3"), (8, 3, "--task=2/3"), (4, 2, None)])
def test_the_slurm_script_numbers_its_tasks_from_0(own, count, expected):
    array = {"ID": own, "MIN": 4, "MAX": 8, "STEP": 2, "COUNT": count}
    variables = {f"SLURM_ARRAY_TASK_{key}": str(value) for key, value in array.items()} | {"LPRM": "echo"}
    done = subprocess.run(
        ["bash", SCRIPT, "a b", "--out=s"], env=os.environ | variables, capture_output=True, text=True
    )
    assert done.stdout == (f"shard --workers=1 {expected} a b --out=s\n" if expected else "")
    assert done.returncode == (0 if expected else 2)


def test_appending_adds_only_new_tables_and_changes_no_tar(cli, tables, whole, tmp_path, encoded, monkeypatch):
    first = shard(load_corpus(tables)[:3], out := tmp_path / "out", append=True)
    interrupt(monkeypatch, writer.shutil, "move", after=2)
    with pytest.raises(KeyboardInterrupt):
        shard(tables, out, append=True)
    assert Shards(out).fingerprint == first.fingerprint
    assert "150 rows of 3 tables" in cli("shard", tables, "--out", out, "--append", "--workers=1")[2]
    assert "nothing to add" in cli("shard", tables, "--out", out, "--append")[2]
    assert encoded == whole.names
    assert_same_tables(Shards(out), whole)
    first.verify()
    with pytest.raises(LprmError, match="only one"):
        shard(tables, out, append=True, overwrite=True)


def test_appending_another_table_under_a_taken_name(tables, whole, tmp_path):
    out, other = shutil.copytree(whole.folder, tmp_path / "out"), write_corpus(tmp_path / "other", 1, 50, 3, seed=9)
    with pytest.raises(LprmError, match="already have a table of this name"):
        shard(other, out, append=True)
    with pytest.warns(LprmWarning, match='(?s)Set aside 1 table.*"table00000": The shards already have'):
        grown = shard([*load_corpus(other), Source(name="new", file=other / "table00000.parquet")], out, append=True)
    assert grown.names == [*whole.names, "new"] and whole.checksums().items() < grown.checksums().items()


@pytest.mark.parametrize("folder", [V1, V2], ids=["1", "2"])
def test_appending_to_shards_of_an_earlier_format(folder, tables, tmp_path):
    old, out = Shards(folder / "shards"), shutil.copytree(folder / "shards", tmp_path / "out")
    grown = shard(load_corpus(tables)[-1:], out, append=True)
    assert grown.names == [*old.names, "table00005"]
    assert_same_tables(grown.without([len(old.names)]), old)
    assert [copy.name for copy in find_copies(grown, old)] == old.names


def test_a_family_has_one_set_of_statistics_without_its_held_out_tables(tables, tmp_path, monkeypatch):
    sources = [source.model_copy(update={"family": "one"}) for source in load_corpus(tables)]
    sources[0].role = "held_out"
    monkeypatch.setattr(batches, "MOST_TABLES", 2)
    shard(sources[:5], tmp_path / "out")
    held_out, *others = (own.columns[1].quantiles for own in shard(sources, tmp_path / "out", append=True).tables)
    assert others == [shard(sources[1:5], tmp_path / "without").tables[0].columns[1].quantiles] * 5
    assert held_out != others[0]


def test_bad_tables_are_set_aside_until_they_are_mended(tables, whole, tmp_path):
    (tmp_path / "words.csv").write_text("x,target\n1,cat\n2,dog\n")
    (tmp_path / "cut.parquet").write_bytes((tables / "table00000.parquet").read_bytes()[:200])
    late = table(50, 3, np.random.default_rng(0)).assign(time=[1] * 49 + [0], split=["train"] * 49 + ["test"])
    late.assign(target=late.target.abs()).to_parquet(tmp_path / "late.parquet")
    bad = [Source(file=tmp_path / name, family="table00001") for name in ("words.csv", "cut.parquet", "gone.csv")]
    bad += [Source(file=tmp_path / "late.parquet", exposure_column="time")]
    good, out = load_corpus(tables), tmp_path / "out"
    with pytest.warns(LprmWarning, match="Set aside 4 tables"):
        assert_same_tables(shard([good[0], *bad, *good[1:]], out), whole)
    causes = json.loads((out / "report.json").read_text())["set_aside"]
    expected = {"words": "not numeric", "cut": "Cannot read", "gone": "No such file", "late": "positive number"}
    assert causes.keys() == expected.keys()
    assert [cause for name, cause in causes.items() if expected[name] not in cause] == []

    table(50, 3, np.random.default_rng(1)).to_csv(tmp_path / "words.csv", index=False)
    assert shard(bad[:1], out, append=True).names[-1] == "words"
    assert json.loads((out / "report.json").read_text())["set_aside"].keys() == {"cut", "gone", "late"}


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_file_names_that_are_not_utf8(tables, tmp_path):
    shutil.copy(tables / "table00000.parquet", tmp_path / os.fsdecode(b"caf\xe9.parquet"))
    (tmp_path / os.fsdecode(b"th\xe9.csv")).touch()
    with pytest.warns(LprmWarning, match="Set aside 1 table"):
        assert shard(tmp_path, tmp_path / "out").names == [r"caf\udce9"]


@pytest.mark.parametrize("name", ["index-00000.parquet", "entries-00000.jsonl"])
def test_a_damaged_index_or_entry_is_named(name, whole, tmp_path):
    file = shutil.copytree(whole.folder, tmp_path / "out") / name
    content = bytearray(file.read_bytes())
    content[50] ^= 1
    file.write_bytes(content)
    with pytest.raises(LprmError, match=f"{name} does not match the manifest"):
        Shards(tmp_path / "out").entry("table00000")
