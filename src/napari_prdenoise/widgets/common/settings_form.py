"""The controls of how to denoise, which the Denoise and Batch docks both have."""

from magicgui.widgets import ComboBox, FloatSlider, FloatSpinBox, LineEdit
from magicgui.widgets.bases import ValueWidget

from napari_prdenoise.models.catalogue import model_names
from napari_prdenoise.settings import OutputFormat, Settings
from napari_prdenoise.workflows.denoise import SAME_DTYPE

AUTO = "auto"
FORMAT_NAMES = {kind.name.replace("_", "-"): kind.value for kind in OutputFormat}


class SettingsForm:
    """A dock lays out the `main` and the `advanced` controls among its own."""

    def __init__(self) -> None:
        self.model = ComboBox(label="Model", choices=lambda _: model_names())
        self.model.tooltip = (
            "fusion suits most images; fusion-fast is quicker and nearly as good.\n"
            "feature-space and fusion-paper are two papers' methods, for Gaussian noise."
        )
        self.strength = FloatSlider(label="Strength", value=1.0, min=0.0, max=1.0, step=0.05)
        self.strength.tooltip = "1 removes all the noise that the model finds; 0 changes nothing."
        self.noise = FloatSpinBox(label="Noise level", min=0, max=1e12, step=None)
        self.noise.native.setSpecialValueText("measured")
        self.noise.native.setDecimals(4)
        self.noise.tooltip = "The noise's RMS in the image's units, if you know it. 0 measures it."
        self.spikes = ComboBox(label="Hot pixels", choices=["remove", "keep"])
        self.spikes.tooltip = "Hot and dead pixels and cosmic rays are replaced, unless kept."
        self.axes = LineEdit(label="Axes", tooltip="One letter for each axis; S is RGB samples.")
        self.axes.native.setPlaceholderText("auto, or such as TZCYX")
        self.device = ComboBox(label="Device", choices=[AUTO, "cpu", "cuda", "mps"])
        self.dtype = ComboBox(label="Data type", choices=[AUTO, "float32", SAME_DTYPE])
        self.dtype.tooltip = "auto: float, which keeps low counts exact; 8-bit RGB stays 8-bit."
        self.main: list[ValueWidget] = [self.model, self.strength]
        self.advanced: list[ValueWidget] = [
            self.noise,
            self.spikes,
            self.axes,
            self.device,
            self.dtype,
        ]

    def read(self, context: str | int | None) -> Settings:
        """What the controls say. Each dock has its own way to choose the `context`."""
        return Settings(
            model=self.model.value,
            axes=self.axes.value.strip() or None,
            strength=self.strength.value,
            dtype=None if self.dtype.value == AUTO else self.dtype.value,
            device=self.device.value,
            context=context,
            noise=self.noise.value or None,
            spikes=self.spikes.value,
        )

    def take_from(self, other: "SettingsForm") -> None:
        """Copy another form's values, but for the axes: a layer's need not be its file's."""
        if other.model.value not in self.model.choices:
            self.model.reset_choices()
        pairs = zip(self.main + self.advanced, other.main + other.advanced, strict=True)
        for own, value in [(own, theirs.value) for own, theirs in pairs if own is not self.axes]:
            own.value = value
