import numpy as np
import pytest

from napari_prdenoise.arrays.binning import bin_sums


@pytest.mark.parametrize(
    ("pad", "expected"),
    [(None, [[8]]), ("constant", [[8, 7], [13, 8]]), ("edge", [[8, 14], [26, 32]])],
)
def test_partial_bins_are_dropped_or_filled(pad, expected):
    np.testing.assert_array_equal(bin_sums(np.arange(9).reshape(1, 3, 3), 2, pad=pad), [expected])
