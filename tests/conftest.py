"""Shared fixtures. The environment is set first, because the libraries read it when they are imported."""

import atexit
import gc
import os
import shutil
import sys
import tempfile
import warnings
from unittest import mock

import hypothesis
import pytest

from tests.hub_server import Hub

if "huggingface_hub.constants" in sys.modules:
    raise pytest.UsageError("huggingface_hub was imported before tests/conftest.py, so tests would reach the real Hub.")
HUB = Hub()  # every test and every process that a test starts sees this as the Hub
HF_HOME = tempfile.mkdtemp(prefix="lprm-test-hub-")
atexit.register(shutil.rmtree, HF_HOME, ignore_errors=True)
for name in ("HF_TOKEN", "HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN_PATH"):
    os.environ.pop(name, None)
os.environ.update(HF_ENDPOINT=HUB.url, HF_HOME=HF_HOME, OMP_NUM_THREADS="1", NO_PROXY="127.0.0.1")
os.environ.update(HF_HUB_DISABLE_XET="1", HF_HUB_DISABLE_TELEMETRY="1", HF_UPDATE_DOWNLOAD_COUNTS="0")
hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None, phases=["explicit", "generate"]
)
hypothesis.settings.load_profile("seeded")
pytest.register_assert_rewrite("tests.helpers", "tests.ranks")


gc.set_threshold(100_000)  # as the `lprm` command does: collecting among torch's objects is slow, and frees little
LONGEST_FILES = ("test_install.py", "test_slurm.py")


def pytest_collection():
    """Import scoringrules with its NumPy back end. If it finds numba, it compiles for seconds on import."""
    if "numba" not in sys.modules:
        sys.modules["numba"] = None  # so importing it fails
        try:
            import scoringrules  # noqa: F401
        finally:
            del sys.modules["numba"]


def pytest_collection_modifyitems(items):
    """Start the longest tests first, so that no worker is left running one alone at the end."""
    items.sort(key=lambda item: item.path.name not in LONGEST_FILES)


def pytest_collection_finish():
    from lprm.devices import keep_freed_memory

    gc.freeze()
    keep_freed_memory()


def pytest_runtest_setup(item):
    import torch

    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture
def hub():
    yield HUB
    HUB.refuse_uploads = False


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    from tests.helpers import houses
    from tools.synthetic import write_corpus

    folder = write_corpus(tmp_path_factory.mktemp("corpus") / "tables", 2, 1000, 4)
    houses(300).rename(columns={"price": "target"}).to_csv(folder / "houses.csv", index=False)
    (folder / "catalog.json").write_text('[{"name": "houses", "role": "held_out", "license": "CC0"}]')
    return folder


@pytest.fixture(scope="session")
def shards(corpus):
    from lprm.corpus.shards.writer import write_shards
    from lprm.corpus.sources.config import load_corpus

    write_shards(load_corpus(corpus), corpus.parent / "shards", workers=1)
    return corpus.parent / "shards"


@pytest.fixture(scope="session")
def run(shards):
    """A finished one-process run of `helpers.SHORT`."""
    from tests.helpers import pretrain

    return pretrain(shards, shards.parent / "run")


@pytest.fixture(scope="session")
def fitted():
    from lprm import NiaqueRegressor
    from tests.helpers import houses

    frame = houses(600)
    regressor = NiaqueRegressor(None, n_members=2, max_steps=150, table_name="houses")
    return regressor.fit(frame.drop(columns="price"), frame.price)


@pytest.fixture(scope="session")
def saved(fitted, tmp_path_factory):
    fitted.save_pretrained(folder := tmp_path_factory.mktemp("saved") / "houses")
    return folder


@pytest.fixture(scope="session", autouse=True)
def quick_student_steps():
    """A student obeys a small `max_steps` too. Such a fit takes the default's route, in a fraction of its time."""
    from lprm.fitting import hyperparameters

    real = hyperparameters.QUICK_STUDENT_STEPS
    with mock.patch.object(hyperparameters, "QUICK_STUDENT_STEPS", 2):
        yield real


@pytest.fixture
def real_quick_student(quick_student_steps, monkeypatch):
    monkeypatch.setattr("lprm.fitting.hyperparameters.QUICK_STUDENT_STEPS", quick_student_steps)


@pytest.fixture
def small_learners(monkeypatch):
    """Narrow members and a short tuning, for tests that do not measure the learners. No fit changes its route."""
    from lprm.fitting import hyperparameters
    from lprm.fitting.effort import EFFORTS
    from lprm.fitting.learners import members

    shape = members.default_shape().model_copy(update={"width": hyperparameters.TAUGHT_WIDTH})
    monkeypatch.setattr(members, "default_shape", lambda: shape)
    monkeypatch.setitem(EFFORTS, "normal", EFFORTS["normal"]._replace(tuning_steps=8, n_processes=2))


@pytest.fixture(scope="session")
def distilled():
    """A default fit."""
    from lprm import NiaqueRegressor
    from tests.helpers import houses

    frame = houses(90)
    return NiaqueRegressor().fit(frame.drop(columns="price"), frame.price)


@pytest.fixture
def cli(capsys):
    """Run the command in this process. Returns its exit status, standard output and standard error.

    The command prints its warnings and goes on. They are issued again here, so that a test has to expect them.
    """
    from lprm.cli import console, main

    def call(*arguments):
        capsys.readouterr()
        with (
            mock.patch.object(console, "show_warning", wraps=console.show_warning) as shown,
            pytest.raises(SystemExit) as ended,
        ):
            main([str(argument) for argument in arguments])
        for warning in shown.call_args_list:
            warnings.warn_explicit(*warning.args[:4])
        return ended.value.code or 0, *capsys.readouterr()

    return call
