"""What a camera and a file do to a picture: softness, noise and JPEG. Batched, with random settings per image."""

import math

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor

from simulation.draws import chance, log_uniform, uniform

_YCBCR = torch.tensor([[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]])
_FREQUENCY = torch.arange(8.0)
_DCT = torch.cos((2 * _FREQUENCY + 1) * _FREQUENCY[:, None] * math.pi / 16) / 2
_DCT[0] /= math.sqrt(2)
# Smooth stand-ins for the standard's quantisation tables, which encoders vary anyway.
_DIAGONAL = _FREQUENCY[:, None] + _FREQUENCY
_LUMA_STEPS = (12 + 1.3 * _DIAGONAL**2).clamp_max(110)
_CHROMA_STEPS = (17 + 3.2 * _DIAGONAL**2).clamp_max(99)


def soften(image: Tensor, sigma: Tensor, radius: int = 6) -> Tensor:
    """Gaussian blur with one ``sigma`` ``[B, 1, 1, 1]`` per image."""
    count, channels = image.shape[:2]
    offsets = torch.arange(-radius, radius + 1, device=image.device)
    kernel = (-0.5 * (offsets / sigma.clamp_min(0.05)) ** 2).softmax(3).repeat_interleave(channels, 0)
    planes = F.pad(image, (radius,) * 4, mode="replicate").flatten(0, 1)[None]
    planes = F.conv2d(F.conv2d(planes, kernel, groups=count * channels), kernel.mT, groups=count * channels)
    return planes.view_as(image)


def add_noise(image: Tensor, most: float) -> Tensor:
    """Noise of up to ``most`` standard deviation: partly coloured, and clumped as after in-camera processing."""
    noise = torch.randn_like(image)
    noise = torch.lerp(noise[:, :1], noise, uniform(image, 0, 0.8))
    noise = soften(noise, uniform(image, 0.2, 1.0), radius=3)
    noise = noise / noise.std((1, 2, 3), keepdim=True)
    return (image + noise * log_uniform(image, most / 15, most) * chance(image, 0.75)).clamp(0, 1)


def jpeg(image: Tensor, quality: Tensor) -> Tensor:
    """A JPEG round trip with 4:2:0 chroma at ``quality`` ``[B, 1, 1, 1]``. Sides must divide by 16."""
    ycbcr, dct = _YCBCR.to(image), _DCT.to(image)
    scale = torch.where(quality < 50, 50 / quality, 2 - quality / 50)[..., None, None]

    def quantise(planes: Tensor, table: Tensor) -> Tensor:
        blocks = rearrange(planes, "b c (y i) (x j) -> b c y x i j", i=8, j=8)
        steps = (table.to(image) * scale).round().clamp_min(1) / 255
        blocks = dct.T @ ((dct @ blocks @ dct.T / steps).round() * steps) @ dct
        return rearrange(blocks, "b c y x i j -> b c (y i) (x j)")

    luma, chroma = torch.einsum("oc,bchw->bohw", ycbcr, image).split([1, 2], dim=1)
    chroma = F.interpolate(quantise(F.avg_pool2d(chroma, 2), _CHROMA_STEPS), scale_factor=2, mode="bilinear")
    planes = torch.cat([quantise(luma, _LUMA_STEPS), chroma], dim=1)
    return (torch.einsum("oc,bchw->bohw", _YCBCR.inverse().to(image), planes).clamp(0, 1) * 255).round() / 255
