"""Finding a painting's place on its photo, and refusing one that has none."""

import pytest
import torch
import torch.nn.functional as F

from beyondhaze_core import dehaze, merge
from beyondhaze_core.files import read_rgb
from beyondhaze_core.imaging.resample import resize
from beyondhaze_core.imaging.scene import find_scene
from beyondhaze_core.merging.alignment import align
from merging_scenes import alignment_errors, displaced
from scenes import SAMPLES, clear_night, decibels, fogged, hazy_night

DAY = resize(read_rgb(SAMPLES / "beyondhaze_day.jpg"), (320, 480))
FOGGY = fogged(DAY, 0.2)


@pytest.mark.parametrize(
    "moves", [{}, {"shift": 0.2}, {"shift": -0.2}, {"zoom": 0.85}, {"zoom": 1.25}, {"bend": 0.005}]
)
def test_a_displaced_painting_is_found_within_half_a_pixel(moves):
    assert alignment_errors(FOGGY, DAY, **moves).quantile(0.95) < 0.5


@pytest.mark.parametrize(
    "painting",
    [
        resize(DAY, (400, 400)),
        resize(DAY, (1000, 1500)),
        F.pad(DAY, (0, 0, 80, 80), "reflect"),
        F.pad(DAY, (0, 0, 40, 40)),
    ],
    ids=["stretched", "larger", "extended", "letterboxed"],
)
def test_a_painting_of_another_size_or_shape_covers_the_photo(painting):
    aligned = align(painting, FOGGY, find_scene(FOGGY))
    assert aligned.cover.min() == 1 and decibels(resize(aligned.painting, (160, 240)), resize(DAY, (160, 240))) > 35


@pytest.mark.parametrize("cut", ["cropped", "transparent"])
def test_what_a_painting_does_not_cover_stays_faithful(cut):
    inside = (torch.arange(480) - 239.5).abs() < 160
    painting = DAY[..., inside] if cut == "cropped" else torch.cat([DAY * inside, inside.expand(1, 1, 320, 480)], dim=1)
    result = dehaze(FOGGY, 0, strength=0.5)
    merged = merge(result, painting, 1).image
    assert torch.equal(merged[..., :76], result.image[..., :76]) and torch.equal(
        merged[..., 404:], result.image[..., 404:]
    )
    assert (
        decibels(merged[..., 120:360], DAY[..., 120:360]) > decibels(result.image[..., 120:360], DAY[..., 120:360]) + 6
    )
    assert (merged - result.image).mean((0, 1, 2)).diff().abs().max() < 0.02


def test_a_panorama_still_meets_at_its_join():
    clear = torch.cat([DAY[..., :320], DAY[..., :320].flip(3)], dim=3)
    result = dehaze(fogged(clear, 0.2), 0)
    merged = merge(result, clear * torch.linspace(0.7, 1, 640), 1).image
    assert result.frames[0].scene.overlap
    assert (merged[..., 0] - merged[..., -1]).mean().abs() < 3 / 255


@pytest.mark.parametrize(
    "painting", [DAY, clear_night().flip(3), torch.full((1, 3, 64, 64), 0.5), clear_night()[..., :3, :]]
)
def test_a_painting_that_is_not_of_the_photo_is_refused(painting):
    with pytest.raises(ValueError, match=r"^The painting cannot be aligned"):
        merge(dehaze(hazy_night(), 0), painting)


def test_the_same_bars_do_not_make_another_scene_match():
    photo, painting = (F.pad(resize(x, (120, 480)), (0, 0, 60, 60)) for x in (FOGGY, clear_night() + 0.2))
    with pytest.raises(ValueError, match="another scene"):
        merge(dehaze(photo, 0), painting)


def test_one_painting_serves_a_batch_and_the_picture_that_it_does_not_fit_is_named():
    painting = displaced(clear_night())
    merged = merge(dehaze(hazy_night().repeat(2, 1, 1, 1), 0), painting).image
    assert torch.equal(merged[0], merged[1])
    with pytest.raises(ValueError, match="Picture 2 of 2: The painting cannot be aligned"):
        merge(dehaze(torch.cat([hazy_night(), hazy_night().flip(2)]), 0), painting)
