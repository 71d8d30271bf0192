"""What gets in from a painting, what stays, and what the map says of it."""

from dataclasses import dataclass, replace
from functools import cache

import pytest
import torch

import merging_scenes as scenes
from beyondhaze_core import dehaze, generative_map, merge
from beyondhaze_core.generation.base import TileLayout
from beyondhaze_core.imaging.color import to_srgb
from beyondhaze_core.imaging.resample import blur, resize
from beyondhaze_core.sequence import Steadier
from merging_scenes import IN_FOG, ON_ROAD, SIGN, displaced, middle, standing_out
from scenes import SAMPLES, clear_night, decibels, distance_from, fogged, hazy_night

PAINTING = displaced(clear_night())


@cache
def street(air=1.0):
    scene = scenes.Street.of(SAMPLES / "beyondhaze_day.jpg", air)
    return scene, dehaze(scene.hazy, 0)


@cache
def night():
    return dehaze(hazy_night(), 0)


@dataclass
class Painter:
    """A generator that returns ``paint`` of the faithful result, at any level."""

    paint: object
    layout = TileLayout(max_pixels=10**6, tile=2048, overlap=16, multiple=1)

    def generate(self, tile, level, progress, tap=None):
        return self.paint(tile.faithful)

    def share(self, level, lost):
        return torch.ones_like(lost)


@pytest.mark.parametrize("painter", ["from outside", "generator"])
def test_a_false_painting_gets_in_only_where_fog_hid_the_scene_and_the_map_finds_it(painter):
    scene, result = street()
    if painter == "generator":
        merged = dehaze(scene.hazy, generator=Painter(scene.painting))
    else:
        merged = merge(result, displaced(scene.painting(result.image), 1, zoom=1.02, shift=0.005))
    assert scenes.detail_correlation(merged.image, result.image, SIGN) > 0.98
    assert standing_out(merged.image, ON_ROAD) < 8 and standing_out(merged.image, IN_FOG[0]) > 80
    auroc, wrongly_marked = scene.map_scores(generative_map(merged))
    assert auroc > 0.95 and wrongly_marked < 0.02


def test_an_object_across_a_road_marking_leaves_no_smudge():
    scene, _ = street()
    marked = replace(scene, clear=scene.clear.clone())
    marked.clear[:, :, 390:394] = 0.9
    result = dehaze(marked.hazy, 0)
    merged = merge(result, marked.painting(result.image))
    assert standing_out(merged.image, ON_ROAD) < 10


def test_a_3_in_thick_haze_does_not_become_an_8():
    scene, result = street(0.2)
    true, false = (scenes.with_sign(scene.clear, text) for text in ("EXIT 38", "EXIT 88"))
    stroke = (false - true).mean(1, keepdim=True).clamp_min(0)
    let_in = merge(result, false, 1).image - merge(result, true, 1).image
    assert (let_in * stroke).mean(1).sum() / stroke.square().sum() < 0.25


def test_the_true_scene_gains_6_db_and_more_with_the_level():
    clear = resize(street()[0].clear, (320, 480))
    smoke = (distance_from((320, 480), 140, 260) / 260).square().clamp(0.03, 0.9)
    result = dehaze(fogged(clear, smoke), 0)
    pictures = (merge(result, displaced(clear), level).image for level in (0, 0.3, 1))
    faithful, half, whole = (decibels(middle(picture), middle(clear)) for picture in pictures)
    assert faithful + 2 < half < whole and whole > faithful + 6


def test_level_0_is_the_faithful_result_whatever_was_painted_before():
    painted = merge(dehaze(hazy_night(), 1), PAINTING, 1)
    before = painted.image.clone()
    undone = merge(painted, PAINTING, 0)
    assert torch.equal(undone.image, night().image) and not generative_map(undone).any()
    assert torch.equal(painted.image, before) and torch.equal(before, merge(night(), PAINTING, 1).image)
    darkened = (before < hazy_night()) & (night().image < hazy_night()) & (dehaze(hazy_night(), 1).haze > 0)
    assert darkened.any() and torch.allclose((before + painted.haze)[darkened], hazy_night()[darkened], atol=1e-5)


def test_detail_finer_than_the_painting_stays():
    photo = resize(hazy_night(), (768, 1024))
    photo[..., 100::40] -= 0.1
    result = dehaze(photo, 0, denoise=0)
    pictures = result.image, merge(result, PAINTING, 1).image
    before, after = (((x[..., 98::40] + x[..., 102::40]) / 2 - x[..., 100::40]).mean() for x in pictures)
    assert after > 0.8 * before > 0.03


