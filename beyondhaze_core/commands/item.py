"""What a command's function is given for each photo or frame, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from ..progress import Progress


@dataclass(frozen=True)
class Item:
    series: Path
    """The video that this is a frame of, or the folder that the photo is in."""
    number: int
    """Its place in ``series``."""
    path: Path
    image: Tensor
    """In sRGB, whatever the file's profile."""
    matched: dict[str, Any]
    """A tensor, or None, by the name of its keyword argument."""
    progress: Progress
    above_white: bool = False
    """Whether ``image`` goes on above 1, as a float file's does for a command that can use that."""
    disposable: bool = False
    """Whether ``image`` may be overwritten."""


Process = Callable[[Item], dict[str, Tensor]]
"""Gives pictures by the name of the option that says where they go. The result itself is ``output``."""
