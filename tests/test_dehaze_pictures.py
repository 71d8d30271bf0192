"""What the bundled weights must get right in the picture."""

import copy
import io

import numpy as np
import pytest
import torch
from PIL import Image

import picture_faults as faults
from beyondhaze_core import dehaze
from beyondhaze_core.defaults import GENERATIVE_LEVEL
from beyondhaze_core.files.models import bundled
from beyondhaze_core.imaging.color import luminance, to_linear, to_srgb
from beyondhaze_core.imaging.quantize import quantize
from beyondhaze_core.imaging.resample import blur, resize
from beyondhaze_core.quality.measures import veil_left
from framing import day_photo
from scenes import clear_night, decibels, distance_from, fogged, hazy_night, lamp_in_fog, noise

levels = pytest.mark.parametrize("level", [0, GENERATIVE_LEVEL])
SODIUM = (1.0, 0.4, 0.08)


def foggy_day(transmission=0.25, air=(0.6, 0.6, 0.62)):
    return to_srgb(torch.lerp(torch.tensor(air).view(3, 1, 1), to_linear(day_photo()), transmission))


def detail(picture):
    return (picture - blur(picture, 2)).abs().mean()


@levels
def test_haze_goes_and_a_clear_photo_stays(level):
    result = dehaze(hazy_night(), level, brightness=0).image
    assert decibels(result, clear_night()) > decibels(hazy_night(), clear_night()) + 7
    assert veil_left(result, hazy_night()) < 0.4 and detail(result) > 1.4 * detail(hazy_night())
    assert decibels(dehaze(clear_night((384, 512)), level).image, clear_night((384, 512))) > 32


@pytest.mark.parametrize("air", [(0.6, 0.6, 0.62), (0.62, 0.58, 0.5), (0.5, 0.56, 0.66)])
def test_dense_day_fog_clears_without_turning_sepia(air):
    hazy, land = foggy_day(air=air), (..., slice(90, None), slice(None))
    result = dehaze(hazy, 0, brightness=0).image
    assert detail(result[land]) > 2.5 * detail(hazy[land])
    assert faults.tint(hazy, result) < 2


@levels
@pytest.mark.parametrize("grey", [0.0, 0.5, 1.0])
def test_a_flat_frame_stays_flat(level, grey):
    result = dehaze(torch.full((1, 3, 128, 160), grey), level).image
    assert result.std() < 0.02
    assert grey == 0.5 or (result - grey).abs().mean() < 0.01


@levels
def test_a_grey_scene_stays_neutral(level):
    result = dehaze(luminance(hazy_night()).repeat(1, 3, 1, 1), level).image
    assert (result.amax(1) - result.amin(1)).max() < 1 / 255


@pytest.mark.parametrize("level", [0, GENERATIVE_LEVEL, 1])
@pytest.mark.parametrize("color", [SODIUM, (1.0, 0.75, 0.45), (1.0, 1.0, 1.0), (0.6, 0.8, 1.0)])
def test_a_lamp_keeps_a_bright_core_and_falls_off_without_a_ring(level, color):
    result = dehaze(lamp_in_fog((384, 512), 192, 256, color), level).image
    assert result[0, :, 192, 256].max() > 0.9
    radius = distance_from((384, 512), 192, 256)[0, 0].div(4).long()
    rings = torch.stack([result[0][:, radius == ring].mean(1) for ring in range(40)])
    assert (rings - rings.cummin(0).values).max() < 0.01


def test_a_sodium_glow_is_dimmed_and_stays_orange():
    hazy = lamp_in_fog((192, 256), 96, 128, SODIUM)
    result, clipped = dehaze(hazy, 0).image, hazy[0, 0] > 0.95
    red, green, blue = result[0]
    assert (green[clipped] < red[clipped] + 0.01).all() and (blue[clipped] < green[clipped]).all()
    ring = clipped & (hazy[0, 1] < 0.85)
    assert 0.3 < ((green - blue) / (red - blue))[ring].mean() < 0.7 and red[ring].mean() < 0.8


def test_the_level_shrinks_a_blown_out_glow_and_only_the_trained_generator_does():
    hazy = to_srgb(to_linear(hazy_night((384, 512))) + 4 * to_linear(lamp_in_fog((384, 512), 100, 300)) - 0.1)
    near = distance_from((384, 512), 100, 300) < 60
    idle = copy.deepcopy(bundled("generator", torch.device("cpu")))
    for parameter in idle.leave.parameters():
        parameter.zero_()

    def white_area(level, generator=None):
        return int((near & (dehaze(hazy, level, generator=generator).image.amin(1, keepdim=True) > 0.85)).sum())

    assert 0 < white_area(1) < 0.5 * white_area(0) and white_area(1, idle) > 0.9 * white_area(0)


