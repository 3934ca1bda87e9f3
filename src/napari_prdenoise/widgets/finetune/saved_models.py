"""The user's saved models: rename, export, import and delete."""

from collections.abc import Callable
from pathlib import Path

from magicgui.widgets import ComboBox, PushButton
from qtpy.QtWidgets import QFileDialog, QInputDialog, QMessageBox

from napari_prdenoise.models import catalogue
from napari_prdenoise.widgets.common import JobBar, controls
from napari_prdenoise.workflows.finetune import import_model

FORMAT = {"Model": catalogue.SUFFIX[1:]}


class SavedModels(controls.Panel):
    """`changed` is called with the name of a model that is new or renamed, or with None."""

    def __init__(self, changed: Callable[[str | None], None]) -> None:
        super().__init__()
        self._changed = changed
        self.model = ComboBox(choices=lambda _: list(catalogue.saved_models()))
        self.progress = JobBar()
        actions = {
            "Rename…": self._rename,
            "Export…": self._export,
            "Import…": self._import,
            "Delete…": self._delete,
        }
        self.buttons = {text: PushButton(text=text) for text in actions}
        for text, action in actions.items():
            self.buttons[text].clicked.connect(lambda _, action=action: self._try(action))
        self.extend([self.model, controls.row(*self.buttons.values()), self.progress])

    def _try(self, action: Callable[[], None]) -> None:
        self.model.reset_choices()
        try:
            if self.model.value is None and action != self._import:
                raise ValueError("There is no saved model yet. Fine-tune or import one.")
            action()
        except (OSError, ValueError) as error:
            self.progress.show_failure(error)

    def _done(self, name: str | None) -> None:
        self._changed(name)
        self.progress.status.value = f"Saved as {name}" if name else "Deleted."

    def _rename(self) -> None:
        name, accepted = QInputDialog.getText(self.native, "Rename", "Name:", text=self.model.value)
        if accepted and name.strip():
            self._done(catalogue.rename_model(self.model.value, name))

    def _export(self) -> None:
        if path := controls.ask_path(self, "Export the model", self.model.value, FORMAT):
            [source] = catalogue.model_files(self.model.value)
            catalogue.copy_model(source, path, overwrite=True)
            self.progress.status.value = f"Wrote {path}"

    def _import(self) -> None:
        path, _ = QFileDialog.getOpenFileName(self.native, "Import", filter=f"*{catalogue.SUFFIX}")
        if path:
            self.progress.job.start(import_model(Path(path)), self._done)

    def _delete(self) -> None:
        question = f"Delete the model {controls.without_markup(self.model.value)} for good?"
        if QMessageBox.question(self.native, "Delete", question) == QMessageBox.StandardButton.Yes:
            catalogue.saved_models()[self.model.value].unlink()
            self._done(None)
