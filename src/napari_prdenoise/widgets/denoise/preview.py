"""Live preview: the visible part of the current plane, denoised as the user moves."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import napari
import numpy as np
from napari.layers import Image
from qtpy.QtCore import QObject, QTimer, Signal

from napari_prdenoise.arrays import ImageArray, Region
from napari_prdenoise.arrays.regions import size_of
from napari_prdenoise.jobs import Job
from napari_prdenoise.settings import Settings
from napari_prdenoise.widgets.common import Background, Source, Subscriptions
from napari_prdenoise.widgets.common.controls import delayed
from napari_prdenoise.widgets.common.helper_layers import add_helper, discard
from napari_prdenoise.widgets.common.layers import derive, results_of, shows_through, translation_to
from napari_prdenoise.widgets.common.view_region import middle, shown_axes, visible_region
from napari_prdenoise.widgets.denoise.jobs import plan_layer, region_to_read
from napari_prdenoise.workflows.denoise import describe

if TYPE_CHECKING:
    from napari_prdenoise.inference.plan import Plan

SETTLE_MS = 30
# The middle of a large view comes first, so that something appears at once.
FIRST_SIDE, LARGEST_SIDE = 384, 2048
LOOK = ("contrast_limits", "gamma", "colormap", "interpolation2d")


def _denoise_view(
    source: Source, plan: "Plan", image: ImageArray, region: Region, shown: list[int]
) -> Job[tuple[Region, np.ndarray]]:
    from napari_prdenoise.inference.engine import denoise_region

    region = region_to_read(source, plan, region, shown)
    denoised = yield from denoise_region(plan, image, region)
    return region, denoised.pixels


class Preview(QObject):
    """Keeps one layer, and updates it: adding and removing layers quickly can crash OpenGL."""

    noted = Signal(str)
    ended = Signal()

    def __init__(self, viewer: napari.Viewer, parent: QObject) -> None:
        super().__init__(parent)
        self._viewer = viewer
        self.layer: Image | None = None
        self.source: Image | None = None
        self._settings = Settings()
        self._plan: tuple[Plan, ImageArray] | None = None
        self._queue: list[Region] = []
        self._remark = self._findings = ""
        self._hidden: list[Image] = []
        self._job = Background(self)
        self._subscriptions = Subscriptions()
        self._job.failed.connect(self._failed)
        self._timer = delayed(self, SETTLE_MS, self._request)

    @property
    def busy(self) -> bool:
        """Whether the preview has yet to catch up with the view."""
        return self._timer.isActive() or self._job.busy

    def show(self, source: Image | None, settings: Settings) -> None:
        """Preview `source`, or with None, stop."""
        if source is not self.source or replace(settings, strength=1) != replace(
            self._settings, strength=1
        ):
            self._plan = None
        if source is not self.source:
            self._leave()
            self.source = source
            if source is not None:
                self._follow(source)
        self._settings = settings
        self._moved()

    def _keep_plan(self, planned: tuple["Plan", ImageArray]) -> None:
        """A plan can take a measurement of the noise, which is too slow to repeat."""
        self._plan, self._findings = planned, describe(planned[0].record())
        self._next()

    def _follow(self, source: Image) -> None:
        viewer, own = self._viewer, source.events
        camera, dims = viewer.scene.camera.events, viewer.dims.events
        moves = [camera.center, camera.zoom, dims.point, dims.order, dims.ndisplay]
        moves += [viewer.canvas.events.size, own.scale, own.translate, own.rotate, own.affine]
        self._subscriptions.add(self._moved, *moves)
        self._subscriptions.add(self._changed, own.data, own.axis_labels)
        self._subscriptions.add(self._visibility_changed, own.visible)
        self._subscriptions.add(self._copy_look, *(getattr(own, name) for name in LOOK))

    def _leave(self) -> None:
        self._subscriptions.clear()
        for hidden in self._hidden:
            hidden.visible = True
        layer, self.layer, self._hidden = self.layer, None, []
        if layer is not None:
            # This may be called while the layer list is busy removing the source.
            QTimer.singleShot(0, partial(discard, self._viewer, layer))

    def _visibility_changed(self, _: Any) -> None:
        """Whoever hides or reveals the source wants to see the layers as they are."""
        if self.source is not None and self.source.visible == (self.source in self._hidden):
            self.ended.emit()

    def _changed(self, _: Any = None) -> None:
        self._plan = None
        self._moved()

    def _moved(self, _: Any = None) -> None:
        self._job.cancel()
        self._timer.start()

    def _request(self) -> None:
        if self.source is None:
            return
        if self._viewer.dims.ndisplay != 2:
            return self._failed(ValueError("The preview needs the 2-D view."))
        visible = visible_region(self._viewer, self.source)
        first, full = middle(visible, FIRST_SIDE), middle(visible, LARGEST_SIDE)
        self._queue = [first, full] if size_of(full) > 1.1 * size_of(first) else [full]
        self._remark = "" if full == visible else "The preview covers the middle; zoom in for more."
        starting = self._plan is None and size_of(full)
        self.noted.emit("Preparing the preview…" if starting else self._remark)
        if size_of(full):
            self._next()

    def _next(self) -> None:
        if not self._queue or self.source is None:
            return
        source, shown = Source.of(self.source), shown_axes(self._viewer, self.source)
        if self._plan is None:
            return self._job.start(plan_layer(source, self._settings), self._keep_plan)
        plan, image = self._plan
        plan = replace(plan, strength=self._settings.strength)
        job = _denoise_view(source, plan, image, self._queue.pop(0), shown)
        self._job.start(job, self._answered)

    def _answered(self, answer: tuple[Region, np.ndarray]) -> None:
        region, pixels = answer
        source, layers = self.source, self._viewer.layers
        assert source is not None
        translate = translation_to(source, [s.start for s in region[: source.ndim]])
        if self.layer is None or self.layer not in layers:
            self.layer = derive(
                source, [pixels], name=f"{source.name} preview", translate=translate
            )
            add_helper(self._viewer, self.layer, layers.index(source) + 1)
            # Earlier results would cover the preview.
            in_the_way = results_of(self._viewer, source) + [source] * shows_through(source)
            self._hidden += [layer for layer in in_the_way if layer.visible]
            for layer in self._hidden:
                layer.visible = False
        else:
            self.layer.data, self.layer.translate, self.layer.visible = pixels, translate, True
            self.layer.scale, self.layer.rotate = source.scale, source.rotate
            self.layer.affine = source.affine
        self.noted.emit(f"{self._findings}\n{self._remark}".strip())
        self._next()

    def _failed(self, error: Exception) -> None:
        if self.layer is not None:
            self.layer.visible = False
        self.noted.emit(str(error))

    def _copy_look(self, _: Any) -> None:
        for name in LOOK if self.layer is not None else ():
            setattr(self.layer, name, getattr(self.source, name))
