"""The artist's settings, checked."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from PIL import ImageColor

from ..fog_options import DEPTH_TYPES, MAX_GLOW, METHODS, TRAINED_DENSITY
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
    start: float = 0.0
    shafts: float = 0.0
    depth_type: str = DEPTH_TYPES[0]

    def __post_init__(self) -> None:
        for name, choices in (("method", METHODS), ("depth_type", DEPTH_TYPES)):
            if getattr(self, name) not in choices:
                raise ValueError(f"{name} must be one of {', '.join(choices)}, not {getattr(self, name)!r}")
        for name in ("density", "patchiness", "ground", "drift", "start", "shafts"):
            check_setting(name, getattr(self, name))
        check_setting("glow", self.glow, 0, MAX_GLOW)
        object.__setattr__(self, "color", _parse_color(self.color))

    @property
    def amount(self) -> float:
        """The factor on optical depth: 1 at the trained density, and 3 at the slider's end."""
        share = self.density / TRAINED_DENSITY
        return share * (1 + share) / 2


def _parse_color(color: Color) -> Color:
    """``"auto"``, ``"scene"``, or red, green and blue from 0 to 1."""
    if isinstance(color, str) and (word := color.strip().lower() or "auto") in ("auto", "scene"):
        return word
    values = _read_color(word) if isinstance(color, str) else color
    if len(values) == 3 and all(0 <= value <= 1 for value in values):
        return tuple(float(value) for value in values)
    raise ValueError(
        "color must be auto, scene, a name such as white, a code such as #c8d0dc, "
        f"or three values from 0 to 1 such as 0.8, 0.8, 0.9, not {color!r}"
    )


def _read_color(text: str) -> list[float]:
    """Empty if ``text`` is no colour. Whole numbers above 1 are of 255, and a code's alpha is ignored."""
    try:
        if len(parts := re.split(r"[,;\s]+", text.strip("()[] "))) == 3 and not text[0].isalpha():
            in_bytes = all(map(str.isdigit, parts)) and max(map(int, parts)) > 1
            return [float(part) / (255 if in_bytes else 1) for part in parts]
        code = f"#{text}" if re.fullmatch(r"[0-9a-f]+", text) else text
        return [value / 255 for value in ImageColor.getrgb(code)[:3]]
    except ValueError:
        return []
