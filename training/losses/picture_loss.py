"""The compact generator's loss. Squared error alone blurs, so it is judged on features and by a critic too."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.func import functional_call

from losses.perceptual import VggFeatures

_FEATURE_WEIGHTS = (0.02, 0.03, 0.04)


def _head(inputs: int, width: int, stride: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, width, 2 * stride, stride, stride // 2),
        nn.LeakyReLU(0.2),
        nn.Conv2d(width, 128, 4, 2, 1),
        nn.LeakyReLU(0.2),
        nn.Conv2d(128, 128, 3, padding=1),
        nn.LeakyReLU(0.2),
        nn.Conv2d(128, 1, 1),
    )


class Critic(nn.Module):
    """Patch critics on fine pixel detail and on frozen VGG features, which learn in minutes rather than days."""

    def __init__(self) -> None:
        super().__init__()
        self.heads = nn.ModuleList([_head(3, 48, 2), _head(128, 96, 2), _head(256, 128, 2)])

    def forward(self, image: Tensor, features: list[Tensor]) -> list[Tensor]:
        detail = image - F.avg_pool2d(image, 5, 1, 2, count_include_pad=False)
        # Compressed, so that a faint grid in a sky weighs as much as the eye makes it.
        views = [(60 * detail).asinh().contiguous(memory_format=torch.channels_last), features[1], features[2]]
        return [head(view).float() for head, view in zip(self.heads, views, strict=True)]


class PictureLoss(nn.Module):
    def __init__(self, adversarial: float) -> None:
        super().__init__()
        self.adversarial, self.vgg = adversarial, VggFeatures()
        self.critic = Critic().requires_grad_(adversarial > 0)

    def parameter_groups(self) -> list[dict[str, Any]]:
        return [{"params": self.critic.parameters(), "lr": 2e-4}] if self.adversarial else []

    def forward(
        self, picture: Tensor, target: Tensor, weight: Tensor, judged: Tensor | float = 1.0
    ) -> dict[str, Tensor]:
        """Losses per sample. ``weight`` is a map; the critic sees the samples where ``judged`` ``[B]`` is 1."""
        features = self.vgg(picture)
        with torch.no_grad():
            wanted = self.vgg(target)
        losses = {"pixels": (weight * (picture - target).abs()).mean((1, 2, 3))}
        losses["features"] = weight.mean((1, 2, 3)) * sum(
            share * (got - want).abs().mean((1, 2, 3), dtype=torch.float32)
            for share, got, want in zip(_FEATURE_WEIGHTS, features, wanted, strict=True)
        )
        if self.adversarial:

            def doubt(verdicts: list[Tensor], sign: int) -> Tensor:
                return judged * torch.stack([F.softplus(sign * v).mean((1, 2, 3)) for v in verdicts]).mean(0)

            # One backward pass trains both sides: the generator against a frozen critic, the critic on fixed pictures.
            frozen = {name: p.detach() for name, p in self.critic.named_parameters()}
            losses["realism"] = self.adversarial * doubt(functional_call(self.critic, frozen, (picture, features)), -1)
            fake = self.critic(picture.detach(), [x.detach() for x in features])
            losses["critic"] = doubt(fake, 1) + doubt(self.critic(target, wanted), -1)
        return losses
