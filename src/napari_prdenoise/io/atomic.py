"""Writes that appear whole under their final name, or not at all."""

import hashlib
import os
import platform
import shutil
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import psutil

T = TypeVar("T")
OLD, MARKER = ".replaced", ".begun"


def refuse_existing(path: Path, overwrite: bool) -> None:
    """Raise ValueError if writing to `path` would replace something unasked."""
    if path.exists() and not overwrite:
        raise ValueError(
            f"{path} already exists. Choose another name, "
            "or pass --overwrite (in Python, overwrite=True)."
        )


def retried(action: Callable[..., T], *arguments: Any) -> T:
    """Windows refuses to replace a file for as long as a virus scanner or an indexer reads it."""
    for delay in (0.01, 0.05, 0.25, 1) if sys.platform == "win32" else ():
        with suppress(PermissionError):
            return action(*arguments)
        time.sleep(delay)
    return action(*arguments)


def _discard(folder: Path, path: Path) -> None:
    """Remove a draft's folder. What was moved aside for the draft and not replaced goes back."""
    if (folder / OLD).exists() and not path.exists():
        retried((folder / OLD).rename, path)
    shutil.rmtree(folder, ignore_errors=True)


def _drafts_folder(path: Path) -> Path:
    """The hidden folder beside `path`, in which each process that writes to it has its own."""
    mark = hashlib.sha256(os.fsencode(f"{platform.node()} {path.name}")).hexdigest()[:12]
    return path.parent / f".prdenoise-{mark}.partial"


def clear_drafts(path: Path) -> None:
    """Remove what killed processes left of their writes to `path`."""
    drafts = _drafts_folder(path)
    for folder in drafts.glob("*-*"):
        if not psutil.pid_exists(int(folder.name.split("-")[0])):
            _discard(folder, path)
    with suppress(OSError):  # It is missing, or in use.
        drafts.rmdir()


def refuse_moved(draft: Path) -> None:
    """Raise OSError if a draft's folder has gone. A library may have made a new one since."""
    if not (draft.parent / MARKER).exists():
        raise OSError(f"The folder for {draft.name} was moved or deleted during the run.")


@contextmanager
def _draft_folder(path: Path) -> Iterator[Path]:
    folder = _drafts_folder(path) / f"{os.getpid()}-{uuid.uuid4().hex[:6]}"
    try:
        folder.mkdir(parents=True)
        (folder / MARKER).write_text(path.name, "utf-8", "replace")
        yield folder
    finally:
        _discard(folder, path)
        clear_drafts(path)


def refuse_unwritable(path: Path) -> None:
    """Raise ValueError if no file can be written as `path`, before time is spent on making it."""
    try:
        if path.is_dir():
            raise IsADirectoryError(0, "It is a folder")
        with _draft_folder(path) as folder:
            (folder / path.name).touch()
    except OSError as error:
        raise ValueError(
            f"{path} cannot be written: {error.strerror}. Choose another place."
        ) from error


@contextmanager
def atomic_path(path: Path, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a path for a file or folder, which is renamed to `path` if the block succeeds."""
    clear_drafts(path)
    refuse_existing(path, overwrite)
    with _draft_folder(path) as folder:
        draft = folder / path.name
        yield draft
        refuse_moved(draft)
        refuse_existing(path, overwrite)
        if draft.is_file():
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
        elif path.exists():
            retried(path.rename, folder / OLD)  # A folder cannot be renamed over another.
        retried(draft.replace, path)
