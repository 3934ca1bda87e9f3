"""Says along which axis neighbouring planes are used, and changes it in one click."""

from typing import Any

from magicgui.widgets import RadioButtons
from napari.layers import Image

from napari_prdenoise.arrays.axes import UNKNOWN, stack_axes
from napari_prdenoise.jobs import Job, Progress
from napari_prdenoise.models.catalogue import FOR_STACKS, architectures
from napari_prdenoise.widgets.common import Background, Source
from napari_prdenoise.widgets.common.controls import Panel, text_label

AUTO, NONE = "auto", "none"
# Each button's text and value.
Offer = list[tuple[str, Any]]
NOTHING: Offer = [("Auto", AUTO)]


def _offer(sources: list[Source], letters: str | None) -> Job[Offer]:
    """In the background, since the axes may have to be read from a layer's file."""
    yield Progress(0, 1)
    layouts = [(source.data.shape, source.header(letters).axes) for source in sources]
    if not any(stack_axes(*layout) for layout in layouts):
        return NOTHING
    if len(set(layouts)) > 1:
        return [("Auto", AUTO), ("None", NONE)]
    shape, axes = layouts[0]
    choices = [
        (f"{shape[i]} planes" if axes[i] == UNKNOWN else axes[i], i)
        for i in stack_axes(shape, axes)
    ]
    if len({text for text, _ in choices}) < len(choices):
        choices = [(f"{text} (slider {i})", i) for text, i in choices]
    return [("Auto", AUTO), *choices, ("None", NONE)]


class ContextPicker(Panel):
    """Hidden unless a layer is a stack and the model can use that."""

    def __init__(self) -> None:
        super().__init__()
        self._layers: list[Any] = []
        self._subject: tuple[Any, ...] = ()
        self._choices, self._usable = NOTHING, False
        self._picked: Any = AUTO
        self.buttons = RadioButtons(choices=lambda _: self._choices, orientation="horizontal")
        self.buttons.tooltip = (
            "Planes that show the same scene help each other. Auto compares them."
        )
        self.extend([text_label("Use neighbouring planes along"), self.buttons])
        self.visible = False
        self.job = Background(self.native)
        self.job.failed.connect(lambda _: self._show(NOTHING))
        self.buttons.changed.connect(self._pick)

    @property
    def context(self) -> str | int | None:
        """The choice as `Settings.context` takes it: "auto", an axis' index or None."""
        picked = self._picked if self._usable and self._offered() else AUTO
        return None if picked == NONE else picked

    def follow(self, layers: list[Image], axes: str | None, model: str) -> None:
        """A choice holds for as long as the layers and their shapes stay the same."""
        if (shapes := [(layer.unique_id, layer.data.shape) for layer in layers]) != self._layers:
            self._layers, self._picked = shapes, AUTO
        if (subject := (shapes, [x.axis_labels for x in layers], axes, model)) != self._subject:
            self._subject, self._usable = subject, bool(FOR_STACKS & architectures(model))
            sources = [Source.of(layer) for layer in layers if self._usable]
            self.job.start(_offer(sources, axes), self._show)

    def reset_choices(self, *_: Any) -> None:
        """napari calls this as layers come and go, and the buttons would report it as a click."""

    def _offered(self) -> bool:
        return self._picked in [value for _, value in self._choices]

    def _pick(self, value: Any) -> None:
        self._picked = value

    def _show(self, offer: Offer) -> None:
        self._choices = offer
        with self.buttons.changed.blocked():
            self.buttons.reset_choices()
            self.buttons.value = self._picked if self._offered() else AUTO
        self.visible = len(self._choices) > 1
