"""The metrics panel of the Compare widget."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import napari
from magicgui.widgets import CheckBox, ComboBox, PushButton
from napari.layers import Image, Labels
from qtpy.QtWidgets import QApplication

from napari_prdenoise.arrays import Region
from napari_prdenoise.arrays.regions import along
from napari_prdenoise.io.tables import write_csv
from napari_prdenoise.metrics.checks.verdict import THROUGHOUT
from napari_prdenoise.metrics.report import Report
from napari_prdenoise.metrics.windows import Patchwork
from napari_prdenoise.widgets.common import Background, JobBar, Source, controls, drawings
from napari_prdenoise.widgets.common.layers import levels
from napari_prdenoise.widgets.common.view_region import current_plane, shown_axes, visible_region
from napari_prdenoise.widgets.compare import jobs
from napari_prdenoise.widgets.compare.jobs import Request, Scope
from napari_prdenoise.widgets.compare.report_view import ReportView

SETTLE_MS = 120
# The column of the chosen result.
CHOSEN = 1
DRAWN = {Scope.REGION: (drawings.AREAS, "rectangle"), Scope.LINE: (drawings.LINES, "line")}
SUMMED = Scope.SUMS, Scope.TRACES
DRAWING = *DRAWN, *SUMMED


class Subjects(NamedTuple):
    """The layers to compare. The chosen result is the first of `results`, which `maps` are of."""

    noisy: Image
    results: list[Image]
    maps: list[Image | None]
    reference: Image | None


class MetricsPanel(controls.Panel):
    """Measures the chosen layers in the background, and again whenever they change.

    `reported` is called whenever there is another `report`.
    """

    def __init__(self, viewer: napari.Viewer, reported: Callable[[], None]) -> None:
        super().__init__()
        self._viewer, self._reported = viewer, reported
        self._subjects: Subjects | None = None
        self._place: tuple[Region, list[int]] | None = None
        self.report: Report | None = None

        self.scope = ComboBox(label="Measure", choices=[(scope.value, scope) for scope in Scope])
        self.regions = ComboBox(label="Regions", choices=self._region_choices)
        self.regions.tooltip = "A Shapes or Labels layer."
        self.overlay = CheckBox(text="Tint the suspect places", value=True)
        self.progress = JobBar(quiet=True)
        self.methods_button = PushButton(text="Copy methods text")
        self.methods_button.tooltip = "A paragraph on how the result was made, for a paper."
        self.csv_button = PushButton(text="Export CSV…")
        self.png_button = PushButton(text="Before/after PNG…", tooltip="Of what is in view.")
        self.view = ReportView()
        exports = controls.row(self.csv_button, self.png_button)
        self.extend([self.overlay, exports, self.methods_button, self.progress])
        self.native.layout().insertWidget(0, controls.scrolling(self.view), 1)

        self._timer = controls.delayed(self.native, SETTLE_MS, self._measure)
        self._export = Background(self.native)
        self._export.failed.connect(self.progress.show_failure)
        self.scope.changed.connect(self._scope_changed)
        self.regions.changed.connect(self.follow_drawing)
        self.methods_button.clicked.connect(self._copy_methods)
        self.csv_button.clicked.connect(self._export_csv)
        self.png_button.clicked.connect(self._export_png)
        self._show(None)

    @property
    def busy(self) -> bool:
        """Whether a measurement or an export is waiting or running."""
        return self._timer.isActive() or self.progress.job.busy or self._export.busy

    @property
    def suspect_places(self) -> Patchwork | None:
        """Those of the chosen result, if there are any. A tint all over would only hide it."""
        verdict = self.report.verdicts.get(CHOSEN) if self.report else None
        return verdict.places if verdict and 0 < verdict.suspect_share <= THROUGHOUT else None

    def set_subjects(self, subjects: Subjects | None) -> None:
        """Measure these layers from now on, or with None, nothing."""
        self._subjects = subjects
        if self.scope.value in DRAWING and not drawings.region_layers(self._viewer):
            self.scope.value = Scope.PLANE  # With nothing drawn, a new image would get no checks.
        if self.report:
            self.report = replace(self.report, verdicts={})  # Those were of other layers.
        self.refresh()

    def refresh(self, _: Any = None) -> None:
        """Figures that no longer apply are greyed out at once, and cannot be exported."""
        self.progress.job.cancel()
        self.view.setEnabled(False)
        self.csv_button.enabled = self.methods_button.enabled = False
        self._place = None
        self._timer.start()

    def follow_sliders(self, _: Any = None) -> None:
        """Measure again if the figures are for a plane that is no longer shown."""
        if self._subjects and self.scope.value != Scope.STACK:
            noisy = self._subjects.noisy
            plane = current_plane(self._viewer, noisy)
            if self._place and self.report and (axis := self.report.curve_axis) is not None:
                plane = along(plane, axis, self._place[0][axis])  # A trace covers every frame.
            if (plane, shown_axes(self._viewer, noisy)) != self._place:
                self.refresh()

    def follow_drawing(self, _: Any = None) -> None:
        """Measure again if the figures are for a drawing."""
        if self.scope.value in DRAWING:
            self.refresh()

    def _region_choices(self, _: Any = None) -> list[tuple[str, Any]]:
        return [(layer.name, layer) for layer in reversed(drawings.region_layers(self._viewer))]

    def _scope_changed(self, scope: Scope) -> None:
        """Hand the user the right tool, if there is nothing drawn yet."""
        if scope in DRAWN and self._subjects:
            (kinds, tool), noisy = DRAWN[scope], self._subjects.noisy
            if drawings.latest_drawing(self._viewer, noisy, kinds) is None:
                drawings.start_drawing(self._viewer, noisy, tool)
        if scope in SUMMED and self._subjects and not drawings.region_layers(self._viewer):
            drawings.start_drawing(self._viewer, self._subjects.noisy, "ellipse")
        self.regions.visible = scope in SUMMED
        self.refresh()

    def _request(self, subjects: Subjects) -> Request:
        noisy, results, maps, reference = subjects
        return Request(
            Source.of(noisy),
            [Source.of(result) for result in results],
            [levels(errors)[0] if errors else None for errors in maps],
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
            request = replace(request, outlines=[outline])
        if request.scope in SUMMED:
            layer = self.regions.value
            if isinstance(layer, Labels):
                request = replace(request, labels=levels(layer)[0])
            elif layer is not None and (
                outlines := drawings.areas(self._viewer, layer, self._subjects.noisy)
            ):
                request = replace(request, outlines=outlines)
            else:
                return self._show(None, "Draw regions on a Shapes layer, or choose a Labels layer.")
            request = replace(request, selected=drawings.selected_region(layer))
        self.progress.job.start(jobs.measure(request), self._show)

    def _show(self, report: Report | None, note: str = "") -> None:
        self.report = report
        self.view.show_report(report or Report([""]))
        self.view.setEnabled(True)
        self.csv_button.enabled = report is not None
        self.png_button.enabled = self._subjects is not None
        self.methods_button.enabled = report is not None and CHOSEN in report.methods
        self.overlay.visible = self.suspect_places is not None
        self.progress.status.value = note
        self._reported()

    def _copy_methods(self) -> None:
        if self.report and (clipboard := QApplication.clipboard()):
            clipboard.setText(self.report.methods[CHOSEN])
            self.progress.status.value = "Copied the methods text."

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
