"""Write the synthetic files in samples/ from its two clear photos."""

from pathlib import Path

import av
import torch
from torch import Tensor

from beyondhaze_core.files import read_rgb, write_rgb
from beyondhaze_core.fog import add_fog
from beyondhaze_core.imaging.resample import fit_long_side, resize
from beyondhaze_core.imaging.tensors import size_of
from start import ROOT

_SAMPLES = ROOT / "samples"
_FRAME, _FRAMES, _RATE, _PIXELS_A_FRAME = (216, 384), 12, 12, 2


def merge_pair(clear: Tensor) -> tuple[Tensor, Tensor]:
    """A foggy photo, and a painting that is smaller, warmer, and shows a little more of the scene, off centre."""
    height, width = size_of(clear)
    photo = clear[..., height // 20 : -height // 30, width // 30 : -width // 20]
    small = resize(clear, (height * 5 // 8, width * 5 // 8)).clamp(0, 1)
    return add_fog(photo, 0.6).image, small ** torch.tensor([0.94, 1.0, 1.06]).view(1, 3, 1, 1)


def write_pan(path: Path, photo: Tensor) -> None:
    height, width = _FRAME
    scene = resize(photo, fit_long_side(size_of(photo), width + _FRAMES * _PIXELS_A_FRAME))[0].clamp(0, 1)
    pixels = scene.mul(255).round().byte().movedim(0, -1)[(scene.shape[1] - height) // 2 :][:height]
    with av.open(path, "w") as file:
        stream = file.add_stream("libx264", _RATE, {"crf": "18"}, width=width, height=height, pix_fmt="yuv420p")
        for left in range(0, _FRAMES * _PIXELS_A_FRAME, _PIXELS_A_FRAME):
            frame = av.VideoFrame.from_ndarray(pixels[:, left : left + width].contiguous().numpy(), "rgb24")
            file.mux(stream.encode(frame))
        file.mux(stream.encode())


def write_samples() -> None:
    night, day = (read_rgb(_SAMPLES / f"beyondhaze_{name}.jpg") for name in ("night", "day"))
    foggy_night = add_fog(night, 0.5).image
    write_rgb(_SAMPLES / "beyondhaze_night_fog.jpg", foggy_night)
    for name, picture in zip(("thick_fog", "painting"), merge_pair(day), strict=True):
        write_rgb(_SAMPLES / f"beyondhaze_{name}.jpg", picture)
    write_pan(_SAMPLES / "beyondhaze_night_fog.mp4", foggy_night)
    write_pan(_SAMPLES / "beyondhaze_day.mp4", day)


if __name__ == "__main__":
    write_samples()
