import pytest

from napari_prdenoise.widgets.denoise.widget import DenoiseWidget


@pytest.fixture
def denoised(viewer, dock, finish):
    def denoised(data, uncertainty=False, **options):
        source, widget = (
            viewer.add_image(data, **({"name": "cells"} | options)),
            dock(DenoiseWidget),
        )
        widget.settings.uncertainty.value = uncertainty
        widget.run()
        finish(widget)
        viewer.window.remove_dock_widget(widget.native)
        return source, viewer.layers[-1]

    return denoised


@pytest.fixture
def settle(qtbot):
    def settle(widget, **choices):
        for name, value in choices.items():
            getattr(widget.metrics if name == "scope" else widget, name).value = value
        qtbot.wait(10)
        qtbot.waitUntil(lambda: not widget.metrics.busy, timeout=30_000)
        qtbot.wait(10)
        report = widget.metrics.report
        return {row.label: list(row.values) for row in report.rows} if report else None

    return settle
