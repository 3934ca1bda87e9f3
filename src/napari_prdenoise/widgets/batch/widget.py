"""The Batch widget."""

import os
from functools import partial
from typing import Any

from magicgui.widgets import CheckBox, ComboBox, PushButton
from napari.layers import Image

from napari_prdenoise.jobs import Progress
from napari_prdenoise.widgets.batch import jobs
from napari_prdenoise.widgets.batch.file_list import FileList
from napari_prdenoise.widgets.batch.jobs import Listing, Request, Row, State
from napari_prdenoise.widgets.batch.pairs import Pair, add_pair, read_pair
from napari_prdenoise.widgets.batch.path_box import PathBox
from napari_prdenoise.widgets.common import Background, controls
from napari_prdenoise.widgets.common.dock import SettingsDock, show_comparison
from napari_prdenoise.widgets.common.helper_layers import discard
from napari_prdenoise.widgets.common.settings_form import AUTO, FORMAT_NAMES

START, RESUME = "Denoise files", "Resume"
HINT = "Double-click a finished file to compare it with its source."


class BatchWidget(SettingsDock):
    """Denoises a folder as `prdenoise denoise` does, and lists what became of each file."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self._axes: str | None = None  # Those that the listed results were made with.
        self._compared: list[Image] = []

        self.source = PathBox("Input", "The folder of images to denoise")
        self.output = PathBox("Output", "The folder for the results")
        self.movie = CheckBox(text="Numbered files are one movie")
        self.movie.tooltip = "Join files such as cell_001.tif, cell_002.tif… into one stack."
        self.hint = controls.text_label()
        self.kind = ComboBox(label="Format", choices=[(AUTO, ""), *FORMAT_NAMES.items()])
        self.kind.tooltip = "auto keeps a file's own format wherever that can hold the result."
        self.neighbours = ComboBox(label="Neighbours", choices=[AUTO, "Z", "T", "none"])
        self.neighbours.tooltip = "The axis of a stack whose planes help each other."
        self.overwrite = CheckBox(text="Overwrite")
        self.overwrite.tooltip = "Denoise every file again, and replace its result. Never an input."
        self.button = PushButton(text=START)
        self.files = FileList()
        self.details = controls.text_label()

        self._main = controls.form(self.source, self.output, *self.settings.main)
        self._advanced_form = controls.form(
            self.kind, self.neighbours, *self.settings.advanced, self.overwrite
        )
        self.advanced = controls.folded("Advanced", self._advanced_form)
        self.extend([self._main, self.movie, self.hint, self.button, self.progress, self.details])
        self.native.layout().insertWidget(3, self.advanced)
        self.native.layout().insertWidget(6, self.files, 1)
        self.hint.hide()
        controls.take_spare_height(self)

        self.listing, self.opening = Background(self.native), Background(self.native)
        self.listing.failed.connect(self._note)
        self.opening.progressed.connect(lambda step: self._show_details(step.message))
        self.opening.failed.connect(self._show_details)
        self.source.chosen.connect(self._suggest_output)
        for changed in (
            self.source.chosen,
            self.output.chosen,
            self.kind.changed,
            self.movie.changed,
        ):
            changed.connect(self._list_files)
        self.button.clicked.connect(self.run)
        self.progress.job.progressed.connect(self._follow)
        self.progress.job.busy_changed.connect(self._show_busy)
        self.files.selected.connect(self._describe)
        self.files.opened.connect(self.compare)

    def run(self) -> None:
        """Denoise the files in the background. Those that are already done are kept."""
        if (request := self._request()) is None:
            self._note("Choose a folder of images, and one for the results.")
            return
        context = self.neighbours.value
        if (settings := self._read_settings(None if context == "none" else context)) is None:
            return
        self.listing.cancel()
        self._axes = settings.axes
        job = jobs.denoise_rows(request, settings, self.overwrite.value)
        self.progress.job.start(job, lambda _: self._note(self.files.tally()))

    def compare(self, row: Row) -> None:
        """Open a finished file and its source, in place of the last such pair, in Compare."""
        if row.task and row.state.has_result:
            while self._compared:  # Now, so that Compare has let go of them before others come.
                discard(self._viewer, self._compared.pop())
            self.opening.start(read_pair(row.task, self._axes), partial(self._show_pair, row))

    def _request(self) -> Request | None:
        source, output = self.source.path, self.output.path
        kind = self.kind.value or None
        return Request(source, output, kind, self.movie.value) if source and output else None

    def _suggest_output(self) -> None:
        if source := self.source.path:
            self.output.suggest(source.parent / f"{source.name} denoised")

    def _list_files(self) -> None:
        if self.progress.job.busy:  # A box that is disabled as a run starts reports its text.
            return
        self.listing.cancel()
        self._show_listing(Listing([], ""))
        self.button.text = START
        if request := self._request():
            self._note("Listing the files…")
            self.listing.start(jobs.list_files(request), self._show_listing)

    def _show_listing(self, listing: Listing) -> None:
        self.files.show_rows(listing.rows, self.source.path)
        hint = listing.hint.replace(f"{self.source.path}{os.sep}", "")
        self.hint.value, self.hint.visible = f"{hint} To join them, tick the box.", bool(hint)
        self._note(self.files.tally() if listing.rows else "")
        self._show_details("")

    def _follow(self, step: Progress) -> None:
        if isinstance(step, jobs.Listed):
            self._show_listing(step.listing)
        elif isinstance(step, jobs.Changed):
            self.files.change(step.index, step.row)
            if step.row.state.has_result and not self.details.value:
                self._show_details(HINT)

    def _show_busy(self, busy: bool) -> None:
        for control in (self._main, self.movie, self._advanced_form, self.button):
            control.enabled = not busy
        if not busy:
            states = {row.state for row in self.files.rows}
            self.button.text = RESUME if State.RUNNING in states else START
            self.files.stop()

    def _describe(self, row: Row | None) -> None:
        self._show_details(f"{row.path.name}\n{row.details}".strip() if row else "")

    def _show_pair(self, row: Row, pair: Pair) -> None:
        self._compared = add_pair(self._viewer, pair)
        self._describe(row)
        if pair.series > 1:
            self.details.value += f"\nCompare shows the first of its {pair.series} series."
        show_comparison(self._viewer)

    def _show_details(self, text: object) -> None:
        self.details.value = str(text)

    def _stop(self) -> None:
        self.progress.cancel()
        self.listing.cancel()
        self.opening.cancel()
