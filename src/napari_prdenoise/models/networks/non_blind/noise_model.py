"""The noise in an image: its variance against intensity, its spectrum and its tails."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from napari_prdenoise.models.networks.cells import differences, to_cells, with_presence

# The curve has a knot near each of these quantiles of the local intensity. They crowd at the top,
# since the bright parts of a micrograph are small.
QUANTILES = (0.005, 0.06, 0.2, 0.4, 0.6, 0.8, 0.93, 0.985, 0.999)
KNOTS, SCALES = len(QUANTILES), 3
TRAITS = 3 * SCALES + 1
TINY = 1e-20


def opponent(x: Tensor) -> Tensor:
    """RGB as brightness, red against blue, and green against magenta. Gray stays as it is."""
    if x.shape[1] == 1:
        return x
    r, g, b = x.unbind(1)
    return torch.stack([(r + g + b) / 3**0.5, (r - b) / 2**0.5, (r - 2 * g + b) / 6**0.5], 1)


def local_mean(image: Tensor) -> Tensor:
    """The intensity that the noise is taken to depend on: one 6 x 6 mean for each 2 x 2 cell."""
    return differences(with_presence(to_cells(image)))[1]


def intensity_bins(intensity: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """Shares out places of shape (n, channel, y, x) among the knots, by their intensity.

    Returns the weights (n, channel, knot, y, x), which are triangles between neighbouring
    quantiles, and the knots (n, channel, knot), which are the weighted mean intensities. Means
    that are taken with these weights lie exactly on any straight line of variance.
    """
    ordered = intensity.masked_fill(weight == 0, torch.inf).flatten(2).sort().values
    last = ((weight > 0).sum((2, 3)) - 1).clamp_min(0)
    ranks = torch.stack([(last * q).long() for q in QUANTILES], 2)
    edges = ordered.gather(2, ranks).nan_to_num(posinf=0)[..., None, None]
    # Sparse counts give equal quantiles, between which rounding must not decide.
    least = 1e-4 * (edges[:, :, -1:] - edges[:, :, :1]) + 1e-12
    above = ((intensity[:, :, None] - edges[:, :, :-1]) / (edges.diff(dim=2) + least)).clamp(0, 1)
    ones = torch.ones_like(above[:, :, :1])
    weights = -torch.cat([ones, above, 0 * ones], 2).diff(dim=2) * weight[:, :, None]
    # A knot that nothing falls on takes after the nearest that have something.
    index = torch.arange(KNOTS, device=weight.device)
    weights = torch.einsum("kj,ncjyx->nckyx", 1e-3 ** (index - index[:, None]).abs(), weights)
    return weights, _bin_means(weights, intensity)


def _bin_means(weights: Tensor, values: Tensor) -> Tensor:
    return (weights * values[:, :, None]).sum((3, 4)) / weights.sum((3, 4)).clamp_min(1e-36)


def haar_powers(x: Tensor) -> Tensor:
    """The mean squares of the Haar wavelet's bands, leaving out NaN: (n, channel, 3 * SCALES).

    Each scale, from the finest, has steps across, steps down and the diagonal. White noise has
    its variance in all of them.
    """
    powers = []
    for _ in range(SCALES):
        a, b, c, d = to_cells(x).unbind(1)
        bands = a - b + c - d, a + b - c - d, a - b - c + d
        powers += [band.square().nanmean((2, 3)) / 4 for band in bands]
        x = (a + b + c + d) / 2
    return torch.stack(powers, 2)


class NoiseModel(NamedTuple):
    """The noise of each channel in a batch of images. Each field is (n, channel, ...).

    The variance is `variances` at the intensities `knots`, with straight lines between them.
    `traits` describes the noise once it is divided by its local deviation: the log RMS of each of
    `haar_powers` (for RGB, of the `opponent` colours), and last the log of a third of its
    kurtosis. All the traits of white Gaussian noise are zero.
    """

    knots: Tensor
    variances: Tensor
    traits: Tensor

    @classmethod
    def fit(cls, image: Tensor, clean: Tensor, noise: Tensor) -> "NoiseModel":
        """The model of an image whose noise is known. All are (n, channel, Y, X), sides 8 k.

        The variance is first fitted against the clean intensity, and that curve is then averaged
        against the noisy one. Fitted directly, it would give away where the noise is high.
        """
        noise = noise + 0 * image
        weight = F.avg_pool2d(noise.isfinite().float(), 4)
        power = F.avg_pool2d(noise.nan_to_num().square(), 4) / weight.clamp_min(1e-3)
        true, seen = local_mean(clean + 0 * noise), local_mean(image)
        weights, knots = intensity_bins(true[..., ::2, ::2], weight)
        variance = cls(knots, _bin_means(weights, power) + TINY, knots).variance_at(true)
        unit = noise * F.interpolate(variance, scale_factor=2).rsqrt()
        unit = unit * (unit.square().nanmean((2, 3), keepdim=True) + TINY).rsqrt()
        bands = (haar_powers(opponent(unit)) + 0.03**2).log() / 2
        tails = (unit.pow(4).nanmean((2, 3)) / 3).clamp(0.5, 1000).log()
        weights, knots = intensity_bins(seen[..., ::2, ::2], weight)
        variances = _bin_means(weights, variance[..., ::2, ::2]) + TINY
        return cls(knots, variances, torch.cat([bands, tails[..., None]], 2).nan_to_num(0))

    @property
    def kurtosis(self) -> Tensor:
        """3 for Gaussian noise. For sparse counts, the square of one count over the variance."""
        return 3 * self.traits[..., -1].exp()

    @property
    def coarseness(self) -> Tensor:
        """(n,): how many times as strong as white noise it is at the coarsest scale."""
        return self.traits[..., 6:9].mean((1, 2)).exp()

    def of_mean(self, counts: Tensor) -> "NoiseModel":
        """The model for means of `counts` (n, 1, 1) planes, whose noise is nearer to Gaussian."""
        tails = (self.traits[..., -1:].expm1() / counts).log1p()
        return NoiseModel(
            self.knots, self.variances / counts, torch.cat([self.traits[..., :-1], tails], 2)
        )

    def variance_at(self, intensity: Tensor) -> Tensor:
        """The variance at local intensities of shape (n, channel, y, x).

        Below the first knot it is level. Above the last it goes on rising as shot noise would.
        """
        knots, variances = self.knots[..., None, None], self.variances[..., None, None]
        # Knots that all but coincide would make a step, which rounding could fall either side of.
        widths = torch.maximum(knots.diff(dim=2), 0.02 * variances[:, :, 1:].sqrt())
        rises = variances.diff(dim=2)
        slope = (rises.sum(2) / widths.sum(2)).clamp_min(0)
        variance = variances[:, :, 0] + slope * (intensity - knots[:, :, -1]).relu()
        for k in range(KNOTS - 1):
            ramp = ((intensity - knots[:, :, k]) / widths[:, :, k]).clamp_(0, 1)
            variance.addcmul_(ramp, rises[:, :, k])
        return variance.maximum(variances.amin(2))
