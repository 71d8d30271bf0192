"""Severe degradation on the fly."""

import torch
from torch import Tensor

from beyondhaze_core.degradation import degrade


def severely_degraded(clear: Tensor) -> Tensor:
    """A fresh draw of Eq. 4, in float32 even in a mixed-precision run: half precision would erase what survives."""
    with torch.autocast(clear.device.type, enabled=False):
        return degrade(clear, seed=int(torch.randint(2**31, ()))).image
