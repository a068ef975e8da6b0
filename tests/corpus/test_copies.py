import numpy as np
import pandas as pd
import pytest

from lprm.corpus.copies import fingerprints, search
from lprm.corpus.copies.comparison import Coded, shared_rows
from lprm.corpus.copies.search import find_copies
from lprm.corpus.shards.folder import Shards
from lprm.corpus.shards.writer import write_shards
from lprm.corpus.sources.config import load_corpus
from tests.test_formats import V1, V2


def precise(random, n=300):
    frame = pd.DataFrame(random.normal(size=(n, 5)), columns=list("abcde"))
    return frame.assign(colour=random.choice(["red", "green", "blue"], n), target=frame.a + random.normal(size=n))


def claims(random, n=300):
    """Nine targets in ten are 0."""
    return precise(random, n).assign(target=random.exponential(size=n) * (random.random(n) < 0.1))


def survey(random, n=300):
    frame = pd.DataFrame(random.integers(1, 6, (n, 8)), columns=list("abcdefgh"))
    return frame.assign(target=(frame.a + frame.b) // 2 + random.integers(2, size=n))


def switches(random, n=300):
    """Every possible row is there many times."""
    frame = pd.DataFrame(random.integers(2, size=(n, 3)), columns=list("abc"))
    return frame.assign(target=frame.a + frame.b + random.integers(2, size=n))


def lookup(random, n=300):
    """Two such tables share a quarter of their rows by chance."""
    frame = pd.DataFrame(random.integers(10, size=(n, 3)), columns=list("abc"))
    return frame.assign(target=np.sin(frame.a) + np.sqrt(frame.b) + frame.c / 7)


def calendar(random, n=300):
    """All such tables have the same features, and targets that are often equal."""
    days = np.arange(n)
    return pd.DataFrame({"day": days, "weekday": days % 7, "target": np.rint(days % 7 * 3 + random.normal(0, 0.4, n))})


def outages(random, n=300):
    return calendar(random, n).assign(target=random.exponential(size=n) * (random.random(n) < 0.1))


def tiny(random):
    return pd.DataFrame({"a": random.permutation(12), "target": random.permutation(12) % 3})


KINDS = [precise, claims, survey, switches, lookup, calendar, outages, tiny]


def disguised(frame, random):
    """With other names, and the rows and the columns in another order."""
    names = dict(zip(frame.columns.drop("target"), random.permutation(100).astype(str), strict=False))
    return frame.sample(frac=1, random_state=1).sample(frac=1, axis=1, random_state=1).rename(columns=names)


def sharded(folder, frames):
    (folder / "tables").mkdir(parents=True)
    for name, frame in frames.items():
        frame.rename(columns="c{}".format).rename(columns={"ctarget": "target"}).to_parquet(
            folder / "tables" / f"{name}.parquet", index=False
        )
    write_shards(load_corpus(folder / "tables"), folder / "shards", workers=1)
    return Shards(folder / "shards")


@pytest.fixture(scope="module")
def originals():
    return {kind.__name__: kind(np.random.default_rng(seed)) for seed, kind in enumerate(KINDS)}


@pytest.fixture(scope="module")
def held_out(originals, tmp_path_factory):
    return sharded(tmp_path_factory.mktemp("held-out"), originals)


@pytest.mark.slow
def test_copies_are_found_in_any_disguise(originals, held_out, tmp_path, monkeypatch):
    random, one = np.random.default_rng(100), originals["precise"]
    copies = {f"{name}-whole": frame for name, frame in originals.items() if name != "tiny"}
    copies |= {f"{name}-third": originals[name][:100] for name in ("precise", "survey")}
    copies |= {
        "claims-half": originals["claims"][:150],
        "precise-fewer-columns": one.drop(columns=["a", "c"])[:100],
        "precise-more-columns": one.assign(extra=random.normal(size=len(one))),
        "precise-other-target": one.rename(columns={"target": "b", "b": "target"}),
        "precise-mixed": pd.concat([one[:60], precise(random, 240)]),
        "precise-in-a-large-one": pd.concat([one, precise(random, 20_000)]),
        "precise-bootstrap": one.sample(600, replace=True, random_state=0),
        "precise-float32": one.astype(dict.fromkeys([*"abcde", "target"], "float32")),
    }
    frames = {name: disguised(frame, random) for name, frame in copies.items()} | {"honest": precise(random)}
    shards = sharded(tmp_path, frames)
    found = {copy.name: copy for copy in find_copies(shards, held_out)}
    assert {name: copy.held_out for name, copy in found.items()} == {name: name.split("-")[0] for name in copies}
    assert [found[f"precise-{how}"].rows for how in ("whole", "third", "mixed")] == [300, 100, 60]
    monkeypatch.setattr(search, "MOST_READ", 1)
    assert find_copies(shards, held_out) == list(found.values())


@pytest.mark.slow
def test_other_samples_of_the_same_populations_are_no_copies(held_out, tmp_path):
    random = np.random.default_rng(200)
    frames = {f"{kind.__name__}-{index}": kind(random) for kind in KINDS for index in range(4)}
    frames |= {f"{kind.__name__}-large": kind(random, 5_000) for kind in (survey, switches, lookup)}
    assert find_copies(sharded(tmp_path, frames), held_out) == []


@pytest.mark.slow
def test_random_populations_of_coarse_rows_raise_no_alarm():
    for seed in range(120):
        random = np.random.default_rng(seed)
        n_values = random.choice([2, 3, 5, 10, 30], random.integers(1, 6))
        slopes, noise, step = random.normal(size=len(n_values)), random.choice([0, 0, 1]), random.choice([0.01, 1])
        samples = []
        for n_rows in (random.choice([12, 30, 200]), random.choice([30, 400, 3_000])):
            cells = random.integers(n_values, size=(n_rows, len(n_values)))
            targets = np.rint((cells @ slopes + noise * random.normal(size=n_rows)) / step)
            codes = fingerprints._number_codes(np.column_stack([cells, targets]))
            samples.append(Coded(codes, targets, list(map(str, range(codes.shape[1])))))
        assert shared_rows(*samples) == 0, seed


def test_only_suspects_are_read(originals, held_out, tmp_path, monkeypatch):
    random = np.random.default_rng(300)
    shards = sharded(tmp_path, {"a": precise(random), "b": originals["precise"][:50], "c": precise(random)})
    read, coded = set(), search._coded
    monkeypatch.setattr(search, "_coded", lambda *own: read.add(own[:2]) or coded(*own))
    assert [copy[:2] for copy in find_copies(shards.without([0]), held_out)] == [(0, "b")]
    assert {number for own, number in read if own is not held_out} == {0}
    assert find_copies(shards, shards.held_out()) == []


@pytest.mark.parametrize("folder", [V1, V2], ids=["1", "2"])
def test_shards_of_earlier_formats_are_searched_too(folder, held_out, tmp_path):
    old = Shards(folder / "shards")
    name, target = old.names[-1], old.tables[-1].target.name
    frame = old.frame(name, ["train"]).select_dtypes("number").rename(columns={target: "target"})
    new = sharded(tmp_path, {"copy": disguised(frame[:15], np.random.default_rng(0))})
    assert [copy[1:] for copy in find_copies(old, new)] == [(name, "copy", 15)]
    assert [copy[1:] for copy in find_copies(new, old)] == [("copy", name, 15)]
    assert find_copies(old, held_out) == []
