import errno
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from lprm import LprmError, locate, storage
from lprm.fitting import fit
from tests.helpers import assert_one_message, houses


def write(path, text):
    with storage.new_folder(path) as folder:
        (folder / "file").write_text(text)


@pytest.fixture
def without_exchange(monkeypatch):
    """As on a network file system, or on another operating system than Linux."""
    monkeypatch.setattr(storage, "_exchange", lambda one, other: False)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux exchanges folders")
def test_a_folder_is_replaced_in_one_step(tmp_path, monkeypatch):
    for name in "ab":
        (tmp_path / name).mkdir()
    if not storage._exchange(tmp_path / "a", tmp_path / "b"):
        pytest.skip("this file system cannot exchange folders")
    write(path := tmp_path / "models" / "model", "old")
    monkeypatch.setattr(Path, "rename", None)
    write(path, "new")
    assert (path / "file").read_text() == "new" and list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("nth", "when", "left"), [(1, "before", "old"), (1, "after", "old"), (2, "before", "old"), (2, "after", "new")]
)
def test_an_interrupt_at_any_rename_leaves_a_whole_folder(nth, when, left, tmp_path, monkeypatch, without_exchange):
    write(path := tmp_path / "model", "old")
    rename, calls = Path.rename, []

    def interrupted(self, target):
        calls.append(self)
        if (len(calls), "before") == (nth, when):
            raise KeyboardInterrupt
        renamed = rename(self, target)
        if (len(calls), "after") == (nth, when):
            raise KeyboardInterrupt
        return renamed

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write(path, "new")
    assert (path / "file").read_text() == left and list(tmp_path.iterdir()) == [path]


def test_after_a_kill_between_the_renames_loading_names_the_old_folder(tmp_path, monkeypatch, without_exchange):
    write(path := tmp_path / "model[1]", "old")
    rename, messages = Path.rename, []

    def look_before(self, target):
        if not path.exists():  # what a kill would leave
            with pytest.raises(LprmError, match="interrupted") as caught:
                locate.locate(path)
            messages.append(str(caught.value))
            assert (storage.set_aside(path) / "file").read_text() == "old"
        return rename(self, target)

    monkeypatch.setattr(Path, "rename", look_before)
    write(path, "new")
    assert len(messages) == 1 and storage.REPLACED in messages[0] and storage.set_aside(path) is None


def test_the_longest_name_can_be_written(tmp_path):
    path = tmp_path / ("m" * 255)
    for text in ("old", "new"):
        write(path, text)
    assert (path / "file").read_text() == "new"


def test_a_folder_that_windows_refuses_is_tried_once(tmp_path, monkeypatch):
    """There `os.access` calls every folder writable, so `tempfile` takes each refusal for a name that is in use."""
    attempts = []

    def refuse(path, *arguments, **options):
        attempts.append(path)
        assert len(attempts) == 1
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))

    monkeypatch.setattr(os, "open", refuse)
    monkeypatch.setattr("tempfile._os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    with pytest.raises(LprmError, match=r"Cannot write.*Permission denied"):
        storage.check_file(tmp_path / "answers.csv", overwrite=False)


def test_checking_a_place_leaves_nothing_there(tmp_path):
    storage.check_file(tmp_path / "new" / "answers.csv", overwrite=False)
    assert not list(tmp_path.iterdir())


def test_an_unwritable_output_is_refused_before_training(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(fit, "fit_table", None)
    houses(30).to_csv(file := tmp_path / "houses.csv", index=False)
    command = ["finetune", file, "--target", "price", "--out"]
    assert_one_message(cli(*command, file / "models" / "model"), "Cannot write", file)

    def read_only(path, **options):  # permissions cannot show this to root
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    monkeypatch.setattr(Path, "touch", read_only)
    assert_one_message(cli(*command, tmp_path / "new" / "model"), "Cannot write", "Read-only")
    assert_one_message(cli("predict", "default", file, "--out", tmp_path / "answers.csv"), "Cannot write")
    assert list(tmp_path.iterdir()) == [file]
