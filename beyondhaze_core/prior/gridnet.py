"""The fog paper's dehazer: GridNet, trained by ``training/train_dehazer.py``."""

from torch import Tensor

from ..networks.gridnet import GridNet
from ..progress import Progress, silent
from .direct import DirectPrior


class GridNetPrior(DirectPrior):
    """Predicts the change to the photo, so that an untrained one leaves it as it is."""

    kind = "gridnet-prior"
    # The network sees a fixed number of pixels around each one, so it runs near the size it is trained at.
    working_pixels = 512 * 384

    def __init__(self, channels: int = 16, growth: int = 16) -> None:
        super().__init__(channels=channels, growth=growth)
        self.net = GridNet(channels, growth).start_at_zero()

    def predict(self, image: Tensor, progress: Progress = silent) -> Tensor:
        change: Tensor = self.net(2 * image - 1)
        progress(1.0)
        return image + change
