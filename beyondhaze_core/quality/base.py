"""What `score` needs from a metric."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor, nn


@dataclass(frozen=True)
class Metric:
    name: str
    measure: Callable[..., Tensor]
    """Gives ``[1]`` from one picture ``[1, 3, H, W]``, followed by its reference if it needs one."""
    lower_is_better: bool = False
    needs_reference: bool = False
    network: nn.Module | None = None
    """The weights of a learned metric. It computes where these are, and at a fixed size by default."""

    @property
    def heading(self) -> str:
        return f"{self.name} ({'lower' if self.lower_is_better else 'higher'} is better)"
