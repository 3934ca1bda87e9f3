"""One optimisation step, for pretraining and fine-tuning alike."""

from typing import Any

import torch
from torch import Tensor, nn

from napari_prdenoise.models.networks.base import Network
from napari_prdenoise.training.losses import Objective, log_mse


class Optimiser:
    """Muon for the hidden convolutions' kernels, and Adam for the rest.

    A parameter that gets no gradient from the objective stays as it is.
    """

    def __init__(
        self, network: Network, precision: torch.dtype, objective: Objective = log_mse
    ) -> None:
        self.network = network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.precision, self.objective = precision, objective
        ends = {p for module in network.ends() for p in module.parameters()}
        self.hidden = [p for p in network.parameters() if p.ndim == 4 and p not in ends]
        plain = [p for p in network.parameters() if p.ndim != 4 or p in ends]
        # Muon takes matrices, so it gets views of the kernels.
        self.matrices = [p.detach().permute(0, 2, 3, 1).view(len(p), -1) for p in self.hidden]
        self.parts = [
            torch.optim.Muon(self.matrices, lr=0.003, weight_decay=0.02),
            torch.optim.Adam(plain, lr=6e-4, betas=(0.9, 0.99), fused=True),
        ]

    def step(self, noisy: Tensor, clean: Tensor, rate: float) -> Tensor:
        """Learn from one batch at `rate` times the peak learning rates, and return the loss."""
        with torch.autocast(noisy.device.type, torch.bfloat16, self.precision == torch.bfloat16):
            loss = self.objective(self.network, noisy, clean)
        self.network.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.network.parameters(), 1.0, error_if_nonfinite=True)
        for matrix, kernel in zip(self.matrices, self.hidden, strict=True):
            if kernel.grad is not None:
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
