"""The metrics panel of the Compare widget."""

from dataclasses import replace
from typing import Any, NamedTuple

import napari
from magicgui.widgets import ComboBox, PushButton
from napari.layers import Image
from qtpy.QtWidgets import QFrame, QScrollArea

from napari_prdenoise.io.tables import write_csv
from napari_prdenoise.metrics.report import Report
from napari_prdenoise.widgets.common import Background, JobBar, Source, controls, drawings
from napari_prdenoise.widgets.common.view_region import current_plane, shown_axes, visible_region
from napari_prdenoise.widgets.compare import jobs
from napari_prdenoise.widgets.compare.jobs import Request, Scope
from napari_prdenoise.widgets.compare.report_view import ReportView

SETTLE_MS = 120
DRAWN = {Scope.REGION: (drawings.AREAS, "rectangle"), Scope.LINE: (drawings.LINES, "line")}


class Subjects(NamedTuple):
    """The layers to compare. The chosen result is the first of `results`."""

    noisy: Image
    results: list[Image]
    reference: Image | None


class MetricsPanel(controls.Panel):
    """Measures the chosen layers in the background, and again whenever they change."""

    def __init__(self, viewer: napari.Viewer) -> None:
        super().__init__()
        self._viewer = viewer
        self._subjects: Subjects | None = None
        self._place: object = None
        self.report: Report | None = None

        self.scope = ComboBox(label="Measure", choices=[(scope.value, scope) for scope in Scope])
        self.progress = JobBar()
        self.csv_button = PushButton(text="Export CSV…")
        self.png_button = PushButton(text="Before/after PNG…", tooltip="Of what is in view.")
        self.view = ReportView()
        self.extend([controls.row(self.csv_button, self.png_button), self.progress])
        scroll = QScrollArea()
        scroll.setWidget(self.view)
        scroll.setWidgetResizable(True)
        scroll.setFrameShape(QFrame.Shape.NoFrame)
        self.native.layout().insertWidget(0, scroll, 1)

        self._timer = controls.delayed(self.native, SETTLE_MS, self._measure)
        self._export = Background(self.native)
        self._export.failed.connect(self.progress.show_failure)
        self.scope.changed.connect(self._scope_changed)
        self.csv_button.clicked.connect(self._export_csv)
        self.png_button.clicked.connect(self._export_png)
        self._show(None)

    @property
    def busy(self) -> bool:
        """Whether a measurement or an export is waiting or running."""
        return self._timer.isActive() or self.progress.job.busy or self._export.busy

    def set_subjects(self, subjects: Subjects | None) -> None:
        """Measure these layers from now on, or with None, nothing."""
        self._subjects = subjects
        self.refresh()

    def refresh(self, _: Any = None) -> None:
        """Figures that no longer apply are greyed out at once, and cannot be exported."""
        self.progress.job.cancel()
        self.view.setEnabled(False)
        self.csv_button.enabled = False
        self._place = None
        self._timer.start()

    def follow_sliders(self, _: Any = None) -> None:
        """Measure again if the figures are for a plane that is no longer shown."""
        if self._subjects and self.scope.value != Scope.STACK:
            noisy = self._subjects.noisy
            place = current_plane(self._viewer, noisy), shown_axes(self._viewer, noisy)
            if place != self._place:
                self.refresh()

    def follow_drawing(self, _: Any = None) -> None:
        """Measure again if the figures are for a drawing."""
        if self.scope.value in DRAWN:
            self.refresh()

    def _scope_changed(self, scope: Scope) -> None:
        """Hand the user the right tool, if there is nothing drawn yet."""
        if scope in DRAWN and self._subjects:
            (kinds, tool), noisy = DRAWN[scope], self._subjects.noisy
            if drawings.latest_drawing(self._viewer, noisy, kinds) is None:
                drawings.start_drawing(self._viewer, noisy, tool)
        self.refresh()

    def _request(self, subjects: Subjects) -> Request:
        noisy, results, reference = subjects
        return Request(
            Source.of(noisy),
            [Source.of(result) for result in results],
            Source.of(reference) if reference else None,
            self.scope.value,
            current_plane(self._viewer, noisy),
            shown_axes(self._viewer, noisy),
        )

    def _measure(self) -> None:
        if self._subjects is None:
            return self._show(None)
        request = self._request(self._subjects)
        self._place = request.plane, request.shown
        if request.scope in DRAWN:
            kinds, tool = DRAWN[request.scope]
            outline = drawings.latest_drawing(self._viewer, self._subjects.noisy, kinds)
            if outline is None:
                return self._show(None, f"Draw a {tool} on a Shapes layer.")
            request = replace(request, outline=outline)
        self.progress.job.start(jobs.measure(request), self._show)

    def _show(self, report: Report | None, note: str = "") -> None:
        self.report = report
        self.view.show_report(report or Report([""]))
        self.view.setEnabled(True)
        self.csv_button.enabled = report is not None
        self.png_button.enabled = self._subjects is not None
        self.progress.status.value = note

    def _export_csv(self) -> None:
        if (report := self.report) and (
            path := controls.ask_path(self, "Export", "metrics", {"CSV": "csv"})
        ):
            try:
                write_csv(path, report.as_rows(), overwrite=True)
                self.progress.show_saved(path)
            except OSError as error:
                self.progress.show_failure(error)

    def _export_png(self) -> None:
        path = controls.ask_path(self, "Export", "before-after", {"PNG": "png"})
        if path and self._subjects:
            noisy = self._subjects.noisy
            region = visible_region(self._viewer, noisy)
            request = replace(self._request(self._subjects), scope=Scope.PLANE, plane=region)
            job = jobs.save_picture(request, noisy.contrast_limits, path)
            self._export.start(job, self.progress.show_saved)
