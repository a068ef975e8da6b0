"""Writes that leave either the old file or the whole new one."""

import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lprm.errors import LprmError, listing

PARTIAL = ".partial-"  # in the name of everything that is still being written


def check_file(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise LprmError(f"{path} is a folder. Give the name of a file.")
    if path.exists() and not overwrite:
        raise LprmError(f"{path} already exists. Choose another name, or pass --overwrite (overwrite=True in Python).")


def check_folder(path: Path, overwrite: bool, is_ours: Callable[[str], object]) -> None:
    """Even with `overwrite`, a folder is replaced only if everything in it has a name that lprm writes."""
    if path.is_file():
        raise LprmError(f"{path} is a file. Give the name of a folder.")
    if path.resolve() == Path.cwd():
        raise LprmError(f'"{path}" is the current folder, which cannot be replaced. Name a folder inside it.')
    names = sorted(child.name for child in path.iterdir()) if path.exists() else []
    if others := [name for name in names if not is_ours(name) and name != ".DS_Store"]:
        raise LprmError(
            f"{path} holds other files ({listing(others, 3)}), so it is never replaced. Choose a new folder."
        )
    if names and not overwrite:
        raise LprmError(f"{path} already exists. Choose another name, or pass --overwrite (overwrite=True in Python).")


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
        replaced = path.rename(_beside(path)) if path.exists() else None
        temporary.rename(path)
        if replaced:
            shutil.rmtree(replaced)
    finally:
        shutil.rmtree(temporary, ignore_errors=True)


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


def _beside(path: Path) -> Path:
    return path.with_name(f"{PARTIAL}{secrets.token_hex(4)}-{path.name}")
