"""Shows a background job."""

from collections.abc import Callable
from pathlib import Path

from magicgui.widgets import ProgressBar, PushButton
from napari.utils.notifications import show_error

from napari_prdenoise.jobs import Progress
from napari_prdenoise.widgets.common.background import Background
from napari_prdenoise.widgets.common.controls import Panel, row, text_label, without_markup


class JobBar(Panel):
    """A job's progress and its Cancel button while it runs, and one line on how it ended.

    With `stop`, the button is Stop and calls that. A `quiet` bar is for work that the user did
    not start, so a refusal is said here and raises no notification.
    """

    def __init__(self, stop: Callable[[], None] | None = None, quiet: bool = False) -> None:
        super().__init__()
        self._quiet = quiet
        self.job = Background(self.native)
        self.bar = ProgressBar(max=1000)
        self.cancel_button = PushButton(text="Stop" if stop else "Cancel")
        self.status = text_label()
        self._running = row(self.bar, self.cancel_button)
        self.extend([self._running, self.status])
        self._running.hide()
        self.cancel_button.clicked.connect(stop or self.cancel)
        self.job.busy_changed.connect(self._show_busy)
        self.job.progressed.connect(self._show_progress)
        self.job.failed.connect(self._job_failed)

    def cancel(self) -> None:
        """Cancel the job, if there is one, and say so."""
        if self.job.busy:
            self.job.cancel()
            self.status.value = "Cancelled."

    def show_saved(self, path: Path) -> None:
        """Say that a file was written."""
        self.status.value = f"Saved {path}"

    def show_failure(self, error: Exception) -> None:
        """Show an error here and as a notification. An unexpected one also gives its type."""
        expected = isinstance(error, ValueError | OSError)
        self.status.value = str(error) if expected else f"{type(error).__name__}: {error}"
        show_error(without_markup(self.status.value))

    def _job_failed(self, error: Exception) -> None:
        if self._quiet and isinstance(error, ValueError):
            self.status.value = str(error)
        else:
            self.show_failure(error)

    def _show_busy(self, busy: bool) -> None:
        self.bar.value = 0
        self._running.visible = busy
        if busy:
            self.status.value = "Starting…"

    def _show_progress(self, step: Progress) -> None:
        self.bar.value = int(1000 * step.done / step.total)
        self.status.value = step.message
