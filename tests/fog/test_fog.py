from itertools import pairwise
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from beyondhaze_core import add_fog
from beyondhaze_core.files import read_rgb
from beyondhaze_core.files.models import BUNDLED, load_model
from beyondhaze_core.fog_options import METHODS
from beyondhaze_core.imaging.color import luminance, to_linear
from beyondhaze_core.imaging.edges import snap
from beyondhaze_core.imaging.resample import blur, resize
from beyondhaze_core.prior.gridnet import GridNetPrior
from beyondhaze_core.quality.measures import psnr
from framing import cut_out, framed, panorama, step_at_join

SAMPLES = Path(__file__).parents[2] / "samples"
SIZE = (180, 320)


@pytest.fixture(scope="module")
def day():
    return resize(read_rgb(SAMPLES / "beyondhaze_day.jpg"), SIZE)


@pytest.fixture(scope="module")
def night():
    return resize(read_rgb(SAMPLES / "beyondhaze_night.jpg"), SIZE)


def noise(*shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(0))


def lamp_scene(color=(1.0, 0.5, 0.1)):
    """A clipped lamp with a smooth, coloured falloff, in the middle of a dark frame."""
    y, x = torch.meshgrid(torch.arange(240.0) - 120, torch.arange(320.0) - 160, indexing="ij")
    return (0.04 + 14 * torch.tensor(color).view(1, 3, 1, 1) * torch.exp(-(x**2 + y**2) / 18)).clamp(0, 1)


@pytest.mark.parametrize("method", METHODS)
def test_density_zero_is_a_copy_of_the_input(method):
    image = noise(2, 4, 9, 7)
    result = add_fog(image, 0, method=method, ground=1, color="#f00")
    assert torch.equal(result.image, image) and result.image.data_ptr() != image.data_ptr()
    assert torch.equal(result.transmission, torch.ones(2, 1, 9, 7))


@pytest.mark.parametrize("method", METHODS)
def test_fog_grows_steadily_from_nothing(method, day, night):
    for photo in (day, night):
        results = [add_fog(photo, density, method=method) for density in (1e-5, 0.1, 0.4, 0.7, 1.0)]
        assert (results[0].image - photo).abs().max() < 0.01
        for thin, thick in pairwise(results):
            assert (thick.transmission <= thin.transmission + 1e-6).all()
            assert (thick.image - photo).abs().mean() > (thin.image - photo).abs().mean()


def test_fog_thickens_with_distance_and_hides_a_blue_sky():
    photo = read_rgb(SAMPLES / "beyondhaze_day.jpg")
    result = add_fog(photo, patchiness=0)
    sky, mountains, lake = (
        result.transmission[0, 0, rows].mean() for rows in (slice(60), slice(300, 380), slice(660, 720))
    )
    assert sky < 0.05 and sky < mountains < lake
    top = result.image[..., :60, :]
    assert (top.amax(1) - top.amin(1)).mean() < 0.06


