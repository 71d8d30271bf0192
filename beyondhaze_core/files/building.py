"""Builds the network that a file's header describes, without trusting the header."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

_FACTORIES = (torch.empty, torch.zeros, torch.ones, torch.rand, torch.randn)
# Each tensor counts for this many values more than it holds, so that a million tiny layers are too many as well.
_TENSOR_COST = 2**13
# Room for constants and temporaries, which are built but not stored.
_SLACK = 2**25


class _Budget(TorchFunctionMode):
    """Stops a constructor before it allocates far more than ``tensors``. It acts in this thread only.

    Building on the meta device would do too, but can import torch's compiler, which takes longer than a dehaze.
    """

    def __init__(self, tensors: Iterable[Tensor]) -> None:
        super().__init__()
        self.left = _SLACK + 2 * sum(tensor.numel() + _TENSOR_COST for tensor in tensors)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is nn.init.kaiming_uniform_:
            # Drawing weights is most of the time that building takes, and the file's are about to replace them.
            return kwargs["tensor"]
        if func in _FACTORIES:
            sizes = args or [kwargs["size"]]
            shape = sizes[0] if isinstance(sizes[0], Sequence) else sizes
            self.left -= abs(math.prod(map(int, shape))) + _TENSOR_COST
            if self.left < 0:
                raise ValueError("they describe a far larger network than it holds")
        return func(*args, **kwargs)


def build(model_class: Callable[..., nn.Module], settings: dict[str, Any], tensors: Mapping[str, Tensor]) -> Any:
    """``model_class(**settings)`` holding ``tensors``. A ValueError says what is wrong with either."""
    try:
        # Building a network draws random numbers, which must not disturb the caller's random state.
        with torch.random.fork_rng(devices=[]), _Budget(tensors.values()):
            model = model_class(**settings)
    except (TypeError, ValueError, RuntimeError, ArithmeticError, LookupError) as error:
        raise ValueError(f"its settings {settings} cannot be used: {error}") from error
    needed = model.state_dict()
    for fault, names in (
        ("missing", [name for name in needed if name not in tensors]),
        ("unknown", [name for name in tensors if name not in needed]),
        ("of the wrong shape", [name for name, x in needed.items() if tensors.get(name, x).shape != x.shape]),
    ):
        if names:
            more = f", as are {len(names) - 1} more" if names[1:] else ""
            raise ValueError(f"the tensor {names[0]} is {fault}{more}")
    model.load_state_dict(tensors)
    return model
