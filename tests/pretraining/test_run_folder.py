"""A run folder on a file system that has no `flock`, or cannot be written."""

import errno
import os
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from lprm import LprmError
from lprm.corpus.shards.folder import Shards
from lprm.pretraining import run_folder
from lprm.pretraining.recipe import load_recipe
from tests.helpers import about, pretrain, stop_after


@pytest.fixture(params=[errno.ENOSYS, errno.ENOLCK], ids=errno.errorcode.get)
def without_flock(request, monkeypatch):
    def flock(*arguments):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", flock)
    monkeypatch.setattr(run_folder, "LEASE_SECONDS", 1.0)
    monkeypatch.setattr(run_folder, "LOCK_SECONDS", 0.5)


def locked(path):
    return run_folder.RunFolder(path, load_recipe("tiny"), None, None).locked()


@pytest.mark.slow
def test_without_flock_a_job_resumes_after_one_that_was_killed_on_another_node(without_flock, shards, tmp_path):
    pretrain(shards, tmp_path, "train.steps=3", asked_to_stop=stop_after(1))
    with locked(tmp_path):
        lease = (tmp_path / ".lease").read_text()
    assert socket.gethostname() in lease
    (tmp_path / ".lease").write_text(lease.replace(socket.gethostname(), "another-node"))
    (tmp_path / ".lock").write_text("12345\nanother-node\n")  # the marker that a killed job of lprm 0.3.0 left
    pretrain(shards, tmp_path, "train.steps=3", asked_to_stop=stop_after(1))
    assert about(tmp_path)["resumed_from"] == 1 and not (tmp_path / ".lease").exists()


@pytest.mark.slow
def test_without_flock_a_second_job_is_refused_while_the_first_lives(without_flock, shards, tmp_path):
    with locked(tmp_path), ThreadPoolExecutor(1) as other, pytest.raises(LprmError, match="Another job"):
        other.submit(pretrain, shards, tmp_path).result()


@pytest.mark.parametrize(("blocked", "out"), [("file", "file/run"), ("checkpoints", ".")])
def test_an_unwritable_folder_is_refused_before_the_shards_are_verified(blocked, out, shards, tmp_path, monkeypatch):
    """A file is in the way, because permissions would not stop root."""
    (tmp_path / blocked).write_text("mine")
    monkeypatch.setattr(Shards, "verify", lambda *arguments: pytest.fail("the shards were verified first"))
    with pytest.raises(LprmError, match=f"Cannot write .*{blocked}"):
        pretrain(shards, tmp_path / out)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(blocked, "mine")]
