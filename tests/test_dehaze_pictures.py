"""What the bundled weights must get right in the picture."""

import pytest
import torch

from beyondhaze_core import dehaze, generative_map
from beyondhaze_core.defaults import GENERATIVE_LEVEL
from beyondhaze_core.imaging.color import luminance
from beyondhaze_core.imaging.resample import blur, resize
from beyondhaze_core.quality.measures import contrast, veil_left
from beyondhaze_core.sequence import Steadier
from dehazing_quality import auroc
from scenes import clear_night, decibels, distance_from, fogged, hazy_night, lamp_in_fog, noise

levels = pytest.mark.parametrize("level", [0, GENERATIVE_LEVEL])


@levels
def test_haze_goes_and_a_clear_photo_stays(level):
    result = dehaze(hazy_night(), level).image
    assert decibels(result, clear_night()) > decibels(hazy_night(), clear_night()) + 7
    assert veil_left(result, hazy_night()) < 0.4 and contrast(result, hazy_night()) > 1.7
    assert decibels(dehaze(clear_night((384, 512)), level).image, clear_night((384, 512))) > 32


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


@levels
@pytest.mark.parametrize("color", [(1.0, 0.75, 0.45), (1.0, 1.0, 1.0), (0.6, 0.8, 1.0)])
def test_a_lamp_keeps_a_white_core_and_falls_off_without_a_ring(level, color):
    hazy = lamp_in_fog((384, 512), 192, 256, color)
    result = dehaze(hazy, level).image
    assert result.amin(1)[hazy.amin(1) > 0.99].mean() > 0.97
    radius = distance_from((384, 512), 192, 256)[0, 0].div(4).long()
    rings = torch.stack([result[0][:, radius == ring].mean(1) for ring in range(40)])
    assert (rings - rings.cummin(0).values).max() < 0.01


def test_a_sodium_glow_does_not_turn_red():
    def hue(image):
        red, green, blue = image[0]
        return (green - blue) / (red - blue)

    hazy = lamp_in_fog((192, 256), 96, 128, (1.0, 0.4, 0.08))
    glowing = (hazy[0, 0] > 0.85) & (hazy[0, 2] < 0.7)
    assert (hue(dehaze(hazy, 0).image) - hue(hazy))[glowing].abs().max() < 0.05


@levels
def test_branches_against_haze_get_no_halo(level):
    hazy = torch.tensor([0.46, 0.42, 0.36]).view(1, 3, 1, 1).repeat(1, 1, 384, 512)
    hazy[..., 200:212], hazy[..., 330:333] = 0.12, 0.15
    row = luminance(dehaze(hazy, level).image)[0, 0, 100:280].mean(0)
    assert row[204:208].mean() < 0.7 * row[100:150].mean()
    for beside in (row[214:230], row[182:198], row[335:350]):
        assert (beside - row[100:150].mean()).abs().max() < 0.04


def test_a_4k_sky_with_a_lamp_on_a_tile_border_has_no_seam():
    hazy = lamp_in_fog((2160, 3840), 740, 1920)
    change = resize(dehaze(hazy, 1).image - dehaze(hazy, 0).image, (270, 480))
    sky = (distance_from((270, 480), 92, 240) > 50).expand_as(change)
    assert (change - blur(change, 3))[sky].abs().quantile(0.999) < 1 / 255
    assert blur(change, 3)[sky].abs().max() < 0.02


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


def test_change_and_map_go_where_the_signal_was_lost():
    patch = distance_from((384, 512), 200, 260) < 70
    hazy = torch.lerp(fogged(clear_night((384, 512)), 0.85), torch.tensor(0.45), blur(patch.float(), 3))
    result = dehaze(hazy, 1)
    change = (result.image - dehaze(hazy, 0).image).abs().mean(1, keepdim=True)
    assert result.lost[patch].mean() > 0.7 > 0.2 > result.lost[~patch].mean()
    assert change[patch].mean() > 3 * change[~patch].mean()
    assert result.image.diff().abs()[:, :1][patch[..., 1:]].mean() > 0.01
    assert auroc(generative_map(result), patch) > 0.9


def _pan(frames, step=2):
    scene = hazy_night((192, 256 + frames * step))
    clip = torch.cat([scene[..., index * step : index * step + 256] for index in range(frames)])
    return (clip + 0.02 * noise(*clip.shape)).clamp(0, 1)


def test_a_sequence_halves_the_flicker_of_a_noisy_pan():
    clip = _pan(16)

    def flicker(sequence):
        change = dehaze(clip, 0, sequence=sequence).image - clip
        return blur(change[1:, ..., :-2] - change[:-1, ..., 2:], 8).abs().mean()

    assert flicker(True) < 0.5 * flicker(False)


def test_identical_frames_do_not_flicker_and_a_cut_starts_afresh():
    other = lamp_in_fog((192, 256), 50, 60)
    result = dehaze(torch.cat([hazy_night()] * 4 + [other]), sequence=True).image
    assert (result[:4] - result[:1]).abs().max() < 1e-3
    assert torch.equal(result[4:], dehaze(other).image)


def test_a_headlight_entering_leaves_the_rest_of_the_frame_alone():
    beams = [(1 - distance_from((192, 256), 150, column) / 30).clamp(0, 0.6) / 0.6 for column in range(290, 220, -10)]
    result = dehaze(torch.cat([(hazy_night() + beam).clamp_max(1) for beam in beams]), 0, sequence=True).image
    rest = result[..., :128].mean((1, 2, 3))
    assert rest.max() - rest.min() < 0.005


def test_a_video_fed_in_pieces_is_the_same():
    clip, steadier = _pan(4), Steadier()
    pieces = [dehaze(piece, 0, sequence=steadier).image for piece in clip.split(2)]
    assert torch.equal(torch.cat(pieces), dehaze(clip, 0, sequence=True).image)


def test_a_glow_gets_no_rim_where_its_red_channel_stops_being_clipped():
    hazy = lamp_in_fog((384, 512), 192, 256, (1.0, 0.4, 0.08))
    rim = hazy[0, 0] > 0.9
    assert ((1 - dehaze(hazy, 0).image[0, 0]) <= 3.1 * (1 - hazy[0, 0]) + 0.01)[rim & (hazy[0, 2] < 0.7)].all()
