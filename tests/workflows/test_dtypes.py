import numpy as np
import pytest

from napari_prdenoise.workflows.denoise import SAME_DTYPE, Destination, choose_dtype


@pytest.mark.parametrize(
    ("source", "requested", "to", "expected"),
    [
        ("u1", None, Destination(), "f4"),
        ("f8", None, Destination(), "f8"),
        ("u1", None, Destination(rgb_layer=True), "u1"),
        ("u2", None, Destination(rgb_layer=True), "f4"),
        ("u2", None, Destination(picture=True), "u2"),
        ("u2", None, Destination(calibrated=True), "u2"),
        ("u2", "float32", Destination(calibrated=True), "f4"),
        (">u2", SAME_DTYPE, Destination(), "u2"),
    ],
)
def test_a_result_is_float_unless_the_user_or_its_destination_needs_integers(
    source, requested, to, expected
):
    assert choose_dtype(np.dtype(source), requested, to) == np.dtype(expected)
