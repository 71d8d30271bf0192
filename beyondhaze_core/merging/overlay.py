"""The generative-level map as a picture to look at."""

import numpy as np
import torch
from torch import Tensor

from ..imaging.color import luminance, smoothstep
from ..imaging.resample import bands
from ..imaging.tensors import colors, size_of

_YELLOW, _RED = (1.0, 0.85, 0.1), (1.0, 0.1, 0.05)
_LABELS = ("recorded", "made up")
_SMALLEST_TEXT = 9


def overlay(image: Tensor, made_up: Tensor) -> Tensor:
    """A grey copy of ``image``, tinted through yellow to red as ``made_up`` rises to 1: ``[B, 3, H, W]``.

    A legend lies in the lower left corner, unless the picture is too small to hold one.
    """
    picture = torch.empty_like(colors(image), dtype=torch.float32)
    for index in range(len(image)):
        for rows in bands(size_of(image), image.device):
            grey = luminance(colors(image[index : index + 1, :, rows]).float())[0].clamp(0, 1)
            picture[index, :, rows] = _tinted(grey, made_up[index, :, rows])
    height, width = size_of(image)
    legend = _legend(max(_SMALLEST_TEXT, round(min(width / 45, height / 16))))
    if 4 * legend.shape[1] <= height and legend.shape[2] <= width:
        picture[:, :, -legend.shape[1] :, : legend.shape[2]] = legend.to(picture.device)
    return picture


def _tinted(grey: Tensor, made_up: Tensor) -> Tensor:
    yellow, red = (grey.new_tensor(color).view(3, 1, 1) for color in (_YELLOW, _RED))
    color = torch.lerp(yellow, red, smoothstep(made_up, 0.3, 0.9))
    return torch.lerp(grey, color, 0.7 * smoothstep(made_up, 0.08, 0.55))


def _legend(text_size: int) -> Tensor:
    """``[3, h, w]``: the scale between its two labels, on black."""
    # ComfyUI has Pillow, and dehazing need not wait for its import.
    from PIL import Image, ImageDraw, ImageFont

    font, height, margin = ImageFont.load_default(text_size), 2 * text_size, text_size // 2
    labels = []
    for text in _LABELS:
        label = Image.new("L", (round(font.getlength(text)) + 2 * margin, height))
        ImageDraw.Draw(label).text((margin, 0.35 * text_size), text, fill=255, font=font)
        labels.append(torch.from_numpy(np.array(label)).div(255).expand(3, -1, -1))
    scale = torch.zeros(3, height, 5 * text_size)
    scale[:, margin:-margin] = _tinted(torch.tensor(0.5), torch.linspace(0, 1, scale.shape[2]))
    return torch.cat([labels[0], scale, labels[1]], dim=2)
