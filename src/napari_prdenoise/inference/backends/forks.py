"""A forked process has none of its parent's threads, and must never wait for one."""

import os
import sys
from threading import RLock

import torch


def _work_alone() -> None:
    torch.set_num_threads(1)  # OpenMP would wait for ever for the parent's pool.
    if dask := sys.modules.get("dask"):
        dask.config.set(scheduler="synchronous")


def prepare_for_forks(lock: RLock) -> None:
    """Let children compute on their one thread, and never inherit `lock` from another thread."""
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=_work_alone)
        os.register_at_fork(
            before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
        )
