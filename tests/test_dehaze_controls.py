"""Each control does its own job, and frames that are not all scene come out right."""

from itertools import pairwise

import pytest
import torch

from beyondhaze_core import dehaze, generative_map
from beyondhaze_core.imaging.color import luminance, to_linear, to_srgb
from beyondhaze_core.imaging.resample import blur
from beyondhaze_core.prior.gridnet import GridNetPrior
from framing import cut_out, day_photo, framed, panorama, step_at_join
from scenes import clear_night, distance_from, fogged, hazy_night, lamp_in_fog

SIZE = (192, 256)
LAMP_DISTANCE = distance_from(SIZE, 50, 190)
GLOWING = to_srgb(to_linear(hazy_night()) + to_linear(lamp_in_fog(SIZE, 50, 190)) - 0.03)


def faithful(photo, **controls):
    return dehaze(photo, 0, **{"brightness": 0} | controls).image


def darkening(result, where):
    return float((luminance(GLOWING) - luminance(result))[where].mean())


def test_brightness_runs_from_the_bare_result_to_the_photos_mid_tones():
    medians = [luminance(faithful(hazy_night(), brightness=amount)).median().item() for amount in (0, 0.5, 1)]
    assert medians[0] < 0.7 * medians[2]
    assert medians[1] == pytest.approx((medians[0] + medians[2]) / 2, abs=0.015)
    assert medians[2] == pytest.approx(luminance(hazy_night()).median().item(), abs=0.025)


def test_glow_and_veil_are_removed_apart():
    halo, far = (LAMP_DISTANCE > 10) & (LAMP_DISTANCE < 25), LAMP_DISTANCE > 150
    both, only_glow, only_veil = (faithful(GLOWING, **x) for x in ({}, {"veil": 0}, {"glow": 0}))
    assert darkening(only_glow, halo) > 0.1 and darkening(only_glow, far) < 0.4 * darkening(both, far)
    assert darkening(only_veil, far) > 0.5 * darkening(both, far)
    assert darkening(only_veil, halo) < 0.5 * darkening(both, halo)
    assert torch.allclose(faithful(GLOWING, veil=0, glow=0), GLOWING, atol=0.012)


@pytest.mark.parametrize("photo", [hazy_night(), day_photo()], ids=["hazy", "clear"])
def test_veil_above_1_forces_more_even_where_the_model_saw_none(photo):
    floors = [faithful(photo, veil=veil).amin(1).quantile(0.2) for veil in (0.5, 1, 1.25, 1.5)]
    assert all(a >= b for a, b in pairwise(floors)) and floors[3] < 0.85 * floors[1]


def test_a_prior_that_cannot_tell_veil_from_glow_says_so():
    with pytest.raises(ValueError, match="leave veil at 1"):
        dehaze(hazy_night(), 0, veil=0.5, prior=GridNetPrior(4, 4))


def test_keep_color_brings_back_the_photos_hues_and_not_its_haze():
    def hues(picture):
        broad = blur(picture, 12)
        return broad / luminance(broad)

    hazy = to_srgb(torch.lerp(torch.tensor([0.55, 0.45, 0.25]).view(3, 1, 1), to_linear(day_photo()), 0.4))
    removed, kept = (faithful(hazy, keep_color=amount) for amount in (0, 1))
    assert (hues(kept) - hues(hazy)).abs().mean() < 0.3 * (hues(removed) - hues(hazy)).abs().mean()
    assert (luminance(kept) - luminance(removed)).abs().mean() < 0.02


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_outside_the_mask_the_input_is_kept_bit_for_bit(dtype):
    photo, mask = GLOWING.to(dtype), torch.zeros(24, 32)
    mask[:, 16:] = 1
    result = dehaze(photo, 1, mask=mask)
    assert torch.equal(result.image[..., :120], photo[..., :120].float())
    assert not result.haze[..., :120].any() and not generative_map(result)[..., :120].any()
    assert (result.image - dehaze(photo, 1).image)[..., 136:].abs().mean() < 0.005


def test_the_haze_layer_puts_the_haze_back_and_transmission_follows_the_fog():
    result = dehaze(hazy_night(), 0, brightness=0)
    assert result.haze.mean() > 0.1 and (result.image + result.haze - hazy_night()).abs().mean() < 0.01
    through = [dehaze(x, 0).transmission.mean() for x in (clear_night(), hazy_night(), fogged(clear_night(), 0.1))]
    assert through[0] > 0.85 and through[0] > through[1] > through[2]


@pytest.mark.parametrize(("sides", "level"), [((0, 0, 30, 30), 0.0), ((2, 2, 2, 2), 0.0), ((20, 20, 20, 20), 1.0)])
def test_a_border_is_kept_and_changes_nothing_inside_it(sides, level):
    result = dehaze(framed(GLOWING, sides, level))
    assert torch.allclose(result.image, framed(dehaze(GLOWING).image, sides, level), atol=1e-4)
    assert torch.allclose(generative_map(result), framed(generative_map(dehaze(GLOWING)), sides, 0.0), atol=1e-3)


def test_what_lies_under_alpha_0_does_not_matter():
    black, white = (dehaze(cut_out(hazy_night(), under)).image for under in (0.0, 1.0))
    assert ((black - white) * black[:, 3:]).abs().max() < 2 / 255


def test_a_panorama_still_meets_at_its_join():
    photo = panorama(hazy_night())
    result = dehaze(photo).image
    elsewhere = float(result.diff().abs().mean())
    assert step_at_join(result) < max(step_at_join(photo), elsewhere) + 2 / 255
