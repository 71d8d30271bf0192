"""ImageNet's weights for the encoder of a `ResNetUNet`."""

from typing import Any

import timm
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from beyondhaze_core.networks.unet import ResNetUNet


def load_imagenet_encoder(net: ResNetUNet) -> None:
    """Those of ``timm/resnet18.a1_in1k``, with batch normalisation folded in."""
    resnet: Any = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    layers: list[tuple[nn.Module, Any]] = [(net.stem, (resnet.conv1, resnet.bn1))]
    for stage in range(3):
        for index, source in enumerate(getattr(resnet, f"layer{stage + 1}")):
            block: Any = net.get_submodule(f"encoder.{stage}.{index}")
            layers += [(block.conv1, (source.conv1, source.bn1)), (block.conv2, (source.conv2, source.bn2))]
            if source.downsample is not None:
                layers.append((block.shortcut, source.downsample))
    for layer, (convolution, normalisation) in layers:
        layer.load_state_dict(fuse_conv_bn_eval(convolution, normalisation).state_dict())
