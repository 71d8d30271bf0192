"""What the bundled fog model has learned. Each test fails if the output layer that it is about is zeroed."""

import pytest
import torch

from beyondhaze_core import add_fog
from beyondhaze_core.files import read_rgb
from beyondhaze_core.files.models import bundled
from beyondhaze_core.fog.view import View
from beyondhaze_core.imaging.resample import resize
from scenes import SAMPLES


@pytest.fixture(params=["day", "night"])
def photo(request):
    return resize(read_rgb(SAMPLES / f"beyondhaze_{request.param}.jpg"), (180, 320))


def correlation(a, b):
    return torch.corrcoef(torch.stack([a.flatten(), b.flatten()]))[0, 1]


def test_land_at_the_horizon_is_deeper_in_fog_than_the_foreground(photo):
    thickness = -add_fog(photo, patchiness=0).transmission.log()
    assert thickness[..., 100:115, :].median() > 1.6 * thickness[..., -20:, :].median()


def test_the_generator_thins_its_fog_over_bright_things(photo):
    transmission = add_fog(photo, method="gridnet", patchiness=0).transmission
    # Along rows, because Eq. 2 makes the fog vary with height whatever the network says.
    along_rows = (x.mean(1) - x.mean((1, 3))[..., None] for x in (transmission, photo))
    assert transmission.std(3).mean() > 0.005 and correlation(*along_rows) > 0.7


def test_the_generators_features_follow_the_scene(photo):
    model = bundled("fog", photo.device)
    view = View(photo, model.distance)
    texture = model.methods["gridnet"](view).texture
    assert texture.std() > 0.02 and correlation(texture, view.image) > 0.2
