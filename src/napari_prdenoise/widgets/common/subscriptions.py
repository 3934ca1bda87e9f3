"""Callbacks on napari's events, which must be let go of together."""

from collections.abc import Callable
from typing import Any


class Subscriptions:
    """Remembers what it connects, so that none of it outlives a dock, a preview or a view."""

    def __init__(self) -> None:
        self._pairs: list[tuple[Any, Callable[..., object]]] = []

    def add(self, callback: Callable[..., object], *events: Any) -> None:
        """Call `callback` on each of these events."""
        for event in events:
            event.connect(callback)
            self._pairs.append((event, callback))

    def set_active(self, active: bool) -> None:
        """Disconnect everything for now, or connect it again."""
        for event, callback in self._pairs:
            (event.connect if active else event.disconnect)(callback)

    def clear(self) -> None:
        """Disconnect everything for good."""
        self.set_active(False)
        self._pairs.clear()
