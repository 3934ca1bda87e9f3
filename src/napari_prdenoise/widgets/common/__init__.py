"""What more than one widget uses."""

from napari_prdenoise.widgets.common.background import Background
from napari_prdenoise.widgets.common.dock import Dock
from napari_prdenoise.widgets.common.job_bar import JobBar
from napari_prdenoise.widgets.common.sources.source import Source
from napari_prdenoise.widgets.common.subscriptions import Subscriptions

__all__ = ["Background", "Dock", "JobBar", "Source", "Subscriptions"]
