"""The Denoise widget."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

from magicgui.widgets import CheckBox, ComboBox, PushButton
from napari.layers import Image

from napari_prdenoise.export.job import FORMATS
from napari_prdenoise.io.formats import BY_SUFFIX
from napari_prdenoise.memory import fits_in_memory
from napari_prdenoise.metrics.checks.verdict import Kind
from napari_prdenoise.models.catalogue import architectures
from napari_prdenoise.settings import TUNING_SECONDS, Settings
from napari_prdenoise.training.finetune.results import TuningResult
from napari_prdenoise.widgets.common import Background, Source, controls
from napari_prdenoise.widgets.common.dock import (
    SettingsDock,
    announce_model,
    show_comparison,
    show_empty_parts,
)
from napari_prdenoise.widgets.common.helper_layers import image_layers
from napari_prdenoise.widgets.common.layers import MAP_KEY, RECORD_KEY
from napari_prdenoise.widgets.common.settings_form import FORMAT_NAMES
from napari_prdenoise.widgets.common.sources.reader import LayerData, read_layers
from napari_prdenoise.widgets.denoise import jobs
from napari_prdenoise.widgets.denoise.context_picker import ContextPicker
from napari_prdenoise.widgets.denoise.feature_maps import FeatureMaps
from napari_prdenoise.widgets.denoise.jobs import LayerResult
from napari_prdenoise.widgets.denoise.layer_picker import LayerPicker
from napari_prdenoise.widgets.denoise.preview import Preview
from napari_prdenoise.widgets.denoise.result_layers import add_layers
from napari_prdenoise.widgets.denoise.saving import export_for_layer, save_layers, suggest_name
from napari_prdenoise.workflows.denoise import Destination, choose_dtype, describe

# The rest of the free memory is left for napari and for the user's other work.
MEMORY_SHARE = 0.5
CURED_BY_TUNING = Kind.PATTERN_LEFT, Kind.NOISE_LEFT
HIDDEN_MAP = "The uncertainty map is hidden: click its eye in the layer list."


class DenoiseWidget(SettingsDock):
    """Denoises layers into new ones, previews the result, and saves it."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer)
        self._running: list[Hashable] = []  # The unique_id of each layer that the job reads.
        self._offered_for: list[Hashable] = []
        self._latest: list[Hashable] = []  # The results of the last run.

        self.open_button = PushButton(text="Open image…")
        self.open_button.tooltip = "Open a file with its channels, axes and calibration."
        self._picker = LayerPicker(self._viewer)
        self.layer = self._picker.box
        self.neighbours = ContextPicker()
        self.features = FeatureMaps(self._viewer)
        self.live = CheckBox(text="Live preview", tooltip="Denoise what is in view as you move.")
        self.reference = ComboBox(label="Clean reference", choices=self._reference_choices)
        self.reference.tooltip = "Fine-tune on the layer and this one for 30 s, and then denoise."
        self.button = PushButton(text="Denoise")
        self.tune_reason = controls.text_label()
        self.tune_button = PushButton(text=f"Learn this noise and denoise ({TUNING_SECONDS} s)")
        self.tune_button.tooltip = "Fine-tune on the layer alone, with no clean image."
        self.tuning_offer = controls.Panel(self.tune_reason, self.tune_button)
        self.compare_button = PushButton(text="Compare")
        self.compare_button.tooltip = "See the result against its source, and measure both."
        self.save_button = PushButton(text="Save result…")
        self.save_button.tooltip = (
            "Save the selected results, or the latest, with their axes and calibration."
        )
        self.export_button = PushButton(text="Export model (Fiji, QuPath, ilastik)…")
        self.export_button.tooltip = (
            "Write the denoiser itself, set to this layer's noise, to run in other programs.\n"
            "To take a denoised image there, use Save result."
        )
        self.device_label = controls.text_label()

        main = controls.form(self.layer, *self.settings.main)
        self.extend([self.open_button, main, self.neighbours, self.live, self.button])
        self._next_steps = controls.row(self.compare_button, self.save_button)
        self._outcome = controls.Panel(
            self.progress, self.tuning_offer, self._next_steps, self.features, self.device_label
        )
        self._outcome.native.layout().addStretch()
        self.tuning_offer.hide()
        self._advanced_form = controls.form(self.reference, *self.settings.advanced)
        self.advanced = controls.folded("Advanced", self._advanced_form)
        self.advanced.addWidget(self.export_button.native)
        self.native.layout().insertWidget(4, self.advanced)
        self.native.layout().addWidget(controls.scrolling(self._outcome.native), 1)
        controls.take_spare_height(self)

        self.preview = Preview(self._viewer, self.native)
        self.preview.noted.connect(self._note)
        self.preview.ended.connect(self._end_preview)
        self._device_job = Background(self.native)
        self._device_job.failed.connect(self._show_device)
        self.progress.job.busy_changed.connect(self._update_buttons)
        self.open_button.clicked.connect(self.open)
        self.button.clicked.connect(self.run)
        self.tune_button.clicked.connect(self.tune_and_run)
        self.layer.changed.connect(self._withdraw_offer)
        self.compare_button.clicked.connect(self.compare)
        self.save_button.clicked.connect(self.save)
        self.export_button.clicked.connect(self.export)
        self.settings.device.changed.connect(self._find_device)
        self.features.button.clicked.connect(self.show_features)
        for subject in (self.layer, self.settings.model, self.settings.axes):
            subject.changed.connect(self._update_options)
        for typed in (self.settings.axes, self.settings.noise):
            typed.changed.connect(lambda: self._note(""))
        settings = self.settings.main + self.settings.advanced
        for widget in (self.live, self.layer, self.neighbours.buttons, *settings):
            widget.changed.connect(self._update_preview)
        events = self._viewer.layers.events
        self._subscriptions.add(self._layers_changed, events.inserted, events.removed)
        self._subscriptions.add(self._layer_edited, events)
        self._subscriptions.add(
            self._follow_selection, self._viewer.layers.selection.events.changed
        )
        self._follow_selection()
        self._update_buttons()
        self._find_device()

    def open(self) -> None:
        """Ask for a file, and add its layers. napari's own reader drops a TIFF's calibration."""
        if path := controls.ask_file(self, "Open", BY_SUFFIX):
            self._running = []
            self.progress.job.start(read_layers(path), self._add_opened)

    def run(self) -> None:
        """Denoise the chosen layers in the background."""
        self._start(tune=bool(self.reference.value))

    def tune_and_run(self) -> None:
        """Fine-tune on the chosen layer, which needs no reference, and then denoise it."""
        self._start(tune=True)

    def offer_tuning(self, reason: str) -> None:
        """Show the button for `tune_and_run` under a reason, until the next run or layer."""
        self.tune_reason.value = reason
        self._offered_for = [layer.unique_id for layer in self._picker.chosen()]
        self.tuning_offer.show()
        self.tune_button.show()

    def _withdraw_offer(self) -> None:
        if self._offered_for != [layer.unique_id for layer in self._picker.chosen()]:
            self.tuning_offer.hide()

    def _start(self, tune: bool) -> None:
        layers, settings = self._picker.chosen(), self._settings()
        if settings is None:
            return
        if not layers:
            self._note("Select one or more noisy layers in the layer list.")
            return
        if self.reference.value and len(layers) > 1:
            self._note("A clean reference goes with one layer. For several pairs, use Fine-tune.")
            return
        if tune and len(layers) > 1:
            self._note("Choose one layer to learn from. For several, use Fine-tune.")
            return
        sources, stores = [Source.of(layer) for layer in layers], []
        for source in sources:
            dtype = choose_dtype(source.data.dtype, settings.dtype, Destination(source.rgb))
            store = None
            share = MEMORY_SHARE / len(sources) / (1 + 4 / dtype.itemsize * settings.uncertainty)
            if not fits_in_memory(source.data.shape, dtype, share):
                title = "The result is too large for memory. Where should it be written?"
                store = controls.ask_path(
                    self, title, f"{source.name} denoised", {"OME-Zarr": "ome.zarr"}
                )
                if store is None:
                    self._note("Not started: the result is too large for memory, and needs a file.")
                    return
            stores.append(store)
        self.live.value = False
        self.tuning_offer.hide()
        if tune:
            clean = Source.of(self.reference.value) if self.reference.value else None
            job = jobs.tune_and_denoise(sources[0], clean, stores[0], settings)
            self.progress.job.start(job, self._add_tuned_results)
        else:
            self.progress.job.start(
                jobs.denoise_layers(sources, stores, settings), self._add_results
            )
        self._running = [layer.unique_id for layer in layers]

    def compare(self) -> None:
        """Bring up Compare. A preview would hide the result."""
        self._end_preview()
        show_comparison(self._viewer)

    def save(self) -> None:
        """Ask for a path, and write the selected results there, or else the last run's."""
        results = self._results()
        latest = [x for x in results if x.unique_id in self._latest]
        latest = latest or [x for x in results if MAP_KEY not in x.metadata][-1:] or results[-1:]
        layers = [x for x in results if x in self._viewer.layers.selection] or latest
        name = suggest_name([layer.name for layer in layers])
        if path := controls.ask_path(self, "Save with axes and calibration", name, FORMAT_NAMES):
            job = save_layers([Source.of(layer) for layer in layers], path)
            self.progress.job.start(job, self.progress.show_saved)
            self._running = [layer.unique_id for layer in layers]

    def export(self) -> None:
        """Ask for a path, and write the model there with the chosen layer as its sample."""
        layers, settings = self._picker.chosen(), self._settings()
        if len(layers) != 1:
            self._note("Choose one noisy layer under Layer. The model is set to its noise.")
        elif settings and (
            path := controls.ask_path(self, "Export the model", settings.model, FORMATS)
        ):
            job = export_for_layer(Source.of(layers[0]), settings, path)
            self.progress.job.start(job, self._note)
            self._running = [layers[0].unique_id]

    def show_features(self) -> None:
        """Add the feature maps of the chosen layer's visible part."""
        if (layer := self._picker.foremost()) and (settings := self._settings()):
            self.features.run(layer, settings)

    def _settings(self) -> Settings | None:
        return self._read_settings(self.neighbours.context)

    def _results(self) -> list[Image]:
        return [x for x in image_layers(self._viewer) if RECORD_KEY in x.metadata]

    def _follow_selection(self, _: Any = None) -> None:
        if self._picker.follow_selection():  # The box may read as before, and mean other layers.
            self._withdraw_offer()
            self._update_preview()
        self._update_options()

    def _layers_changed(self, event: Any) -> None:
        if event.type == "removed" and event.value is self.preview.source:
            self._end_preview()
        if set(self._running) - {layer.unique_id for layer in self._viewer.layers}:
            self.progress.cancel()
        self.layer.reset_choices()
        self.reference.reset_choices()
        self._update_options()
        self._update_buttons()

    def _layer_edited(self, event: Any) -> None:
        if event.type in ("axis_labels", "data"):
            self._update_options()

    def _update_buttons(self) -> None:
        idle = not self.progress.job.busy
        self.button.enabled = self.export_button.enabled = idle and bool(image_layers(self._viewer))
        self.open_button.enabled = self.save_button.enabled = self.tune_button.enabled = idle
        self._next_steps.visible = bool(self._results())

    def _update_options(self) -> None:
        """Show the controls that the layer and the model have a use for."""
        model = self.settings.model.value
        self.neighbours.follow(self._picker.chosen(), self.settings.letters, model)
        self.features.visible = "feature-space" in architectures(model)

    def _update_preview(self) -> None:
        layer = self._picker.foremost() if self.live.value else None
        settings = self._settings() if layer else None
        self.preview.show(
            layer if settings else None, replace(settings or Settings(), uncertainty=False)
        )

    def _end_preview(self) -> None:
        self.live.value = False

    def _add_opened(self, outcome: tuple[list[LayerData], str]) -> None:
        layers, note = outcome
        for data, options, _ in layers:
            self._viewer.add_image(data, **options)
        self._note(note)

    def _add_tuned_results(self, outcome: tuple[list[LayerResult], TuningResult]) -> None:
        results, tuned = outcome
        self._add_results(results)
        self.tune_button.visible = self.reference.value = False  # What it could do is done.
        [layer] = (x for x in self._viewer.layers if x.unique_id in self._running)
        show_empty_parts(self._viewer, tuned, {results[0].record["source"]: layer})
        self._note(f"{tuned.model.report}\n{announce_model(self._viewer, tuned)}".strip())

    def _add_results(self, outcome: list[LayerResult]) -> None:
        layers = {layer.unique_id: layer for layer in self._viewer.layers}
        pairs = zip(self._running, outcome, strict=True)
        added = [add_layers(self._viewer, result, layers[key]) for key, result in pairs]
        self._latest = [layer.unique_id for layer in added]
        if len(added) > 1:  # So that Save result writes them all.
            self._viewer.layers.selection = added
        records = [result.record for result in outcome]
        seconds = sum(record["seconds"] for record in records)
        findings, offers = [], []
        for result in outcome:
            found = dict(result.found)
            if len(outcome) == 1:
                offers = [found.pop(kind) for kind in CURED_BY_TUNING if kind in found]
            prefix = f"{result.record['source']}: " * (len(outcome) > 1)
            findings += [prefix + describe(result.record), *found.values()]
        findings += [HIDDEN_MAP] * bool(outcome[0].errors)
        if offers:
            self.offer_tuning("\n".join(offers))
        self._note(
            "\n".join(
                [f"Done in {seconds:.2f} s, with the {records[-1]['variant']} network.", *findings]
            )
        )

    def _find_device(self) -> None:
        self._show_device("looking…")
        self._device_job.start(jobs.describe_device(self.settings.device.value), self._show_device)

    def _show_device(self, device: object) -> None:
        self.device_label.value = f"Device: {device}"

    def _stop(self) -> None:
        self.live.value = False
        self.progress.cancel()
        self.features.progress.cancel()
