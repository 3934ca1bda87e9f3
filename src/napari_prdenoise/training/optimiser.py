"""One optimisation step, for pretraining and fine-tuning alike."""

from typing import Any

import torch
from torch import Tensor, nn

from napari_prdenoise.networks.fusion import FusionNetwork


def log_mse(estimate: Tensor, noise: Tensor) -> Tensor:
    """The log of each crop's squared error, which weighs faint and heavy noise alike.

    The floors stop empty and noise-free crops, whose error can near zero, from taking over.
    Errors that repeat on the network's grid count extra, since they show as a checkerboard.
    """
    error = torch.where(noise.isnan(), 0, estimate - noise)
    floor = 0.02 * noise.nan_to_num().square().mean((1, 2, 3)) + (0.8 / 255) ** 2
    pattern = error.unflatten(3, (-1, 4)).unflatten(2, (-1, 4)).mean((2, 4))
    pattern = pattern.var((2, 3), correction=0).mean(1)
    return (error.square().mean((1, 2, 3)) + 12 * pattern + floor).log().mean()


class Optimiser:
    """Muon for the hidden convolutions, and Adam for the first, the last and the attention."""

    def __init__(self, network: FusionNetwork, precision: torch.dtype) -> None:
        self.network = network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.precision = precision
        outer = [network.stem, network.head, network.attention]
        plain = [p for module in outer for p in module.parameters()]
        self.hidden = [p for p in network.parameters() if all(p is not q for q in plain)]
        # Muon takes matrices, so it gets views of the kernels.
        self.matrices = [p.detach().permute(0, 2, 3, 1).view(len(p), -1) for p in self.hidden]
        self.parts = [
            torch.optim.Muon(self.matrices, lr=0.003, weight_decay=0.02),
            torch.optim.Adam(plain, lr=6e-4, betas=(0.9, 0.99)),
        ]

    def step(self, noisy: Tensor, clean: Tensor, rate: float) -> Tensor:
        """Learn from one batch at `rate` times the peak learning rates, and return the loss."""
        with torch.autocast(noisy.device.type, torch.bfloat16, self.precision == torch.bfloat16):
            estimate = self.network(noisy)
        loss = log_mse(estimate, noisy - clean)
        self.network.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(
            self.network.parameters(), 1.0, error_if_nonfinite=True, foreach=True
        )
        for matrix, kernel in zip(self.matrices, self.hidden, strict=True):
            assert kernel.grad is not None
            matrix.grad = kernel.grad.permute(0, 2, 3, 1).reshape(matrix.shape)
        for part in self.parts:
            part.param_groups[0]["lr"] = rate * part.defaults["lr"]
            part.step()
        return loss.detach()

    def state_dict(self) -> list[dict[str, Any]]:
        return [part.state_dict() for part in self.parts]

    def load_state_dict(self, states: list[dict[str, Any]]) -> None:
        for part, state in zip(self.parts, states, strict=True):
            part.load_state_dict(state)
