"""The artist's settings, checked."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..fog_options import MAX_GLOW, METHODS, TRAINED_DENSITY
from ..imaging.tensors import check_setting

Color = str | Sequence[float]


@dataclass(frozen=True)
class FogSettings:
    """The settings of `add_fog`. With only a method and a density, it is that method as published."""

    method: str
    density: float = TRAINED_DENSITY
    color: Color = "auto"
    glow: float = 0.0
    patchiness: float = 0.0
    ground: float = 0.0
    drift: float = 0.0
    seed: int = 0

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise ValueError(f"method must be one of {', '.join(METHODS)}, not {self.method!r}")
        for name in ("density", "patchiness", "ground", "drift"):
            check_setting(name, getattr(self, name))
        check_setting("glow", self.glow, 0, MAX_GLOW)
        object.__setattr__(self, "color", _parse_color(self.color))

    @property
    def amount(self) -> float:
        """The factor on optical depth: 1 at the trained density, and 3 at the slider's end."""
        share = self.density / TRAINED_DENSITY
        return share * (1 + share) / 2


def _parse_color(color: Color) -> Color:
    """``"auto"``, ``"scene"``, or red, green and blue."""
    if not isinstance(color, str):
        if len(color) == 3 and all(0 <= value <= 1 for value in color):
            return tuple(float(value) for value in color)
    elif (text := color.strip().lower() or "auto") in ("auto", "scene"):
        return text
    elif match := re.fullmatch(r"#?([0-9a-f]{3}|[0-9a-f]{6})", text):
        digits = match[1] if len(match[1]) == 6 else "".join(2 * digit for digit in match[1])
        return tuple(value / 255 for value in bytes.fromhex(digits))
    raise ValueError(f"color must be auto, scene, a code such as #c8d0dc, or three values from 0 to 1, not {color!r}")
