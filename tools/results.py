"""Stored benchmark results: one file for each experiment, and one line in it for each result.

    python -m tools.results pin few-rows 0.3.0 [--only REGEX]

`pin` keeps the results that a release made as a baseline, so that measuring a later version does not replace them.
"""

import argparse
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from importlib import import_module
from pathlib import Path

from filelock import FileLock

import lprm
from lprm import locate, storage

ROOT = Path(__file__).parents[1]
FOLDER = ROOT / "tools" / "results"

Figures = dict[str, float]  # by name, such as "crps" or "seconds"


@dataclass(frozen=True)
class Origin:
    """The software that made a result."""

    library: str
    version: str | None  # None if it was not recorded
    model: str | None = None  # the hash of the shipped model's weights, if the method uses that model

    @classmethod
    def of_lprm(cls, shipped_model: Path | None = None) -> "Origin":
        """This version of lprm. A method that uses a model in the package gives that model's folder."""
        return cls("lprm", lprm.__version__, _weights_hash(shipped_model) if shipped_model else None)

    @classmethod
    def of_library(cls, module: str) -> "Origin":
        """The installed version of another library, by the name that imports it."""
        return cls(module, import_module(module).__version__)

    def counts_as(self, other: "Origin") -> bool:
        """Whether a result of this origin can stand for one of `other`. Only lprm's own results go stale."""
        return self == other if self.library == "lprm" else self.library == other.library


@dataclass(frozen=True)
class Result:
    """What one method scored with one seed on one table."""

    method: str
    seed: int
    table: str
    origin: Origin
    figures: Figures
    pinned: bool = False


class Results:
    """The results of one experiment, in `folder/EXPERIMENT.jsonl`. Several processes may add to them at once."""

    def __init__(self, folder: Path, experiment: str) -> None:
        self.path = folder / f"{experiment}.jsonl"

    def latest(self, method: str) -> list[Result]:
        """The method's most recent results, which may be stale. A table that shows them must state their version."""
        own = [result for result in self._load() if result.method == method]
        recent = [result for result in own if not result.pinned or result.origin == own[-1].origin]
        return list({(result.seed, result.table): result for result in recent}.values())

    def baseline(self, method: str, version: str) -> list[Result]:
        """The method's results that are pinned for this release."""
        pinned = [result for result in self._load() if result.pinned]
        return [result for result in pinned if (result.method, result.origin.version) == (method, version)]

    def up_to_date(self, method: str, seed: int, origin: Origin) -> dict[str, Figures]:
        """By table, the results that need not be measured again with this software."""
        own = [result for result in self._load() if (result.method, result.seed) == (method, seed)]
        return {result.table: result.figures for result in own if result.origin.counts_as(origin)}

    def add(self, method: str, seed: int, origin: Origin, by_table: Mapping[str, Figures]) -> None:
        """Store new results. The method's stale ones go, unless pinned, so that no mean mixes old with new."""

        def is_replaced(old: Result) -> bool:
            measured_again = old.seed == seed and old.table in by_table
            return old.method == method and not old.pinned and (measured_again or not old.origin.counts_as(origin))

        with self._editing() as results:
            results[:] = [result for result in results if not is_replaced(result)]
            results += [Result(method, seed, table, origin, _rounded(figures)) for table, figures in by_table.items()]

    def pin(self, version: str, methods: str = "") -> int:
        """Pin what this version of lprm made, for the methods that match the regex. Returns how many it pinned.

        A method has one baseline for each release, so one that is pinned already is left as it is.
        """
        with self._editing() as results:
            of_release = [r for r in results if (r.origin.library, r.origin.version) == ("lprm", version)]
            done = {result.method for result in of_release if result.pinned}
            chosen = {id(r) for r in of_release if re.search(methods, r.method) and r.method not in done}
            results[:] = [replace(result, pinned=True) if id(result) in chosen else result for result in results]
        return len(chosen)

    def _load(self) -> list[Result]:
        lines = self.path.read_text("utf-8").splitlines() if self.path.exists() else []
        return [Result(**fields | {"origin": Origin(**fields["origin"])}) for fields in map(json.loads, lines)]

    @contextmanager
    def _editing(self) -> Iterator[list[Result]]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path.with_name(".lock")):
            results = self._load()
            yield results
            results.sort(key=lambda result: result.method)  # stable, so a method's latest result stays its last
            storage.write_text(self.path, "".join(_line(result) for result in results))


def versions_of(results: Iterable[Result]) -> str:
    """The versions of lprm that made these results, in words for a table. Empty if other libraries made them all."""
    origins = {result.origin for result in results if result.origin.library == "lprm"}
    shipped = {_weights_hash(weights.parent) for weights in locate.DEFAULT_MODEL.parent.glob(f"*/{locate.WEIGHTS}")}
    labels = {
        f"{origin.version} with a former model" if origin.model and origin.model not in shipped else str(origin.version)
        for origin in origins
    }
    return " and ".join(sorted(labels))


def _weights_hash(model: Path) -> str:
    return storage.digest(model / locate.WEIGHTS)[:12]


def _rounded(figures: Figures) -> Figures:
    return {name: float(f"{value:.5g}") if isinstance(value, float) else value for name, value in figures.items()}


def _line(result: Result) -> str:
    """As JSON, without the fields that have their defaults."""
    fields = asdict(result)
    if not result.pinned:
        del fields["pinned"]
    if not result.origin.model:
        del fields["origin"]["model"]
    return json.dumps(fields) + "\n"


def main(words: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m tools.results", None, __doc__, None, [], argparse.RawTextHelpFormatter)
    parser.add_argument("action", choices=["pin"])
    parser.add_argument("experiment")
    parser.add_argument("version")
    parser.add_argument("--only", default="", metavar="REGEX", help="the methods to pin")
    parser.add_argument("--results", type=Path, default=FOLDER, help="the folder of the results")
    arguments = parser.parse_args(words)
    results = Results(arguments.results, arguments.experiment)
    if not results.path.exists():
        parser.error(f"there is no {results.path}")
    if not (count := results.pin(arguments.version, arguments.only)):
        parser.error(f"{results.path} has no such result of lprm {arguments.version} that is not pinned already")
    print(f"pinned {count} results")


if __name__ == "__main__":
    main()
