"""Writes that leave either the old file or the whole new one."""

import ctypes
import glob
import hashlib
import json
import os
import secrets
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lprm.errors import LprmError, listing

PARTIAL = ".partial-"  # in the name of everything that is still being written
REPLACED = ".replaced-"  # in the name of an old folder, between the two renames that replace it
_KEPT_LETTERS = 50  # of a name, in its temporary one, which must stay under the usual limit of 255 bytes
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2  # from Linux's fcntl.h and fs.h


def check_file(path: Path, overwrite: bool) -> None:
    """Refuse, before any work is done, a file that could not be written."""
    if path.is_dir():
        raise LprmError(f"{path} is a folder. Give the name of a file.")
    if path.exists() and not overwrite:
        raise LprmError(f"{path} already exists. Choose another name, or pass --overwrite (overwrite=True in Python).")
    check_writable(path, path.absolute().parent)


def check_folder(path: Path, overwrite: bool, is_ours: Callable[[str], object]) -> None:
    """Refuse, before any work is done, a folder that could not be written.

    Even with `overwrite`, a folder is replaced only if everything in it has a name that lprm writes.
    """
    if path.is_file():
        raise LprmError(f"{path} is a file. Give the name of a folder.")
    if path.resolve() == Path.cwd():
        raise LprmError(f'"{path}" is the current folder, which cannot be replaced. Name a folder inside it.')
    if os.path.ismount(path.resolve()):
        raise LprmError(f"{path} is a mount point, which cannot be replaced. Name a folder inside it.")
    names = sorted(child.name for child in path.iterdir()) if path.exists() else []
    if others := [name for name in names if not is_ours(name) and name != ".DS_Store"]:
        raise LprmError(
            f"{path} holds other files ({listing(others, 3)}), so it is never replaced. Choose a new folder."
        )
    if names and not overwrite:
        raise LprmError(f"{path} already exists. Choose another name, or pass --overwrite (overwrite=True in Python).")
    check_writable(path, path.resolve().parent)
    if names:  # they will have to be deleted
        check_writable(path, path)


def check_writable(path: Path, folder: Path) -> None:
    """Refuse `path` unless a file can be made in `folder` or, if that is yet to be made, in its nearest ancestor."""
    existing = next(place for place in (folder, *folder.parents) if os.path.lexists(place))
    probe = _beside(existing / "probe")
    try:  # not with `tempfile`: on Windows, it takes a refusal for a name in use, and tries two billion others
        probe.touch(exist_ok=False)
    except OSError as error:
        raise LprmError(
            f"Cannot write {path}: no file can be made in {existing} ({error.strerror}). Choose another place."
        ) from error
    probe.unlink(missing_ok=True)


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """A temporary name, which becomes `path` when the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = _beside(path)
    try:
        yield temporary
        sync(temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A temporary folder, which becomes `path` when the block ends well."""
    path = path.resolve()
    temporary = _beside(path)
    temporary.mkdir(parents=True)
    try:
        yield temporary
        for file in temporary.rglob("*"):
            if file.is_file():
                sync(file)
        if not path.exists():
            temporary.rename(path)
        elif not _exchange(temporary, path):
            _replace_in_two_steps(temporary, path)
    finally:
        shutil.rmtree(temporary, ignore_errors=True)  # after an exchange, this is the old folder


def set_aside(path: Path) -> Path | None:
    """The old folder, if the process that was replacing `path` was killed between its two renames."""
    if path.exists() or not (path := path.resolve()).parent.is_dir():
        return None
    pattern = f"{REPLACED}{'?' * 8}-{glob.escape(path.name[-_KEPT_LETTERS:])}"
    return max(path.parent.glob(pattern), key=lambda folder: folder.stat().st_mtime, default=None)


def write_text(path: Path, text: str) -> None:
    with new_file(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, indent=2) + "\n")


def remove_folder(path: Path) -> None:
    """Rename the folder before deleting it, so that a kill never leaves half of it under its own name."""
    shutil.rmtree(path.rename(_beside(path)))


def digest(file: Path) -> str:
    with file.open("rb") as handle:
        return hashlib.file_digest(handle, "sha256").hexdigest()


def sync(file: Path) -> None:
    with file.open("rb+") as handle:
        os.fsync(handle.fileno())


def _exchange(one: Path, other: Path) -> bool:
    """Swap two folders in one atomic step, and tell whether that worked. Linux can do it on local file systems."""
    renameat2 = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    return renameat2 is not None and renameat2(_AT_FDCWD, bytes(one), _AT_FDCWD, bytes(other), _RENAME_EXCHANGE) == 0


def _replace_in_two_steps(new: Path, path: Path) -> None:
    """An error or an interrupt between the steps puts the old folder back. After a kill, `set_aside` finds it."""
    old = _beside(path, REPLACED)
    try:
        path.rename(old)
        new.rename(path)
    finally:
        if not path.exists():
            old.rename(path)
        elif old.exists():
            remove_folder(old)


def _beside(path: Path, prefix: str = PARTIAL) -> Path:
    return path.with_name(f"{prefix}{secrets.token_hex(4)}-{path.name[-_KEPT_LETTERS:]}")