def test_the_level_firms_up_a_faint_distance():
    low, high = (dehaze(foggy_day(0.08), level).image for level in (0, 1))
    assert detail(high) > 1.1 * detail(low)


def test_noise_ends_lower_than_it_began_and_only_with_denoise():
    hazy = resize(foggy_day(), (540, 960))
    grain = blur(noise(1, 3, 540, 960), 0.7) * 0.02
    Image.fromarray(quantize(hazy + grain)).save(file := io.BytesIO(), "JPEG", quality=95)
    noisy = torch.from_numpy(np.array(Image.open(file))).movedim(-1, 0)[None] / 255
    clean = dehaze(hazy, 0, denoise=0).image
    kept, removed = (dehaze(noisy, 0, denoise=amount).image for amount in (0, 1))
    assert detail(removed - clean) < 0.5 * detail(kept - clean)
    sky = (0.1, 0.02, 0.9, 0.15)
    assert faults.fine_variation(noisy, removed, sky) < 1 < faults.fine_variation(noisy, removed, (0.1, 0.6, 0.9, 0.9))


@levels
def test_branches_against_haze_get_no_halo(level):
    hazy = torch.tensor([0.46, 0.42, 0.36]).view(1, 3, 1, 1).repeat(1, 1, 384, 512)
    hazy[..., 200:212], hazy[..., 330:333] = 0.12, 0.15
    row = luminance(dehaze(hazy, level).image)[0, 0, 100:280].mean(0)
    assert row[204:208].mean() < 0.7 * row[100:150].mean()
    for beside in (row[214:230], row[182:198], row[335:350]):
        assert (beside - row[100:150].mean()).abs().max() < 0.04


def test_a_4k_sky_has_no_seam_between_the_denoisers_tiles():
    hazy = lamp_in_fog((1400, 2000), 640, 1280)
    change = dehaze(hazy, 0).image - dehaze(hazy, 0, denoise=0).image
    sky = (distance_from((1400, 2000), 640, 1280) > 200).expand_as(change)
    down, across = (sky * change.diff(dim=axis, append=change.narrow(axis, -1, 1)) for axis in (2, 3))
    assert max(down[..., 639::640, :].abs().max(), across[..., 639::640].abs().max()) < 0.5 / 255
    assert change.any() and max(down.abs().max(), across.abs().max()) < 1.1 / 255


def test_a_preview_looks_like_the_photo():
    photo = resize(hazy_night((480, 640)), (1440, 1920))
    assert decibels(resize(dehaze(photo, 0).image, (360, 480)), dehaze(resize(photo, (360, 480)), 0).image) >= 38


def test_one_pixel_lines_survive_at_24_mp():
    photo = resize(hazy_night(), (4000, 6000))
    photo[..., 100::200] -= 0.1
    result = dehaze(photo).image
    depth = (result[..., 98::200] + result[..., 102::200]) / 2 - result[..., 100::200]
    assert depth.mean() > 0.07


@levels
def test_a_dark_ramp_is_not_banded(level):
    row = dehaze(torch.linspace(0, 0.05, 512).expand(1, 3, 64, 512), level).image[0, 1, 32]
    assert len(row.unique()) > 400 and row.diff().abs().max() < 1 / 255


@pytest.mark.parametrize("shape", ["disc", "hard-edged corner"])
def test_the_lost_signal_marks_an_opaque_bank(shape):
    bank = distance_from((384, 512), 200, 260) < 70
    if shape != "disc":
        bank = torch.zeros_like(bank)
        bank[..., 230:, :200] = True
    hazy = torch.lerp(fogged(clear_night((384, 512)), 0.85), torch.tensor(0.45), blur(bank.float(), 1))
    result = dehaze(hazy, 0)
    assert result.lost[bank].mean() > 0.7 and result.transmission[bank].mean() < 0.25
    assert dehaze(clear_night((384, 512)), 0).lost.max() < 0.5


def test_fine_texture_is_not_taken_for_noise_in_a_photo_whose_plain_parts_are_clean():
    hazy = resize(foggy_day(), (360, 640))
    hazy[..., 220:, :] += 0.03 * blur(noise(1, 1, 140, 640), 0.7)
    kept, denoised = (dehaze(hazy, 0, denoise=amount).image[..., 240:, :] for amount in (0, 1))
    assert detail(denoised) > 0.85 * detail(kept)