def test_transmission_does_not_follow_texture(day):
    checks = ((torch.arange(SIZE[0])[:, None] // 2 + torch.arange(SIZE[1]) // 2) % 2 - 0.5).expand_as(day)
    transmission = add_fog((day + 0.15 * checks).clamp(0, 1)).transmission
    assert (transmission * checks[:, :1])[..., 130:, :].mean().abs() < 0.003


def test_branches_against_the_sky_have_no_halo():
    photo = read_rgb(SAMPLES / "beyondhaze_day.jpg")
    plain = add_fog(photo, patchiness=0).image
    photo[..., :200, 300:900:40] = photo[..., :200, 301:900:40] = 0.05
    branches = add_fog(photo, patchiness=0).image
    assert (branches - plain)[..., 10:80, 303:900:40].abs().max() < 0.04
    assert (plain - branches)[..., 10:80, 300:900:40].mean() > 0.02


def test_a_night_stays_a_night(night):
    foggy, veiled = (add_fog(night, method=method).image for method in ("scene", "simple"))
    assert luminance(night).mean() < luminance(foggy).mean() < 0.4
    assert luminance(foggy).mean() < luminance(veiled).mean()


def test_a_lamp_keeps_its_white_core_and_gets_a_ringless_halo_of_its_colour():
    scene, flat = lamp_scene(), torch.zeros(8, 8)
    glowing, plain = (add_fog(scene, glow=glow, patchiness=0, depth=flat).image for glow in (1, 0))
    assert glowing[0, :, 120, 160].min() > 0.97
    red, green, blue = (glowing - plain)[0, :, 120, 176]
    assert red > 0.05 and red > green > blue
    assert glowing[0, :, 120, 160:240].diff().max() < 1e-3


def test_a_headlight_entering_leaves_the_far_side_of_the_frame_as_it_was(night):
    lit = night.clone()
    lit[..., 150:156, 10:16] = 1
    change = add_fog(lit).image - add_fog(night).image
    assert change[..., 200:].abs().mean() < 0.01


def test_a_grey_scene_stays_neutral(day, night):
    grey = luminance(torch.cat([day, night])).expand(-1, 3, -1, -1)
    foggy = add_fog(grey).image
    assert (foggy.amax(1) - foggy.amin(1)).max() < 1e-3


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("color", ["#3399cc", " 39C ", (0.2, 0.6, 0.8)])
def test_thick_fog_has_the_chosen_colour(method, color):
    depth = torch.zeros(16, 16)
    depth[-1] = 1
    foggy = add_fog(noise(1, 3, 16, 16), 1, method=method, color=color, glow=0, depth=depth).image
    assert torch.allclose(foggy[0, :, 2, 8], torch.tensor([0.2, 0.6, 0.8]), atol=2e-3)


@pytest.mark.parametrize("method", METHODS)
def test_white_in_a_depth_map_of_another_size_is_near(method, day):
    depth = torch.linspace(0, 1, 40).expand(1, 3, 25, 40)
    row = add_fog(day, method=method, depth=depth, patchiness=0).transmission[0, 0, 90]
    assert row[0] < 0.05 and row[-1] > 0.85 and (row.diff() >= -1e-6).all()


@pytest.mark.parametrize("depth", [torch.zeros(1, 64, 64), torch.ones(5, 7), torch.full((1, 1, 3, 3), 0.3)])
def test_a_flat_depth_map_gives_even_fog(depth, day):
    transmission = add_fog(day, depth=depth, patchiness=0).transmission
    assert transmission.max() - transmission.min() < 1e-5 and 0.2 < transmission.mean() < 0.8


def test_one_depth_map_serves_a_batch_and_several_are_matched(day):
    depth = noise(2, 12, 12)
    frames = day.expand(2, -1, -1, -1)
    shared, own = (add_fog(frames, depth=maps).transmission for maps in (depth[:1], depth))
    assert torch.equal(shared[0], shared[1]) and torch.equal(shared[0], own[0]) and not torch.equal(own[0], own[1])


@pytest.mark.parametrize("method", METHODS)
def test_ground_fog_lies_low(method, day):
    transmission = add_fog(day, method=method, ground=1).transmission
    assert transmission[..., :30, :].min() > 0.99 and transmission[..., 120:150, 240:].mean() < 0.5


def test_patches_follow_the_seed_and_leave_global_randomness_alone(day):
    state = torch.get_rng_state()
    first, again, other = (add_fog(day, seed=seed).image for seed in (1, 1, 2**64 - 1))
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert torch.equal(add_fog(day, seed=1, patchiness=0).image, add_fog(day, seed=2, patchiness=0).image)
    assert torch.equal(state, torch.get_rng_state())


def test_patches_hold_still_or_drift_smoothly(day):
    frames = resize(day, (45, 80)).expand(16, -1, -1, -1)
    look = {"method": "simple", "glow": 0, "patchiness": 1, "sequence": False}
    still, moving = (add_fog(frames, drift=drift, **look).transmission for drift in (0, 0.5))
    assert (still == still[0]).all()
    steps = moving.diff(dim=0).abs().mean((1, 2, 3))
    assert steps.min() > 0.5 * steps.max() and (moving[-1] - moving[0]).abs().mean() > 5 * steps.max()
    assert torch.equal(add_fog(frames[:1], drift=0.5, first_frame=9, **look).transmission[0], moving[9])


def test_a_slow_pan_does_not_flicker():
    photo = resize(read_rgb(SAMPLES / "beyondhaze_day.jpg"), (360, 640))
    foggy = add_fog(torch.cat([photo[..., shift : shift + 600] for shift in range(6)]), patchiness=0).image
    aligned = torch.stack([frame[..., 5 - shift : 600 - shift] for shift, frame in enumerate(foggy)])
    assert aligned.diff(dim=0).abs().mean() < 1 / 255


@pytest.mark.parametrize("method", METHODS)
def test_each_picture_of_a_batch_is_as_if_alone(method, day, night):
    together = add_fog(torch.cat([day, night]), method=method).image
    assert torch.equal(together[1:], add_fog(night, method=method).image)


@pytest.mark.parametrize("name", ["beyondhaze_day.jpg", "beyondhaze_night.jpg"])
def test_a_quarter_size_preview_has_the_same_look(name):
    photo = resize(read_rgb(SAMPLES / name), (1440, 2240))
    preview = add_fog(resize(photo, (360, 560))).image
    assert psnr(resize(add_fog(photo).image, (360, 560)), preview) > 38


def test_one_pixel_lines_survive(day):
    photo = resize(day, (1500, 2400))
    photo[..., 1300:, 100::200] = 1
    foggy = add_fog(photo).image[..., 1300:, :]
    assert (foggy[..., 100::200] - foggy[..., 101::200]).mean() > 0.15
    assert (foggy[..., 101::200] - foggy[..., 103::200]).abs().mean() < 0.005


@pytest.mark.parametrize(("sides", "level"), [((0, 0, 40, 40), 0), ((2, 2, 2, 2), 0), ((15, 15, 15, 15), 1)])
def test_borders_stay_clear_and_do_not_change_the_fog(sides, level, day):
    depth = noise(*SIZE)
    for plain, bordered in ((None, None), (depth, framed(depth, sides, 0))):
        expected, result = add_fog(day, depth=plain), add_fog(framed(day, sides, level), depth=bordered)
        assert torch.allclose(result.image, framed(expected.image, sides, level), atol=1e-4)
        assert torch.allclose(result.transmission, framed(expected.transmission, sides, 1), atol=1e-4)


def test_what_lies_under_alpha_0_neither_changes_the_fog_nor_gets_any(day):
    black, white = (add_fog(cut_out(day, level)).image for level in (0, 1))
    visible = black[:, 3:]
    assert torch.equal(black * visible, white * visible) and not (black * (1 - visible)).any()
    assert ((black[:, :3] - add_fog(day).image) * visible).abs().mean() < 0.03


def test_the_fog_of_a_360_photo_meets_at_its_join(day, night):
    for image in map(panorama, (day, night)):
        assert step_at_join(add_fog(image, patchiness=1).image) < step_at_join(image) + 2 / 255


def test_a_dark_ramp_gets_no_banding():
    ramp = torch.linspace(0, 0.05, 1024).expand(1, 3, 64, 1024)
    row = add_fog(ramp, patchiness=0).image[0, 1, 32]
    assert len(row.unique()) > 1000 and row.diff().abs().max() < 1e-3


@pytest.mark.parametrize("size", [(504, 736), (511, 513), (9, 7), (17, 3001), (3001, 17), (1, 1)])
def test_any_size_comes_back_unshifted(size):
    image = noise(1, 3, *size)
    result = add_fog(image, color="#000", glow=0, method="simple")
    assert torch.allclose(to_linear(result.image), to_linear(image) * result.transmission, atol=1e-5)
    assert add_fog(image).transmission.shape == (1, 1, *size)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("value", [0.0, 0.5, 1.0])
def test_blank_frames_give_a_picture(method, value):
    foggy = add_fog(torch.full((1, 1, 20, 30), value), method=method).image
    assert foggy.shape == (1, 1, 20, 30) and foggy.min() >= 0 and foggy.max() <= 1


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    st.sampled_from(METHODS),
    st.tuples(st.integers(1, 4), st.integers(1, 40), st.integers(1, 40)),
    st.sampled_from([torch.float16, torch.bfloat16, torch.float32]),
    st.fixed_dictionaries(
        {name: st.floats(0, 1) for name in ("density", "glow", "patchiness", "ground", "drift", "start", "shafts")}
    ),
)
def test_any_setting_keeps_range_alpha_and_input(method, shape, dtype, look):
    image = noise(1, *shape).to(dtype)
    before = image.clone()
    result = add_fog(image, method=method, **look)
    assert torch.equal(image, before) and result.image.shape == image.shape
    assert all(values.min() >= 0 and values.max() <= 1 for values in result)
    if shape[0] in (2, 4):
        assert torch.equal(result.image[:, -1], image[:, -1].float())


def test_progress_rises_to_one_and_can_cancel(day):
    seen = []
    add_fog(resize(day, (400, 400)).expand(2, -1, -1, -1), progress=seen.append)
    assert len(seen) > 2 and seen == sorted(seen) and seen[-1] == 1

    def cancel(done):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        add_fog(day, progress=cancel)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"density": 1.5}, "density must be from 0 to 1"),
        ({"density": float("nan")}, "density"),
        ({"glow": -1}, "glow"),
        ({"method": "mist"}, "one of scene"),
        ({"color": "blueish"}, "color must be"),
        ({"color": (200, 200, 210)}, "color must be"),
        ({"holdout": torch.full((4, 4), float("nan"))}, "holdout contains NaN"),
        ({"depth_type": "z"}, "one of disparity"),
        ({"start": 2}, "start must be"),
        ({"depth": torch.zeros(4)}, "depth must have the shape"),
        ({"model": GridNetPrior(4, 4)}, "not a gridnet-prior"),
    ],
)
def test_bad_input_is_named(bad, message):
    with pytest.raises((ValueError, TypeError), match=message):
        add_fog(noise(1, 3, 8, 8), **bad)


@pytest.mark.parametrize("method", METHODS)
def test_a_damaged_model_is_an_error_not_a_black_picture(method):
    model = load_model(BUNDLED / "fog.safetensors")
    for parameter in model.parameters():
        parameter.fill_(float("nan"))
    with pytest.raises(FloatingPointError, match="fog model"):
        add_fog(noise(1, 3, 8, 8), method=method, model=model)


def test_snapping_sharpens_a_map_at_an_edge_and_ignores_texture_elsewhere():
    step = (torch.arange(96) >= 48).float().expand(1, 1, 32, 96)
    guide = 0.6 * step + 0.1 * noise(1, 3, 32, 96)
    soft = blur(step, 2)
    snapped = snap(guide, soft, 4, 0.03)
    assert snapped[..., 47:49].diff().mean() > 3 * soft[..., 47:49].diff().mean()
    assert snapped[..., :16].abs().max() < 1e-3
