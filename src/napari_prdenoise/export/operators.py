"""Spells out the operations that torch's ONNX exporter lacks, or that ONNX defines differently."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode


def _unflatten(x: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    return x.reshape(*x.shape[:dim], *sizes, *x.shape[dim + 1 :])


def _diff(x: Tensor, dim: int) -> Tensor:
    return (x.transpose(0, dim)[1:] - x.transpose(0, dim)[:-1]).transpose(0, dim)


def _sort(x: Tensor) -> SimpleNamespace:
    """With NaN last, where ONNX leaves its place open. No row may hold infinity."""
    values = x.masked_fill(x.isnan(), torch.inf).sort().values
    return SimpleNamespace(values=values.masked_fill(values == torch.inf, torch.nan))


def _fmax(a: Tensor, b: Tensor) -> Tensor:
    return torch.where((a > b) | b.isnan(), a, b)


def _fmin(a: Tensor, b: Tensor) -> Tensor:
    return torch.where((a < b) | b.isnan(), a, b)


SPELLED_OUT: dict[Any, Callable[..., Any]] = {
    Tensor.T.__get__: lambda x: x.transpose(0, 1),  # type: ignore[attr-defined]
    Tensor.mT.__get__: lambda x: x.transpose(x.ndim - 2, x.ndim - 1),  # type: ignore[attr-defined]
    Tensor.__iand__: lambda a, b: a & b,
    Tensor.__ior__: lambda a, b: a | b,
    Tensor.diff: _diff,
    Tensor.exp2: lambda x: 2**x,
    Tensor.fmax: _fmax,
    Tensor.fmin: _fmin,
    Tensor.frexp: lambda x: SimpleNamespace(exponent=x.log2().floor() + 1),
    Tensor.sort: _sort,
    Tensor.unflatten: _unflatten,
    torch.fmax: _fmax,
    torch.fmin: _fmin,
}


class OnnxOperators(TorchFunctionMode):
    """Within this, the operations in SPELLED_OUT are replaced, in this thread alone."""

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        return SPELLED_OUT.get(func, func)(*args, **kwargs or {})
