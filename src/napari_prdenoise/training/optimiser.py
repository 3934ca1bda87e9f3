"""One optimisation step, for pretraining and fine-tuning alike."""

from typing import Any

import torch
from torch import Tensor, nn

from napari_prdenoise.models.networks.base import Network
from napari_prdenoise.models.networks.layers import layout_on
from napari_prdenoise.training.losses import Loss

# The tensors that a loss takes after the network. Each has one entry for each example.
Batch = tuple[Tensor, ...]

MUON_RATE, ADAM_RATE, MOMENTUM, DECAY = 0.003, 6e-4, 0.95, 0.02


def _orthogonal(matrix: Tensor, precision: torch.dtype) -> Tensor:
    """Takes every singular value to about 1, by five Newton-Schulz steps (Jordan et al. 2024)."""
    tall = len(matrix) > matrix.shape[1]
    x = ((matrix.T if tall else matrix) / (matrix.norm() + 1e-12)).to(precision)
    for _ in range(5):
        gram = x @ x.T
        x = x.addmm(gram.addmm(gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.T if tall else x


class Optimiser:
    """Muon for the hidden convolutions' kernels, and Adam for the rest.

    A parameter that gets no gradient from the loss stays as it is. Nothing in a step waits for
    the device, so that CUDA can replay it as a graph.
    """

    def __init__(self, network: Network, precision: torch.dtype, loss: Loss) -> None:
        layout = layout_on(next(network.parameters()).device)
        self.network = network.to(memory_format=layout)  # type: ignore[call-overload]
        self.precision = torch.bfloat16 if precision == torch.bfloat16 else torch.float32
        self.loss = loss
        ends = {p for module in network.adam_layers() for p in module.parameters()}
        self.hidden = [p for p in network.parameters() if p.ndim == 4 and p not in ends]
        plain = [p for p in network.parameters() if p.ndim != 4 or p in ends]
        self.momenta = [torch.zeros_like(p) for p in self.hidden]
        self.rate = plain[0].new_zeros(())
        self.adam = torch.optim.Adam(plain, betas=(0.9, 0.99), capturable=self.rate.is_cuda)

    def step(self, batch: Batch, rate: float) -> Tensor:
        """Learn from one batch at `rate` times the peak learning rates, and return the loss."""
        self.rate.fill_(rate)
        return self._learn(batch)

    def _learn(self, batch: Batch) -> Tensor:
        reduced = self.precision == torch.bfloat16
        with torch.autocast(self.rate.device.type, torch.bfloat16, reduced, cache_enabled=False):
            loss = self.loss(self.network, *batch)
        self.network.zero_grad()
        loss.backward()
        gradients = [p.grad for p in self.network.parameters() if p.grad is not None]
        nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
        # One overflow makes every clipped gradient NaN or zero, and then costs only this batch.
        for gradient in gradients:
            gradient.nan_to_num_(0, 0, 0)
        self._muon()
        self.adam.param_groups[0]["lr"] = ADAM_RATE * self.rate
        self.adam.step()
        return loss.detach()

    @torch.no_grad()
    def _muon(self) -> None:
        rate = MUON_RATE * self.rate
        keep = 1 - DECAY * rate
        for kernel, momentum in zip(self.hidden, self.momenta, strict=True):
            if kernel.grad is not None:
                ahead = kernel.grad.lerp(momentum.lerp_(kernel.grad, 1 - MOMENTUM), MOMENTUM)
                rows = ahead.permute(0, 2, 3, 1)
                update = _orthogonal(rows.flatten(1), self.precision).reshape(rows.shape)
                size = max(len(rows) / rows[0].numel(), 1) ** 0.5
                kernel.mul_(keep).addcmul_(update.permute(0, 3, 1, 2), rate, value=-size)

    def state_dict(self) -> dict[str, Any]:
        """What a checkpoint needs in order to go on."""
        return {"momenta": self.momenta, "adam": self.adam.state_dict()["state"]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from what `state_dict` gave."""
        for momentum, saved in zip(self.momenta, state["momenta"], strict=True):
            momentum.copy_(saved)
        self.adam.load_state_dict(self.adam.state_dict() | {"state": state["adam"]})


class GraphOptimiser(Optimiser):
    """Replays the step as a CUDA graph, since launching its small kernels takes longer than they.

    A graph is recorded whenever the batches change their shapes, after a few ordinary steps.
    """

    ORDINARY_STEPS = 3

    def __init__(self, network: Network, precision: torch.dtype, loss: Loss) -> None:
        super().__init__(network, precision, loss)
        self.inputs: Batch = ()
        self.stream, self.steps = torch.cuda.Stream(), 0

    def step(self, batch: Batch, rate: float) -> Tensor:
        self.rate.fill_(rate)
        if [x.shape for x in batch] != [x.shape for x in self.inputs]:
            self.inputs, self.steps = tuple(map(torch.empty_like, batch)), 0
        for target, x in zip(self.inputs, batch, strict=True):
            target.copy_(x)
        self.steps += 1
        if self.steps <= self.ORDINARY_STEPS:
            torch.cuda.synchronize()
            with torch.cuda.stream(self.stream):
                self.result = self._learn(self.inputs)
            torch.cuda.synchronize()
            return self.result
        if self.steps == self.ORDINARY_STEPS + 1:
            self.graph = torch.cuda.CUDAGraph()
            self.network.zero_grad()
            with torch.cuda.graph(self.graph, stream=self.stream):
                self.result = self._learn(self.inputs)
        self.graph.replay()
        return self.result
