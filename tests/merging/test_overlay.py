"""The map's overlay."""

import torch

from beyondhaze_core.merging.overlay import overlay


def test_recorded_areas_are_untinted_and_made_up_ones_red():
    image = torch.tensor([0.1, 0.9, 0.5]).expand(1, 4, 1, 3)
    picture = overlay(image, torch.tensor([[[[0.0, 0.05, 1.0]]]]))
    assert torch.allclose(picture[..., :2], image[:, :3, :, :2])
    assert picture[0, 0, 0, 2] > 3 * picture[0, 1:, 0, 2].max()


def test_a_legend_in_the_corner_shows_the_scale_between_two_labels():
    picture = overlay(torch.full((2, 3, 300, 450), 0.5), torch.zeros(2, 1, 300, 450))
    legend = picture[1, :, -20:, :225]
    assert torch.allclose(picture[..., :-20, :], torch.tensor(0.5))
    assert torch.allclose(picture[..., 225:], torch.tensor(0.5))
    red = (legend[0] - legend[1] > 0.5).any(0).nonzero()
    assert legend[..., :40].amin(0).max() > 0.8 and legend[..., int(red.max()) + 1 :].amin(0).max() > 0.8
