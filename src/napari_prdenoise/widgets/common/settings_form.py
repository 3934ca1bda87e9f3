"""The controls of how to denoise, which the Denoise and Batch docks both have."""

from magicgui.widgets import CheckBox, ComboBox, FloatSlider, LineEdit
from magicgui.widgets.bases import ValueWidget

from napari_prdenoise.models.catalogue import model_names
from napari_prdenoise.settings import OutputFormat, Settings
from napari_prdenoise.workflows.denoise import SAME_DTYPE

AUTO = "auto"
FORMAT_NAMES = {kind.name.replace("_", "-"): kind.value for kind in OutputFormat}


def _levels(text: str) -> list[float] | str | None:
    """The numbers in a text, or the text itself for `Settings` to refuse. 12,5 is not two."""
    try:
        return [float(word.rstrip(",;")) for word in text.split()] or None
    except ValueError:
        return text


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
        self.noise = LineEdit(label="Noise level")
        self.noise.native.setPlaceholderText("measured")
        self.noise.tooltip = (
            "The noise's RMS in the image's units, if you know it.\n"
            "Give one number, or one for each channel with spaces between them."
        )
        self.spikes = ComboBox(label="Hot pixels", choices=["remove", "keep"])
        self.spikes.tooltip = "Hot and dead pixels and cosmic rays are replaced, unless kept."
        self.uncertainty = CheckBox(text="Uncertainty map")
        self.uncertainty.tooltip = "Also give each pixel's expected error, in the image's units."
        self.axes = LineEdit(label="Axes", tooltip="One letter for each axis; S is RGB samples.")
        self.axes.native.setPlaceholderText("auto, or TZCYX…")
        self.device = ComboBox(label="Device", choices=[AUTO, "cpu", "cuda", "mps"])
        self.dtype = ComboBox(label="Data type", choices=[AUTO, "float32", SAME_DTYPE])
        self.dtype.tooltip = (
            "auto: float, which keeps low counts exact.\n"
            "8-bit colour stays 8-bit in a layer, a PNG or a JPEG."
        )
        self.main: list[ValueWidget] = [self.model, self.strength, self.uncertainty]
        self.advanced: list[ValueWidget] = [
            self.noise,
            self.spikes,
            self.axes,
            self.device,
            self.dtype,
        ]

    @property
    def letters(self) -> str | None:
        """The axes, if the user gave any."""
        return self.axes.value.strip() or None

    def read(self, context: str | int | None) -> Settings:
        """What the controls say, or a ValueError. Each dock chooses the `context` its own way."""
        return Settings(
            model=self.model.value,
            axes=self.letters,
            strength=self.strength.value,
            dtype=None if self.dtype.value == AUTO else self.dtype.value,
            device=self.device.value,
            context=context,
            noise=_levels(self.noise.value),
            spikes=self.spikes.value,
            uncertainty=self.uncertainty.value,
        )

    def take_from(self, other: "SettingsForm") -> None:
        """Copy another form's values, but for the axes: a layer's need not be its file's."""
        if other.model.value not in self.model.choices:
            self.model.reset_choices()
        pairs = zip(self.main + self.advanced, other.main + other.advanced, strict=True)
        for own, value in [(own, theirs.value) for own, theirs in pairs if own is not self.axes]:
            own.value = value
