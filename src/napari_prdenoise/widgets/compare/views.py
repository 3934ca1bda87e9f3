"""Ways to look at a result beside its source. Each records how to undo what it changes."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import napari
import numpy as np
from napari.layers import Image, Layer, Shapes
from napari.utils.colormaps import Colormap
from napari.utils.key_bindings import coerce_keybinding

from napari_prdenoise.widgets.common import Subscriptions
from napari_prdenoise.widgets.common.helper_layers import add_helper, discard
from napari_prdenoise.widgets.common.layers import derive, levels
from napari_prdenoise.widgets.common.view_region import current_plane, middle, shown_axes
from napari_prdenoise.widgets.compare.composite import combine_layers

FLIP_KEY = "B"
GRIP_PIXELS = 15
DIVERGING = Colormap(["#2166ac", "#f7f7f7", "#b2182b"], name="blue-white-red")


class View:
    """Changes the viewer when it is made. A subclass does so in `_enter`, and is in VIEWS."""

    def __init__(self, viewer: napari.Viewer, noisy: Image, result: Image, reference: Image | None):
        self.viewer, self.noisy, self.result, self.reference = viewer, noisy, result, reference
        self._subscriptions = Subscriptions()
        with ExitStack() as undo:
            self._undo = undo
            self._enter()
            self._undo = undo.pop_all()

    def close(self) -> None:
        """Undo every change, the last one first."""
        self._undo.close()

    def _enter(self) -> None:
        raise NotImplementedError

    def _set(self, target: Any, **values: Any) -> None:
        for name, value in values.items():
            self._undo.callback(setattr, target, name, getattr(target, name))
            setattr(target, name, value)

    def _connect(self, callback: Callable[..., object], *events: Any) -> None:
        self._subscriptions.add(callback, *events)
        self._undo.callback(self._subscriptions.clear)  # Before earlier changes are undone.

    def _add(self, layer: Layer) -> None:
        add_helper(self.viewer, layer, len(self.viewer.layers))
        self._undo.callback(discard, self.viewer, layer)

    def _show_only(self, *shown: Image, hiding: type = Image) -> None:
        for layer in self.viewer.layers:
            if isinstance(layer, hiding):
                self._set(layer, visible=layer in shown)

    def _caption(self, text: str) -> None:
        self._set(self.viewer.canvas.overlays["text"], text=text, visible=True, position="top_left")

    def _link(self, *layers: Image) -> None:
        """Share contrast and gamma. Unlike napari's links, this leaves the user's own alone."""
        for name in ("contrast_limits", "gamma"):

            def copy(event: Any, name: str = name) -> None:
                value = getattr(event.source, name)
                for layer in layers:
                    if layer is not event.source and getattr(layer, name) != value:
                        setattr(layer, name, value)

            for layer in layers:
                self._set(layer, contrast_limits_range=layer.contrast_limits_range)
                self._set(layer, **{name: getattr(layers[0], name)})
            self._connect(copy, *(getattr(layer.events, name) for layer in layers))

    def _plane(self) -> list[int]:
        """The two axes that the views cut across."""
        shown = shown_axes(self.viewer, self.noisy)[-2:]
        return shown if len(shown) == 2 else [self.noisy.ndim - 2, self.noisy.ndim - 1]


class SideBySide(View):
    """Each pane is a twin of a layer, so that its role leads its name however narrow it is."""

    def _enter(self) -> None:
        roles = {"Noisy": self.noisy, "Result": self.result, "Reference": self.reference}
        self.panes = [
            derive(layer, levels(layer), name=f"{role}: {layer.name}")
            for role, layer in roles.items()
            if layer is not None
        ]
        camera = self.viewer.scene.camera
        center, zoom = camera.center, camera.zoom
        self._undo.callback(self._aim, center, zoom)
        self._show_only(hiding=Layer)
        for pane in self.panes:
            self._add(pane)
            pane.name_overlay.visible = True
        linked = [self.noisy, self.result, *self.panes[:2]]
        if self.reference is not None:
            # A reference at another exposure would be all black or white with the others' limits.
            own, theirs = np.array(self.reference.contrast_limits), self.noisy.contrast_limits
            if np.abs(own - theirs).max() < np.ptp(theirs) / 2:
                linked += [self.reference, self.panes[2]]
            else:
                self._link(self.reference, self.panes[2])
        self._link(*linked)
        grid = self.viewer.canvas.grid
        self._set(grid, shape=(1, len(self.panes)), stride=1, spacing=4, enabled=True)
        self._aim(center, zoom)

    def _aim(self, center: Any, zoom: float) -> None:
        """Panes get their size, and upset the camera, only when they are first drawn."""
        if self.viewer.layers:
            self.viewer.screenshot(flash=False)
        self.viewer.scene.camera.center, self.viewer.scene.camera.zoom = center, zoom


class Flip(View):
    """Shows the noisy layer or the result, and swaps them on a key."""

    def _enter(self) -> None:
        self._set(self.viewer.canvas.grid, enabled=False)
        self._show_only(self.noisy)
        self._link(self.noisy, self.result)
        self._caption("")
        previous = self.viewer.keymap.get(coerce_keybinding(FLIP_KEY))
        self.viewer.bind_key(FLIP_KEY, lambda _: self.flip(), overwrite=True)
        self._undo.callback(self.viewer.bind_key, FLIP_KEY, previous, overwrite=True)
        self.flip()

    def flip(self) -> None:
        """Show whichever of the two layers is hidden."""
        shown, hidden = (
            (self.noisy, self.result) if self.result.visible else (self.result, self.noisy)
        )
        shown.visible, hidden.visible = True, False
        self.viewer.canvas.overlays["text"].text = f"{shown.name}  (press {FLIP_KEY} to flip)"


class ResidualView(View):
    """Shows what was removed, noisy minus result, in colours that diverge from zero."""

    def _enter(self) -> None:
        def removed(noisy: np.ndarray, result: np.ndarray, _: np.ndarray) -> np.ndarray:
            with np.errstate(invalid="ignore"):
                difference = np.subtract(
                    noisy, result, dtype=np.result_type(noisy, result, np.float32)
                )
            return difference[..., :3].mean(-1) if self.noisy.rgb else difference

        data = combine_layers(self.noisy, self.result, self._plane(), removed, exact=True)
        sample = np.abs(
            data[0][middle(current_plane(self.viewer, self.noisy), 512)[: self.noisy.ndim]]
        )
        sample = sample[np.isfinite(sample) & (sample > 0)]
        limit = float(np.percentile(sample, 99.5)) if sample.size else 1.0
        look = {"colormap": DIVERGING, "contrast_limits": (-limit, limit), "gamma": 1, "rgb": False}
        look |= {"blending": "translucent", "opacity": 1, "auto_contrast": False}
        self._set(self.viewer.canvas.grid, enabled=False)
        self._show_only()
        self.layer = derive(self.noisy, data, name="Residual", **look)
        self._add(self.layer)
        self._caption(f"Noisy minus denoised: blue -{limit:.3g}, red +{limit:.3g}")


class Curtain(View):
    """One layer that is noisy on the left and denoised on the right, with a line to drag."""

    position = 0.5

    def _enter(self) -> None:
        def split(noisy: np.ndarray, result: np.ndarray, across: np.ndarray) -> np.ndarray:
            return np.where(across < self.position, noisy, result)

        self._set(self.viewer.canvas.grid, enabled=False)
        self._y, self._x = plane = self._plane()
        self._shape = levels(self.noisy)[0].shape
        data = combine_layers(self.noisy, self.result, plane, split, exact=False)
        self.layer = derive(self.noisy, data, name="Curtain")
        self._line = Shapes(ndim=2, name="Curtain line", units=self.noisy.units[-2:], opacity=1)
        self._line.editable = False
        self._show_only()
        self._add(self.layer)
        self._add(self._line)
        self._link(self.noisy, self.result, self.layer)
        self._caption("Noisy | Denoised  (drag the line)")
        self.viewer.mouse_drag_callbacks.append(self._drag)
        self._undo.callback(self.viewer.mouse_drag_callbacks.remove, self._drag)
        self._connect(self._draw_line, self.viewer.scene.camera.events.zoom)
        self._draw_line()

    def move(self, position: float) -> None:
        """Put the line at a share of the image's width, from 0 to 1."""
        self.position = min(max(position, 0), 1)
        self.layer.refresh(thumbnail=False, extent=False)
        self._draw_line()

    def _draw_line(self, _: Any = None) -> None:
        ends = np.zeros((2, self.noisy.ndim))
        ends[:, self._y] = 0, self._shape[self._y] - 1
        ends[:, self._x] = self.position * self._shape[self._x] - 0.5
        line = np.array([self.noisy.data_to_world(end) for end in ends])[:, -2:]
        self._line.data = []
        self._line.add_lines(
            line, edge_color="yellow", edge_width=2 / self.viewer.scene.camera.zoom
        )

    def _across(self, world: Any) -> float:
        return (self.noisy.world_to_data(world)[self._x] + 0.5) / self._shape[self._x]

    def _drag(self, viewer: napari.Viewer, event: Any) -> Iterator[None]:
        nearest = np.array(self.noisy.world_to_data(event.position))
        here = self.noisy.data_to_world(nearest)
        nearest[self._x] = self.position * self._shape[self._x] - 0.5
        distance = np.linalg.norm(np.subtract(self.noisy.data_to_world(nearest), here))
        camera = viewer.scene.camera
        if distance * camera.zoom > GRIP_PIXELS:
            return
        panning, camera.mouse_pan = camera.mouse_pan, False
        try:
            yield
            while event.type == "mouse_move":
                self.move(self._across(event.position))
                yield
        finally:
            camera.mouse_pan = panning


VIEWS: dict[str, type[View]] = {
    "Side by side": SideBySide,
    "Curtain": Curtain,
    "Flip": Flip,
    "Residual": ResidualView,
}
