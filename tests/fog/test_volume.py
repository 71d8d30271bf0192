"""Fog lies in the scene: depth maps, ground fog, the start, the holdout, patches and shafts."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from beyondhaze_core import add_fog
from beyondhaze_core.files import read_rgb
from beyondhaze_core.fog_options import METHODS
from beyondhaze_core.imaging.resample import blur, resize
from beyondhaze_core.sequence import Steadier
from scenes import SAMPLES, distance_from

SIZE, HORIZON = (240, 320), 100
FIGURE = (..., slice(70, 225), slice(60, 90))
ROWS = torch.arange(SIZE[0]).view(1, 1, -1, 1).expand(1, 1, *SIZE)


def street():
    """A photo and its exact disparity: flat ground under a sky, and a red figure that stands near the camera."""
    disparity = ((ROWS - HORIZON) / (SIZE[0] - HORIZON)).clamp_min(0)
    disparity[FIGURE] = 0.9
    photo = torch.where(ROWS < HORIZON, 0.75, torch.tensor([0.25, 0.4, 0.2]).view(1, 3, 1, 1))
    photo[FIGURE] = torch.tensor([0.6, 0.1, 0.1]).view(3, 1, 1)
    return photo, disparity


def sample(name, size=SIZE):
    return resize(read_rgb(SAMPLES / f"beyondhaze_{name}.jpg"), size)


def optical_depth(*arguments, **look):
    return -add_fog(*arguments, **look).transmission.clamp_min(1e-12).log()


@pytest.mark.parametrize("method", METHODS)
def test_ground_fog_lies_behind_a_near_figure_and_under_the_sky(method):
    photo, disparity = street()
    through = add_fog(photo, ground=1, depth=disparity, method=method).transmission
    assert through[FIGURE].min() > 0.85 and through[..., :30, :].min() > 0.99
    assert through[..., 105:135, 100:].mean() < 0.4


def test_ground_fog_pools_in_a_valley_and_leaves_a_hill_at_the_same_distance():
    photo, disparity = street()
    disparity[..., 50:121, 200:260] = disparity[..., 120, 0]
    through = add_fog(photo, ground=1, patchiness=0, depth=disparity).transmission
    assert through[..., 55, 230] > 0.9 and through[..., 118, 230] < 0.5


def test_ground_fog_follows_the_ground_and_not_the_frame():
    photo, disparity = street()
    fog = optical_depth(photo, ground=1, patchiness=0, depth=disparity)[0, 0, :, 200]
    tilted = ((ROWS - HORIZON + 60) / (SIZE[0] - HORIZON + 60)).clamp_min(0)
    higher = optical_depth(photo, ground=1, patchiness=0, depth=tilted)[0, 0, :, 200]
    assert 45 < fog.argmax() - higher.argmax() < 75


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.sampled_from(METHODS), st.floats(0.15, 0.8), st.floats(0, 1), st.floats(0, 1))
def test_nothing_nearer_than_the_start_changes(method, start, ground, shafts):
    photo, disparity = sample("night"), street()[1]
    foggy, through = add_fog(photo, method=method, start=start, ground=ground, shafts=shafts, depth=disparity)
    near = disparity / disparity.max() > 1.001 - start
    assert torch.equal(foggy * near, photo * near) and through[near].min() == 1
    assert through[..., HORIZON + 2, 200] < 0.6


def test_the_start_clears_the_foreground_without_a_depth_map():
    photo = sample("day")
    plain, started = (add_fog(photo, start=start).image for start in (0, 0.75))
    # On the right, the lake mirrors the far mountains.
    assert torch.equal(started[..., -10:, :200], photo[..., -10:, :200]) and not torch.equal(plain, started)
    assert (started - plain)[..., :10, :].abs().mean() < 0.03


def test_a_holdout_of_another_size_stays_in_front_and_gets_no_rim():
    photo, holdout = sample("day"), torch.zeros(120, 160)
    holdout[20:110, 60:90] = 1
    foggy, through = add_fog(photo, holdout=holdout, patchiness=0)
    inside = (..., slice(42, 218), slice(122, 178))
    assert torch.equal(foggy[inside], photo[inside]) and through[inside].min() == 1
    assert (through - add_fog(photo, patchiness=0).transmission)[..., 182:].abs().mean() < 0.01


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.floats(0.01, 5000), st.sampled_from(["disparity", "distance"]))
def test_a_depth_map_may_have_any_scale_and_run_either_way(scale, kind):
    photo, disparity = street()
    values = disparity if kind == "disparity" else 1 / (disparity + 0.1) - 1 / (disparity.max() + 0.1)
    plain = add_fog(photo, depth=values, depth_type=kind).transmission
    assert plain[FIGURE].min() > 0.85 and plain[..., :HORIZON, 100:].max() < 0.15
    for other, other_kind in ((scale * values, kind), (scale * (values.max() - values), f"inverted-{kind}")):
        assert torch.allclose(add_fog(photo, depth=other, depth_type=other_kind).transmission, plain, atol=2e-3)


@pytest.mark.parametrize("sky", [torch.nan, torch.inf, 1e10, 65504.0])
def test_a_renders_sky_is_far_whatever_stands_for_it(sky):
    photo, disparity = street()
    metres = torch.where(disparity > 0.03, 2 / disparity, sky)
    through = add_fog(photo, depth=metres, depth_type="distance", patchiness=0).transmission
    assert through[..., :50, :].max() < 0.02 and through[FIGURE].min() > 0.85
    assert torch.allclose(through[..., 110, 200].log() / through[..., 120, 200].log(), torch.tensor(2.0), atol=0.05)


def test_a_soft_depth_map_takes_the_photos_outline():
    photo, disparity = street()
    soft = resize(blur(disparity, 3), (60, 80))
    exact, refined = (add_fog(photo, depth=x, patchiness=0).transmission for x in (disparity, soft))
    unrefined = add_fog(torch.full_like(photo, 0.7), depth=soft, patchiness=0).transmission
    beside = (..., slice(110, 150), slice(80, 100))
    assert (refined - exact)[beside].abs().mean() < 0.5 * (unrefined - exact)[beside].abs().mean()


def test_patches_are_smaller_in_the_distance():
    def roughness(nearness):
        depth = torch.full(SIZE, nearness)
        depth[-1] = 1
        field = optical_depth(street()[0], patchiness=1, depth=depth)[..., :200, :].log()
        return field.diff(dim=3).std() / field.std()

    assert roughness(0.03) > 1.8 * roughness(0.7)


def test_patches_stay_with_the_scene_in_a_pan_also_when_it_comes_in_pieces():
    photo, look = sample("day", (240, 400)), {"patchiness": 1, "depth": torch.zeros(4, 4)}
    frames = torch.cat([photo[..., shift : shift + 320] for shift in range(0, 48, 8)])
    followed, stuck = (add_fog(frames, sequence=x, **look).transmission for x in (True, False))
    assert (followed[0, ..., 40:] - followed[-1, ..., :-40]).abs().mean() < 0.01
    assert (stuck[0, ..., 40:] - stuck[-1, ..., :-40]).abs().mean() > 0.03
    steadier = Steadier()
    pieces = [add_fog(piece, sequence=steadier, **look).transmission for piece in frames.chunk(2)]
    assert torch.equal(torch.cat(pieces), followed)


def test_distant_detail_softens_beyond_its_loss_of_contrast():
    photo, disparity = (resize(x, (720, 960)) for x in street())
    photo = photo + 0.1 * (torch.arange(960) % 2 - 0.5)
    ours, veiled = (
        add_fog(photo, depth=disparity, method=method, color="scene").image[..., 600:].diff().abs().mean((0, 1, 3))
        for method in ("scene", "simple")
    )
    assert ours[340] < 0.5 * veiled[340] and ours[-1] > 0.9 * veiled[-1]


def test_a_street_lamp_throws_a_cone_that_a_near_figure_hides():
    photo = (0.05 + 9 * torch.exp(-(distance_from(SIZE, 40, 160) ** 2) / 10)).clamp_max(1).repeat(1, 3, 1, 1)
    disparity = ((ROWS - HORIZON) / 140).clamp_min(0)
    disparity[..., 34:46, 154:166] = 0.2

    def added(depth):
        return (add_fog(photo, shafts=1, depth=depth).image - add_fog(photo, depth=depth).image).mean(1)[0]

    below = (slice(60, 90), slice(150, 170))
    assert added(disparity)[below].mean() > 0.03 + added(disparity)[30:50, 180:210].mean()
    hidden = disparity.clone()
    hidden[..., 55:, 140:180] = 0.9
    assert added(hidden)[below].mean() < 0.3 * added(disparity)[below].mean()


def test_what_stands_before_the_sun_casts_a_shadow_through_the_fog():
    photo, disparity = street()
    photo = torch.where(ROWS < HORIZON, 0.6 + 0.4 * torch.exp(-(distance_from(SIZE, 25, 200) ** 2) / 900), photo)
    tree, shaded, near = (..., slice(45, 62), slice(192, 208)), photo.clone(), disparity.clone()
    shaded[tree], near[tree] = 0.1, 0.3

    def rays(image, depth):
        return add_fog(image, shafts=1, depth=depth).image - add_fog(image, depth=depth).image

    shadow = rays(shaded, near) - rays(photo, disparity)
    assert shadow[..., 70:95, 196:204].mean() < -0.02 < shadow[..., 70:95, 250:280].mean()
