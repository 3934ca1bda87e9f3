"""Which of two images is the noisy one, and which its reference."""

from napari_prdenoise.arrays import ImagePair, regions
from napari_prdenoise.inference.noise.metering import to_own_units
from napari_prdenoise.training.finetune import registration

SIDE = 384
# Two frames of one exposure differ by less than this in their power, and keep their order.
CLEARLY = 1.03


def noisy_and_clean(pair: ImagePair) -> list[int]:
    """[0, 1], or [1, 0] if the second image is the noisier, or [] if the two are unrelated.

    Once they are matched in gain, the scene adds the same power to both, so the one with more
    power in its fine detail has more noise. That also holds for noise that no meter knows.
    """
    [place] = regions.sample(pair.first.shape, pair.axes, SIDE, 1)
    [a], [b] = (to_own_units(x.read_planes(place)[None])[1] for x in (pair.first, pair.second))
    if (shift := registration.find_shift(a, b)) is None:
        return []
    b = registration.translate(b, shift.round())
    sums = registration.gain_terms(a, b).sum(1)
    if not (sums > 0).all():
        return []
    first, second = (registration.band_pass(x + 0 * (a + b), 0, 2).var() for x in (a, b))
    return [1, 0] if second * (sums[0] / sums[1]) ** 2 > CLEARLY * first else [0, 1]
