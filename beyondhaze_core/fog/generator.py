"""The fog model: everything that Fog has learned, in one file."""

from typing import Any, ClassVar

from torch import nn

from ..files.models import StoredModel
from ..fog_options import METHODS
from .distance import DistanceNet
from .lighting import SceneLight
from .methods import DarkChannelFog, DepthAwareFog, GridNetFog, SceneFog, SimpleFog


class FogGenerator(StoredModel):
    """``training/train_fog.py`` trains the methods and the light; ``training/train_distance.py`` the distance."""

    kind = "fog-generator"
    format_version = 2
    distance_network: ClassVar[Any] = DistanceNet

    def __init__(self, channels: int = 16, growth: int = 16) -> None:
        super().__init__(channels=channels, growth=growth)
        self.distance = self.distance_network()
        self.light = SceneLight()
        methods = (SceneFog(), GridNetFog(channels, growth), SimpleFog(), DepthAwareFog(), DarkChannelFog())
        self.methods = nn.ModuleDict(dict(zip(METHODS, methods, strict=True)))
