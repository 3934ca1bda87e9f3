"""Runs jobs off the interface's thread."""

import atexit
import threading
import traceback
import weakref
from collections.abc import Callable
from typing import Any

from napari.qt.threading import FunctionWorker
from qtpy.QtCore import QCoreApplication, QObject, QThreadPool, Signal

from napari_prdenoise.jobs import Job, Progress, T, drain

# On Windows, torch cannot load once Qt has loaded an old C++ runtime: pytorch/pytorch#166628.
DLL_FAILED = 1114
OLD_RUNTIME = (
    "torch needs a newer Visual C++ runtime than this Qt brings. "
    "Run 'pip install -U PyQt6 PyQt6-Qt6', and restart napari."
)

_cancel_flags: weakref.WeakSet[threading.Event] = weakref.WeakSet()


class _Cancelled(Exception):
    pass


@atexit.register
def _stop_all() -> None:
    """A worker that is still running when Python shuts down crashes it."""
    for flag in list(_cancel_flags):
        flag.set()
    if _cancel_flags and (pool := QThreadPool.globalInstance()):
        pool.waitForDone()


def _in_own_thread(work: Callable[[], None]) -> None:
    """Qt's pooled threads get a new Python state for each task, which can crash torch.

    Its bindings remember the state of the thread that imported them, and use it after it is freed.
    """
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    thread.join()


class Background(QObject):
    """Runs one job at a time. Starting another cancels the first, and drops what it reports.

    napari's generator workers swallow the RuntimeErrors that torch raises and skip a cancelled
    job's clean-up, so the job is drained inside a plain function instead.
    """

    progressed = Signal(object)
    succeeded = Signal(object)
    failed = Signal(object)
    busy_changed = Signal(bool)
    _reported = Signal(object, str, object)

    def __init__(self, owner: QObject) -> None:
        """The job is abandoned if `owner` is destroyed, as when its window is closed."""
        super().__init__()
        self._cancel: threading.Event | None = None
        self._then: Callable[[Any], object] | None = None
        self._reported.connect(self._deliver)
        owner.destroyed.connect(self._abandon)
        if app := QCoreApplication.instance():
            app.aboutToQuit.connect(self.cancel)

    @property
    def busy(self) -> bool:
        """Whether a job has been started, and has neither ended nor been cancelled."""
        return self._cancel is not None

    def start(self, job: Job[T], then: Callable[[T], object]) -> None:
        """Run a job, and hand its result to `then` in the interface's thread."""
        self.cancel()
        self._then = then
        self._cancel = cancel = threading.Event()
        _cancel_flags.add(cancel)
        # The worker outlives its job, so it must not be what holds the job's arrays.
        jobs = [job]
        FunctionWorker(lambda: _in_own_thread(lambda: self._run(jobs.pop(), cancel))).start()
        self.busy_changed.emit(True)

    def cancel(self) -> None:
        """Drop the job's reports from now on. Its worker stops at the next step."""
        if self.busy:
            self._abandon()
            self.busy_changed.emit(False)

    def _abandon(self) -> None:
        if self._cancel is not None:
            self._cancel.set()
            self._cancel = self._then = None

    def _run(self, job: Job[Any], cancel: threading.Event) -> None:
        def report(step: Progress) -> None:
            if cancel.is_set():
                raise _Cancelled
            self._reported.emit(cancel, "progressed", step)

        try:
            if not cancel.is_set():
                self._reported.emit(cancel, "succeeded", drain(job, report))
        except _Cancelled:
            pass
        except Exception as error:
            traceback.clear_frames(error.__traceback__)
            stale = getattr(error, "winerror", None) == DLL_FAILED
            self._reported.emit(cancel, "failed", OSError(OLD_RUNTIME) if stale else error)

    def _deliver(self, cancel: threading.Event, signal: str, value: Any) -> None:
        if cancel is not self._cancel:
            return
        then = self._then if signal == "succeeded" else None
        if signal != "progressed":
            self.cancel()
        if then is not None:
            then(value)
        getattr(self, signal).emit(value)
