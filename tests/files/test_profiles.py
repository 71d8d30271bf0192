import struct
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import torch
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from beyondhaze_core.cli import main
from beyondhaze_core.files import Photo, in_srgb, read_photo, read_rgb, with_result, write_photo, write_rgb
from beyondhaze_core.imaging.color import to_linear, to_srgb
from beyondhaze_core.imaging.resample import resize

FOGGY = resize(read_rgb(Path(__file__).parents[2] / "samples" / "beyondhaze_night_fog.jpg"), (72, 96))
SRGB = imagecodecs.cms_profile("srgb")
RAMP = torch.linspace(0, 1, 1024)


def rgb_profile(primaries, white=(0.3127, 0.329, 1), **curve):
    corners = [value for corner in primaries for value in (*corner, 1)]
    return imagecodecs.cms_profile("rgb", whitepoint=white, primaries=corners, **curve)


P3 = [(0.68, 0.32), (0.265, 0.69), (0.15, 0.06)]
PROFILES = {
    "linear": rgb_profile([(0.64, 0.33), (0.3, 0.6), (0.15, 0.06)], gamma=1.0),
    "ProPhoto": rgb_profile([(0.7347, 0.2653), (0.1596, 0.8404), (0.0366, 0.0001)], (0.3457, 0.3585, 1), gamma=1.8),
    "Adobe RGB": rgb_profile([(0.64, 0.33), (0.21, 0.71), (0.15, 0.06)], gamma=2.2),
    "Display P3": rgb_profile(P3, transferfunction=to_linear(RAMP).numpy()),
    "a monitor's": rgb_profile(P3, transferfunction=torch.stack([RAMP**g for g in (1.8, 2.0, 2.4)]).numpy()),
}
EVERY_PROFILE = pytest.mark.parametrize("profile", PROFILES.values(), ids=PROFILES)


def converted(image, source, target):
    pixels = image[0].movedim(0, -1).contiguous().numpy()
    pixels = imagecodecs.cms_transform(pixels, source, target, colorspace="rgb", outcolorspace="rgb", intent=1)
    return torch.from_numpy(pixels).movedim(-1, 0)[None].clamp(0, 1)


def vivid(channels=3):
    return torch.randint(65536, (1, channels, 40, 50), generator=torch.Generator().manual_seed(0)) / 65535


@EVERY_PROFILE
def test_a_photo_is_dehazed_as_its_srgb_twin_and_stays_in_its_profile(tmp_path, monkeypatch, profile):
    monkeypatch.chdir(tmp_path)
    write_photo("in/own.tif", Photo(converted(FOGGY, SRGB, profile), 16, profile))
    write_photo("in/twin.tif", Photo(FOGGY, 16))
    assert main(["dehaze", "in", "out", "--level", "0", "--device", "cpu"]) == 0
    own = read_photo("out/own.tif")
    assert own.profile == profile
    assert (converted(own.image, profile, SRGB) - read_rgb("out/twin.tif")).abs().mean() < 0.2 / 255


@EVERY_PROFILE
def test_no_change_gives_back_every_colour_and_alpha_exactly(tmp_path, profile):
    write_photo(source := tmp_path / "a.png", Photo(vivid(4), 16, profile))
    assert main(["fog", str(source), str(tmp_path / "b.png"), "--density", "0", "--device", "cpu"]) == 0
    assert torch.equal(read_photo(tmp_path / "b.png").image, vivid(4))


def test_a_colour_beyond_srgb_survives_a_small_change_and_does_not_show_through_fog():
    green = Photo(torch.tensor([0.1, 0.8, 0.2]).view(1, 3, 1, 1), 16, PROFILES["Display P3"])
    srgb, fog = in_srgb(green), torch.full((1, 3, 1, 1), 0.7)
    assert (converted(srgb, SRGB, green.profile) - green.image).abs().max() > 0.2
    assert (with_result(green, srgb, srgb * 0.98).image - green.image).abs().max() < 0.02
    assert (with_result(green, srgb, fog).image - fog).abs().max() < 0.002


def test_an_srgb_profile_costs_nothing():
    assert in_srgb(photo := Photo(vivid(), 16, SRGB)) is photo.image


@pytest.mark.parametrize(("name", "channels"), [("a.png", 1), ("a.png", 2), ("a.webp", 1), ("a.bmp", 1), ("a.bmp", 3)])
def test_a_linear_photo_looks_the_same_where_its_profile_cannot_go(tmp_path, name, channels):
    grey = imagecodecs.cms_profile("gray", gamma=1.0, whitepoint=(0.3457, 0.3585, 1))
    image = torch.full((1, channels, 8, 8), 0.2)
    write_photo(tmp_path / name, Photo(image, 16, PROFILES["linear"] if channels == 3 else grey))
    assert (read_rgb(tmp_path / name) - to_srgb(image[:, :1])).abs().max() < 1.5 / 255


@pytest.mark.parametrize("mode", ["L", "RGB", "P"])
def test_a_png_that_declares_linear_gamma_is_read_so(tmp_path, mode):
    info = PngInfo()
    info.add(b"gAMA", struct.pack(">L", 100_000))
    Image.new("RGB", (4, 4), (51, 51, 51)).convert(mode).save(tmp_path / "a.png", pnginfo=info)
    assert np.allclose(read_rgb(tmp_path / "a.png"), to_srgb(torch.tensor(0.2)), atol=1e-3)


def test_a_damaged_profile_is_noted_and_taken_as_srgb(tmp_path, caplog):
    write_photo(tmp_path / "a.png", Photo(FOGGY, 8, SRGB[:150]))
    write_rgb(tmp_path / "b.png", FOGGY)
    assert torch.equal(read_rgb(tmp_path / "a.png"), read_rgb(tmp_path / "b.png")) and "damaged" in caplog.text
