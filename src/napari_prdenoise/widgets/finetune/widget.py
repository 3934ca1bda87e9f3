"""The Fine-tune widget."""

import itertools
import math
import threading
from collections.abc import Hashable
from typing import Any

from magicgui.widgets import ComboBox, LineEdit, PushButton, Select, SpinBox
from napari.layers import Image, Shapes
from qtpy.QtCore import Qt

from napari_prdenoise.jobs import Progress
from napari_prdenoise.models.catalogue import model_names
from napari_prdenoise.settings import TUNING_SECONDS, Settings
from napari_prdenoise.training.finetune.results import TuningProgress, TuningResult
from napari_prdenoise.widgets.common import Background, Dock, JobBar, Source, controls, drawings
from napari_prdenoise.widgets.common.dock import announce_model, offer_model, show_empty_parts
from napari_prdenoise.widgets.common.helper_layers import image_layers
from napari_prdenoise.widgets.common.layers import RECORD_KEY
from napari_prdenoise.widgets.common.plots import COLOURS, plot_widget
from napari_prdenoise.widgets.finetune.jobs import Drawn, sort_pair, tune_layers
from napari_prdenoise.widgets.finetune.saved_models import FORMAT, SavedModels

SMOOTHING = 0.05


class FineTuneWidget(Dock):
    """Tunes a model on layers, plots the progress, and manages saved models."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self._pairs: list[tuple[Image, Any]] = []  # A reference that is lacking is False.
        self._noisy: dict[str, Image] = {}
        self._newest: list[Hashable] = []
        self._chosen_by_user = False
        self._running: set[Hashable] = set()
        self._stop_flag = threading.Event()
        self._losses: list[tuple[float, float]] = []
        self._scores: list[tuple[float, float]] = []

        self.noisy = ComboBox(label="Noisy", choices=self._image_choices)
        self.clean = ComboBox(label="Clean", choices=self._reference_choices)
        self.clean.tooltip = "A longer exposure, an average, or just a second frame of the scene."
        self.blank = ComboBox(label="Blank", choices=self._blank_choices)
        self.blank.tooltip = (
            "With no clean image: dark frames, or a Shapes layer that marks an empty region.\n"
            "With neither, a stack's own frames are used, or else the image's emptiest part."
        )
        self.add_button = PushButton(text="Add to list", tooltip="To train on several images.")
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
        self.reason = controls.text_label()
        self.progress = JobBar(stop=self._request_stop)
        self.saved = SavedModels(lambda name: offer_model(self._viewer, name))
        self.extend([
            controls.form(self.noisy, self.clean, self.blank),
            controls.row(self.add_button, self.remove_button),
            self.pairs,
            controls.form(self.region, self.model, self.seconds, self.model_name),
            self.button,
            self.reason,
            self.progress,
        ])  # fmt: skip
        self.progress.status.native.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.progress.native.layout().addWidget(controls.scrolling(self.progress.status.native))
        self._plots = (
            plot_widget(95, "", "Loss"),
            plot_widget(115, "Seconds", "Held out, dB"),
        )
        self.loss_curve = self._plots[0].plot(pen=COLOURS[0])
        self.score_curve = self._plots[1].plot(pen=COLOURS[1], symbol="o", symbolSize=4)
        for plot in self._plots:
            plot.getAxis("left").setWidth(52)
            plot.hide()
            self.native.layout().addWidget(plot)
        self.native.layout().addWidget(controls.folded("Saved models", self.saved))
        controls.take_spare_height(self.progress)

        self.button.clicked.connect(self.run)
        self.add_button.clicked.connect(self._add_pair)
        self.remove_button.clicked.connect(self._remove_pairs)
        self.progress.job.progressed.connect(self._plot)
        self.progress.job.busy_changed.connect(self._update)
        self._sorting = Background(self.native)
        for box in (self.noisy, self.clean, self.blank):
            box.changed.connect(self._update_buttons)
            box.native.activated.connect(self._note_choice)
        events = self._viewer.layers.events
        self._subscriptions.add(self._update, events.inserted, events.removed)
        self._update()

    def run(self) -> None:
        """Train on the listed layers, or if there are none, on those chosen."""
        if reason := self._obstacle():
            self.progress.status.value = reason
            return
        chosen = self._chosen()
        self._noisy = {f"{i}. {noisy.name}": noisy for i, (noisy, _) in enumerate(chosen, 1)}
        blank = self.blank.value if self.blank.enabled else False
        used = [*itertools.chain(*chosen), isinstance(blank, Image) and blank]
        self._running = {layer.unique_id for layer in used if layer}
        try:
            noisy = {key: self._drawn(x, self.region.value) for key, x in self._noisy.items()}
            clean = [Source.of(reference) for _, reference in chosen if reference]
            if isinstance(blank, Shapes):
                blank = self._drawn(chosen[0][0], blank)
            elif blank:
                blank = Drawn(Source.of(blank))
        except ValueError as error:
            self.progress.status.value = str(error)
            return
        name = self.model_name.value.strip() or f"{chosen[0][0].name} tuned"
        self._stop_flag, self._losses, self._scores = threading.Event(), [], []
        settings, seconds = Settings(self.model.value), self.seconds.value
        for plot in self._plots:
            plot.setXRange(0, seconds)
        job = tune_layers(noisy, clean, blank or None, settings, name, seconds, self._stop_flag)
        self.progress.job.start(job, self._finished)

    def offer_model(self, name: str | None) -> None:
        """List the saved models afresh, and select the new one under Saved models."""
        self.model.reset_choices()
        self.saved.model.reset_choices()
        if name is not None:
            self.saved.model.value = name

    def _region_choices(self, _: Any) -> list[tuple[str, Any]]:
        return [("Everything", False), *((x.name, x) for x in drawings.shapes_layers(self._viewer))]

    def _blank_choices(self, _: Any) -> list[tuple[str, Any]]:
        shapes = ((f"drawn in {x.name}", x) for x in drawings.shapes_layers(self._viewer))
        return [*self._reference_choices(), *shapes]

    def _pair_choices(self, _: Any) -> list[tuple[str, int]]:
        return [
            (f"{a.name} → {b.name}" if b else a.name, i) for i, (a, b) in enumerate(self._pairs)
        ]

    def _chosen(self) -> list[tuple[Image, Any]]:
        return self._pairs or [(self.noisy.value, self.clean.value)]

    def _drawn(self, layer: Image, shapes: Any) -> Drawn:
        if shapes is False:
            return Drawn(Source.of(layer))
        if not (outlines := drawings.areas(self._viewer, shapes, layer)):
            raise ValueError(f"Draw a rectangle, ellipse or polygon in {shapes.name}.")
        return Drawn(Source.of(layer), outlines)

    def _obstacle(self) -> str:
        """Why tuning cannot start with what is chosen, if it cannot."""
        chosen = self._chosen()
        if chosen[0][0] is None:
            return "Open a noisy image first. No clean one is needed."
        if len({bool(clean) for _, clean in chosen}) > 1:
            return "Only some images in the list have a clean one. Give all of them one, or none."
        for noisy, clean in chosen:
            if clean is noisy:
                return "Noisy and Clean are the same layer. Choose another as Clean, or None."
            if clean and clean.data.shape != noisy.data.shape:
                return "Noisy and Clean differ in shape. Choose another as Clean, or None."
            if not clean and self.blank.value is noisy:
                return "Noisy and Blank are the same layer. Choose another as Blank, or None."
        return ""

    def _note_choice(self, _: int) -> None:
        self._chosen_by_user = True

    def _suggest(self, originals: list[Image]) -> None:
        """Put the newest layer in Noisy, and if the last two are a pair, each in its own box."""
        newest = [layer.unique_id for layer in originals[-2:]]
        if newest == self._newest or self._chosen_by_user or self._pairs:
            return
        self._newest = newest
        self._sorting.cancel()
        if not originals:
            return
        layers = originals[:-3:-1]
        alike = len(layers) == 2 and layers[0].data.shape == layers[1].data.shape
        self.noisy.value, self.clean.value = guess = layers[0], alike and layers[1]

        def place(order: list[int]) -> None:
            if (self.noisy.value, self.clean.value) == guess and not self._chosen_by_user:
                self.noisy.value, self.clean.value = [layers[i] for i in order] or (guess[0], False)

        if alike:
            self._sorting.start(sort_pair(*map(Source.of, layers)), place)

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
        self._pairs = [(a, b) for a, b in self._pairs if a in layers and (not b or b in layers)]
        self.reset_choices()
        self._chosen_by_user &= bool(layers)
        self._suggest([layer for layer in layers if RECORD_KEY not in layer.metadata])
        self._update_buttons()
        if not self._running <= {layer.unique_id for layer in layers}:
            self.progress.cancel()

    def _update_buttons(self) -> None:
        self.pairs.visible = self.remove_button.enabled = bool(self._pairs)
        self.add_button.enabled = self.noisy.value is not None
        self.blank.enabled = not any(clean for _, clean in self._chosen())
        self.reason.value = reason = self._obstacle()
        self.reason.visible = bool(reason)
        self.button.enabled = not (reason or self.progress.job.busy)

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
        show_empty_parts(self._viewer, tuned, self._noisy)

    def _stop(self) -> None:
        self._sorting.cancel()
        self.progress.cancel()
