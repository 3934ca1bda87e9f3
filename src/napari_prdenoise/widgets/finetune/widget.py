"""The Fine-tune widget."""

import math
import threading
from collections.abc import Hashable
from typing import Any

from magicgui.widgets import ComboBox, LineEdit, PushButton, Select, SpinBox
from napari.layers import Image

from napari_prdenoise.jobs import Progress
from napari_prdenoise.models.catalogue import model_names
from napari_prdenoise.settings import TUNING_SECONDS, Settings
from napari_prdenoise.training.finetune.results import TuningProgress, TuningResult
from napari_prdenoise.widgets.common import Dock, JobBar, Source, controls, drawings
from napari_prdenoise.widgets.common.dock import announce_model, offer_model
from napari_prdenoise.widgets.common.helper_layers import image_layers
from napari_prdenoise.widgets.common.layers import RECORD_KEY
from napari_prdenoise.widgets.common.plots import COLOURS, plot_widget
from napari_prdenoise.widgets.finetune.jobs import LayerPair, tune_layers
from napari_prdenoise.widgets.finetune.saved_models import FORMAT, SavedModels

SMOOTHING = 0.05


class FineTuneWidget(Dock):
    """Tunes a model on pairs of layers, plots the progress, and manages saved models."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self._pairs: list[tuple[Image, Image]] = []
        self._original_count = 0
        self._running: set[Hashable] = set()
        self._stop_flag = threading.Event()
        self._losses: list[tuple[float, float]] = []
        self._scores: list[tuple[float, float]] = []

        self.noisy = ComboBox(label="Noisy", choices=self._image_choices)
        self.clean = ComboBox(label="Clean", choices=self._image_choices)
        self.clean.tooltip = "A longer exposure, an average, or just a second frame of the scene."
        self.add_button = PushButton(text="Add to list", tooltip="To train on several pairs.")
        self.remove_button = PushButton(text="Remove")
        self.pairs = Select(choices=self._pair_choices)
        self.pairs.max_height = 64
        self.region = ComboBox(label="Region", choices=self._region_choices)
        self.region.tooltip = "A Shapes layer, outside whose shapes nothing is used."
        self.model = ComboBox(label="Start from", choices=lambda _: model_names())
        self.seconds = SpinBox(label="Seconds", value=TUNING_SECONDS, min=1, max=86_400)
        self.model_name = LineEdit(label="Name")
        self.model_name.native.setPlaceholderText("after the noisy layer")
        self.button = PushButton(text="Fine-tune")
        self.progress = JobBar(stop=self._request_stop)
        self.saved = SavedModels(lambda name: offer_model(self._viewer, name))
        self.extend([
            controls.form(self.noisy, self.clean),
            controls.row(self.add_button, self.remove_button),
            self.pairs,
            controls.form(self.region, self.model, self.seconds, self.model_name),
            self.button,
            self.progress,
        ])  # fmt: skip
        self._plots = plot_widget(95, "", "Loss"), plot_widget(115, "Seconds", "Held out, dB")
        self.loss_curve = self._plots[0].plot(pen=COLOURS[0])
        self.score_curve = self._plots[1].plot(pen=COLOURS[1], symbol="o", symbolSize=4)
        for plot in self._plots:
            plot.getAxis("left").setWidth(52)
            plot.hide()
            self.native.layout().addWidget(plot)
        self.native.layout().addWidget(controls.folded("Saved models", self.saved))
        self.native.layout().addStretch()

        self.button.clicked.connect(self.run)
        self.add_button.clicked.connect(self._add_pair)
        self.remove_button.clicked.connect(self._remove_pairs)
        self.progress.job.progressed.connect(self._plot)
        self.progress.job.busy_changed.connect(self._update)
        events = self._viewer.layers.events
        self._subscriptions.add(self._update, events.inserted, events.removed)
        self._update()

    def run(self) -> None:
        """Train on the listed pairs, or if there are none, on the two layers chosen."""
        pairs, chosen = [], self._pairs or [(self.noisy.value, self.clean.value)]
        self._running = {layer.unique_id for pair in chosen for layer in pair}
        for noisy, clean in chosen:
            outlines = (
                drawings.areas(self._viewer, self.region.value, noisy) if self.region.value else []
            )
            if self.region.value and not outlines:
                self.progress.status.value = "Draw a rectangle, ellipse or polygon as the region."
                return
            pairs.append(LayerPair(Source.of(noisy), Source.of(clean), outlines))
        name = self.model_name.value.strip() or f"{pairs[0].noisy.name} tuned"
        self._stop_flag, self._losses, self._scores = threading.Event(), [], []
        settings, seconds = Settings(self.model.value), self.seconds.value
        for plot in self._plots:
            plot.setXRange(0, seconds)
        job = tune_layers(pairs, settings, name, seconds, self._stop_flag)
        self.progress.job.start(job, self._finished)

    def offer_model(self, name: str | None) -> None:
        """List the saved models afresh, and select the new one under Saved models."""
        self.model.reset_choices()
        self.saved.model.reset_choices()
        if name is not None:
            self.saved.model.value = name

    def _region_choices(self, _: Any) -> list[tuple[str, Any]]:
        return [("Everything", False), *((x.name, x) for x in drawings.shapes_layers(self._viewer))]

    def _pair_choices(self, _: Any) -> list[tuple[str, int]]:
        return [(f"{a.name} → {b.name}", i) for i, (a, b) in enumerate(self._pairs)]

    def _add_pair(self) -> None:
        if (pair := (self.noisy.value, self.clean.value)) not in self._pairs:
            self._pairs.append(pair)
        self._update()

    def _remove_pairs(self) -> None:
        chosen = self.pairs.value or [len(self._pairs) - 1]
        self._pairs = [pair for i, pair in enumerate(self._pairs) if i not in chosen]
        self._update()

    def _update(self, _: Any = None) -> None:
        layers = image_layers(self._viewer)
        self._pairs = [(a, b) for a, b in self._pairs if a in layers and b in layers]
        self.reset_choices()
        originals = [layer for layer in layers if RECORD_KEY not in layer.metadata]
        if len(originals) > 1 and self._original_count < 2:
            self.noisy.value, self.clean.value = originals[-1], originals[-2]
        self._original_count = len(originals)
        self.pairs.visible = self.remove_button.enabled = bool(self._pairs)
        self.add_button.enabled = len(layers) > 1
        self.button.enabled = len(layers) > 1 and not self.progress.job.busy
        if not self._running <= {layer.unique_id for layer in layers}:
            self.progress.cancel()

    def _request_stop(self) -> None:
        if self._losses:
            self._stop_flag.set()
        else:
            self.progress.cancel()

    def _plot(self, point: Progress) -> None:
        if not isinstance(point, TuningProgress):
            return
        if not math.isnan(point.loss):
            last = self._losses[-1][1] if self._losses else point.loss
            weight = max(SMOOTHING, 1 / (1 + len(self._losses)))
            self._losses.append((point.seconds, last + weight * (point.loss - last)))
        if point.psnr is not None:
            self._scores.append((point.seconds, point.psnr))
        # Drawing every step would take processor time from the training.
        if point.psnr is not None or len(self._losses) % 10 == 0:
            for curve, points in (
                (self.loss_curve, self._losses),
                (self.score_curve, self._scores),
            ):
                curve.setData([x for x, _ in points], [y for _, y in points])
            for plot in self._plots:
                plot.show()

    def _finished(self, tuned: TuningResult) -> None:
        model, lines = tuned.model, [tuned.model.report]
        if failure := announce_model(self._viewer, tuned):
            lines.insert(0, failure)
            if path := controls.ask_path(self, "Save the model elsewhere", model.name, FORMAT):
                model.save(path, overwrite=True)
                lines[0] = f"Wrote {path}"
        elif tuned.improved:
            lines.insert(0, f"Saved as {model.name}, which Denoise now offers.")
        self.progress.status.value = "\n".join(lines)

    def _stop(self) -> None:
        self.progress.cancel()
