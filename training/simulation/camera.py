"""What a camera and a file do to light: its curve, softness, noise, sharpening and JPEG."""

import io
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from beyondhaze_core.imaging.color import luminance, to_srgb
from beyondhaze_core.imaging.quantize import quantize
from beyondhaze_core.imaging.tensors import size_of
from simulation.draws import chance, log_uniform, uniform


@dataclass(frozen=True)
class Response:
    """A camera's curve from linear light to stored values, with one set of settings for each image."""

    knee: Tensor
    """Light above this is compressed towards white."""
    crosstalk: Tensor
    """The share of a very bright colour that spills into the other channels, which turns a red lamp's core white."""
    contrast: Tensor
    saturation: Tensor
    white: Tensor
    """The highest stored value. A faded look keeps it below 1."""

    @classmethod
    def draw(cls, like: Tensor, knees: tuple[float, float], contrast: float = 0.45) -> Response:
        saturation = uniform(like, 0.75, 1.25) * chance(like, 0.96)
        return cls(
            uniform(like, *knees).clamp_max(0.98),
            log_uniform(like, 0.01, 0.2),
            uniform(like, -0.15, contrast),
            saturation,
            1 - uniform(like, 0, 0.13) * chance(like, 0.15),
        )

    def __call__(self, light: Tensor) -> Tensor:
        light = torch.addcmul(light, self.crosstalk, (light.amax(1, keepdim=True) - 0.7).relu())
        excess = (light - self.knee).relu()
        stored = to_srgb(light - excess * excess / (excess + 1.06 * (1 - self.knee)))
        stored = torch.lerp(stored, stored * stored * (3 - 2 * stored), self.contrast)
        return self.white * torch.lerp(luminance(stored), stored, self.saturation).clamp(0, 1)


def soften(image: Tensor, sigma: Tensor, radius: int = 6) -> Tensor:
    """Gaussian blur with one ``sigma`` ``[B, 1, 1, 1]`` per image."""
    count, channels = image.shape[:2]
    offsets = torch.arange(-radius, radius + 1, device=image.device)
    kernel = (-0.5 * (offsets / sigma.clamp_min(0.05)) ** 2).clamp_min(-30).softmax(3).repeat_interleave(channels, 0)
    planes = F.pad(image, (radius,) * 4, mode="replicate").flatten(0, 1)[None]
    planes = planes.contiguous(memory_format=torch.channels_last)
    planes = F.conv2d(F.conv2d(planes, kernel, groups=count * channels), kernel.mT, groups=count * channels)
    return planes.contiguous().view_as(image)


def jpeg(image: Tensor, quality: Tensor) -> Tensor:
    """A round trip through a real JPEG encoder, at one ``quality`` for each image."""
    # As one tall picture, the batch leaves a GPU in one copy.
    pixels = quantize(image.transpose(0, 1).flatten(1, 2)[None]).reshape(len(image), *size_of(image), -1)
    for picture, setting in zip(pixels, quality.flatten().tolist(), strict=True):
        Image.fromarray(picture).save(file := io.BytesIO(), "JPEG", quality=round(setting))
        picture[:] = Image.open(file)
    return torch.from_numpy(pixels).to(image.device).movedim(-1, 1).contiguous() / 255


def edited(hazy: Tensor, share: float) -> Tensor:
    """``share`` of the pictures with their blacks pulled down, as cameras and editors do to a flat picture."""
    darkest = F.avg_pool2d(hazy, 4).amin((1, 2, 3), keepdim=True)
    black = (darkest * uniform(hazy, 0.2, 1.0) * chance(hazy, share)).clamp_max(0.3)
    return ((hazy - black) / (1 - black)).clamp(0, 1)
