"""The VGG-16 perceptual loss."""

import timm
import torch
from torch import Tensor, nn

RELU1_2, RELU2_2, RELU3_3 = 3, 8, 15


class VggFeatures(nn.Module):
    """``features[:16]`` of ``timm/vgg16.tv_in1k``, frozen. Returns relu1_2, relu2_2 and relu3_3."""

    mean: Tensor
    std: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.layers = timm.create_model("vgg16.tv_in1k", pretrained=True).features[: RELU3_3 + 1]
        self.register_buffer("mean", torch.tensor([0.485, 0.456, 0.406]).view(3, 1, 1))
        self.register_buffer("std", torch.tensor([0.229, 0.224, 0.225]).view(3, 1, 1))
        self.requires_grad_(False)

    def forward(self, image: Tensor) -> list[Tensor]:
        x = ((image - self.mean) / self.std).contiguous(memory_format=torch.channels_last)
        features = []
        for index, layer in enumerate(self.layers):
            x = layer(x)
            if index in (RELU1_2, RELU2_2, RELU3_3):
                features.append(x)
        return features
