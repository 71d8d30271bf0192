"""Adam, with Muon for the groups that ask for it."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

_MOMENTUM = 0.95
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
_SMALLEST_SIDE = 16


def muon_groups(parameters: Iterable[nn.Parameter], lr: float) -> list[dict[str, Any]]:
    """Muon for weight matrices and Adam for the rest. It trains a small network from scratch in far fewer steps."""
    parameters = list(parameters)
    matrices = [p.ndim > 1 and min(p.shape[:2]) >= _SMALLEST_SIDE for p in parameters]
    return [
        {
            "params": [p for p, matrix in zip(parameters, matrices, strict=True) if matrix == muon],
            "lr": lr,
            "muon": muon,
        }
        for muon in (True, False)
    ]


class Optimizer(torch.optim.Adam):
    def __init__(self, groups: list[dict[str, Any]]) -> None:
        super().__init__(groups, betas=(0.9, 0.99))

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            if group.get("muon"):
                self._muon_step([p for p in group["params"] if p.grad is not None], group["lr"])
        super().step()

    def _muon_step(self, parameters: list[Any], lr: float) -> None:
        by_shape: dict[torch.Size, list[Any]] = {}
        for parameter in parameters:
            by_shape.setdefault(parameter.shape, []).append(parameter)
        for alike in by_shape.values():
            gradients = torch.stack([parameter.grad for parameter in alike])
            # Adam's loader expects a step count in every entry of the state.
            state = self.state[alike[0]]
            if not state:
                state.update(step=torch.zeros(()), momentum=torch.zeros_like(gradients))
            state["momentum"].lerp_(gradients, 1 - _MOMENTUM)
            directions = _orthogonalised(gradients.lerp_(state["momentum"], _MOMENTUM).flatten(2))
            # Scaled to the size of a typical Adam update, so that one learning rate serves both.
            scale = 0.2 * max(directions.shape[1:]) ** 0.5
            for parameter, direction in zip(alike, directions, strict=True):
                parameter.add_(direction.reshape(parameter.shape), alpha=-lr * scale)
                parameter.grad = None


def _orthogonalised(matrices: Tensor) -> Tensor:
    """``[B, rows, columns]`` with all singular values brought near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalised(matrices.mT).mT
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp_min(1e-12)
    # Half precision is enough, but most CPUs emulate it, many times slower.
    x = x.bfloat16() if x.is_cuda else x
    for _ in range(5):
        gram = x @ x.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=_NEWTON_SCHULZ[1], alpha=_NEWTON_SCHULZ[2])
        x = torch.baddbmm(x, polynomial, x, beta=_NEWTON_SCHULZ[0])
    return x