def test_every_mask_holds():
    rows, columns = torch.meshgrid(torch.arange(192), torch.arange(256), indexing="ij")
    result = dehaze(hazy_night(), 0, mask=(rows < 150).float(), protect=(columns < 80).float())
    merged = merge(result, PAINTING, 1, protect=(columns > 200).float())
    free = (rows < 150) & (columns >= 80) & (columns <= 200)
    assert torch.equal(merged.image[..., ~free], result.image[..., ~free])
    assert torch.equal(merged.image[..., 150:, :], hazy_night()[..., 150:, :])
    assert (merged.image - result.image)[..., free].abs().mean() > 0.005
    assert not generative_map(merged)[..., ~free].any()


@pytest.mark.parametrize("channels", [1, 4])
def test_borders_alpha_and_grey_stay(channels):
    frame = torch.zeros(1, 4, 240, 256)
    frame[:, :3, 24:216], frame[:, 3] = hazy_night(), 0.5
    result = dehaze(frame[:, :channels], 0)
    merged = merge(result, 0.8 * clear_night(), 1).image
    assert merged.shape == result.image.shape and not merged[:, :3, :24].any() and (merged[:, 3:] == 0.5).all()
    wanted = 0.8 * (clear_night() if channels == 4 else clear_night().mean(1, keepdim=True))
    assert decibels(merged[:, :3, 24:216], wanted) > decibels(result.image[:, :3, 24:216], wanted) + 2


def test_another_tone_is_let_in_and_is_not_on_the_map():
    result = street()[1]
    graded = (result.image**1.3 * torch.tensor([1.0, 0.9, 0.75]).view(3, 1, 1)).clamp(0, 1)
    merged = merge(result, graded, 1)
    assert decibels(merged.image, graded) > decibels(result.image, graded) + 10
    assert (generative_map(merged) > 0.2).float().mean() < 0.02


def test_the_map_shows_a_repainting_at_level_0_and_nothing_for_an_unchanged_black_frame():
    scene, _ = street()
    assert generative_map(dehaze(scene.hazy, 0, generator=Painter(scene.painting)))[(..., *IN_FOG[0])].mean() > 0.8
    assert generative_map(dehaze(torch.zeros(1, 3, 64, 64), 1)).max() < 0.01


@pytest.mark.parametrize("radius", [4, 13])
def test_a_glow_can_shrink_to_a_white_lamp_without_a_ring(radius):
    distance, color = distance_from((384, 512), 192, 256), torch.tensor([1, 0.75, 0.45]).view(3, 1, 1)
    hazy = to_srgb((0.06 + 6 / (1 + (distance / radius) ** 2)) * color)
    lamp = to_srgb((0.01 + 6 / (1 + (distance / (0.4 * radius)) ** 2) ** 1.5) * color)
    result = dehaze(hazy, generator=Painter(lambda _: lamp))
    assert (result.image - lamp).square().mean() < 0.02 * (result.faithful - lamp).square().mean()
    outwards = result.image[0, :, 192, 256:].mean(0)
    assert outwards[0] > 0.95 and (outwards - outwards.cummin(0).values).max() < 0.02


def test_a_sequence_is_steady_under_paintings_that_flicker_and_can_come_in_pieces():
    hazy, clear = (torch.cat([x[..., 2 * i : 2 * i + 240] for i in range(6)]) for x in (hazy_night(), clear_night()))
    paintings = clear * torch.tensor([0.9, 0.7] * 3).view(6, 1, 1, 1)
    result = dehaze(hazy, 0, sequence=True)
    steady, alone = (merge(result, paintings, sequence=sequence).image for sequence in (None, False))
    flicker = [blur(x[1:, ..., :-2] - x[:-1, ..., 2:], 8).abs().mean() for x in (steady, alone)]
    assert flicker[0] < 0.3 * flicker[1]
    first, second = Steadier(), Steadier()
    for index in range(2):
        piece = merge(dehaze(hazy[index][None], 0, sequence=first), paintings[index][None], sequence=second)
        assert torch.equal(piece.image[0], steady[index])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"painting": PAINTING.repeat(3, 1, 1, 1)}, "painting is a batch of 3, but result is a batch of 1"),
        ({"painting": PAINTING * torch.nan}, "painting contains NaN"),
        ({"painting": PAINTING.movedim(1, -1)}, "painting must have the shape"),
        ({"generative_level": 1.5}, "generative_level must be from 0 to 1"),
        ({"protect": PAINTING}, "protect must have the shape"),
        ({"result": PAINTING}, "result must be what dehaze returned"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        merge(**{"result": night(), "painting": PAINTING, **arguments})


def test_a_painting_has_no_attention_map():
    with pytest.raises(ValueError, match="difference method"):
        generative_map(merge(dehaze(hazy_night()), PAINTING), "attention")
