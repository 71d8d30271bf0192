"""EXR and float TIFF."""

from pathlib import Path

import numpy as np
import OpenEXR
import pytest
import tifffile
import torch

from beyondhaze_core.files import Photo, read_photo, read_rgb, write_photo, write_rgb
from beyondhaze_core.files.profiles import linear_profile
from beyondhaze_core.imaging.color import to_linear, to_srgb
from scenes import clear_night, distance_from, hazy_night

SIZE = (72, 96)
ACES_CG = (0.713, 0.293, 0.165, 0.83, 0.128, 0.044, 0.32168, 0.33767)


def pixels_of(image):
    return image[0].movedim(0, -1).contiguous().numpy()


def with_lamp(picture, power):
    return pixels_of(torch.where(distance_from(SIZE, 40, 30) < 2, power, to_linear(picture)))


def save(name, pixels, header=(), **passes):
    if name.endswith(".tif"):
        tifffile.imwrite(name, pixels, photometric="rgb")
    else:
        channels = {letter: plane.copy() for letter, plane in zip("RGBA", np.moveaxis(pixels, 2, 0), strict=False)}
        OpenEXR.File({"compression": OpenEXR.ZIP_COMPRESSION, **dict(header)}, channels | passes).write(name)


def load(name):
    if name.endswith(".tif"):
        return tifffile.imread(name)
    channels = OpenEXR.File(name).channels()
    return channels["RGBA" if "RGBA" in channels else "RGB"].pixels


@pytest.mark.parametrize("line", ["dehaze {} {} --strength 0", "fog {} {} --density 0"])
@pytest.mark.parametrize(("source", "target"), [("a.exr", "b.exr"), ("a.tif", "b.exr"), ("a.exr", "b.tif")])
def test_untouched_light_comes_back_exactly(run, line, source, target):
    save(source, light := with_lamp(hazy_night(SIZE), 5000.0) - np.float32(0.05))
    assert run(line.format(source, target))[0] == 0 and np.array_equal(load(target), light)


def test_floats_are_linear_light_both_ways(run):
    write_photo("a.png", Photo(hazy_night(SIZE), 16))
    assert run("dehaze a.png b.png")[0] == run("fog a.png a.tif --density 0 --bits 32")[0] == 0
    assert np.allclose(load("a.tif"), pixels_of(to_linear(hazy_night(SIZE))), atol=1e-4)
    assert run("dehaze a.tif b.exr --lost lost.exr")[0] == run("dehaze a.tif c.png --lost lost.png")[0] == 0
    assert np.allclose(load("b.exr"), pixels_of(to_linear(read_rgb("b.png"))), atol=2e-3)
    assert torch.allclose(read_rgb("c.png"), read_rgb("b.png"), atol=2e-3)
    assert torch.allclose(read_photo("lost.exr").image, read_photo("lost.png").image, atol=1e-4)


@pytest.mark.parametrize("name", ["a.exr", "a.tif"])
def test_a_lamp_keeps_its_power_through_dehazing(run, name):
    save(name, with_lamp(hazy_night(SIZE), 800.0))
    assert run(f"dehaze {name} out")[0] == 0 and load(f"out/{name}")[40, 30] == pytest.approx(800, abs=1)
    assert "already there" in run(f"dehaze {name} out --skip-existing")[2]
    assert run(f"dehaze {name} out --skip-existing --lost lost")[0] == 0
    assert "Light above 1 is clipped" in run(f"dehaze {name} b.jpg")[2]


def test_dehaze_is_shown_the_slope_of_a_glow_that_is_all_above_white(run):
    save("a.exr", pixels_of((12 / (1 + (distance_from(SIZE, 40, 30) / 8) ** 2)).expand(1, 3, *SIZE)))
    assert (read_rgb("a.exr")[0, 0, 40, 30:55].diff() < 0).all()


def test_a_lamps_halo_in_fog_follows_its_real_power(run):
    def halo(power):
        save("a.exr", with_lamp(0.5 * clear_night(SIZE), power))
        assert run("fog a.exr b.exr --overwrite --color #202020")[0] == 0
        return load("b.exr")[40, 34:38].mean()

    dim, middle, bright = map(halo, (2.0, 502.0, 1002.0))
    assert bright > 1 > dim and bright - dim == pytest.approx(2 * (middle - dim), rel=0.05)


def test_an_exr_keeps_its_passes_windows_primaries_and_half_floats_but_not_its_place(run):
    window = (np.array([4, 2], np.int32), np.array([99, 73], np.int32))
    header = {"dataWindow": window, "chromaticities": ACES_CG, "owner": "Someone", "latitude": 48.8}
    depth = np.arange(72 * 96, dtype=np.float32).reshape(SIZE)
    save("a.exr", with_lamp(hazy_night(SIZE), 60_000.0).astype(np.float16), header, Z=depth)
    code, _, errors = run("fog a.exr b.exr")
    file = OpenEXR.File("b.exr")
    assert code == 0 and "GPS" in errors and "latitude" not in file.header() and file.header()["owner"] == "Someone"
    assert np.array_equal(file.header()["dataWindow"], window) and np.array_equal(file.channels()["Z"].pixels, depth)
    assert file.header()["chromaticities"] == pytest.approx(ACES_CG) and load("b.exr").dtype == np.float16


def test_other_primaries_are_understood_and_survive_a_tiff(run):
    save("a.exr", np.full((8, 8, 3), (0.3, 0.2, 0.1), np.float32), {"chromaticities": ACES_CG})
    in_srgb = torch.tensor([0.3788, 0.188, 0.0823])  # By the published matrix from ACEScg.
    assert run("fog a.exr b.tif --density 0")[0] == run("fog b.tif c.exr --density 0")[0] == 0
    assert read_photo("b.tif").profile[128:] == linear_profile(np.float32(ACES_CG).tolist())[128:]
    for name in ("a.exr", "b.tif", "c.exr"):
        assert torch.allclose(read_rgb(name)[0, :, 0, 0], to_srgb(in_srgb), atol=2e-3)


def test_an_exrs_alpha_is_premultiplied(run):
    save("a.exr", light := np.array([[[0.1, 0.1, 0.1, 0.5], [3, 2, 1, 0]]], np.float32))
    assert read_photo("a.exr").image[0, :, 0, 0].tolist() == pytest.approx([0.2, 0.2, 0.2, 0.5])
    assert run("fog a.exr b.exr --density 0")[0] == 0 and np.array_equal(load("b.exr"), light)


def test_bad_floats_are_refused_by_name(run):
    Path("in").mkdir()
    save("in/nan.exr", with_lamp(hazy_night(SIZE), torch.nan)), save("far.exr", with_lamp(hazy_night(SIZE), 90.0))
    Path("in/cut.exr").write_bytes(Path("far.exr").read_bytes()[:-2000])
    OpenEXR.File({}, {"Z": np.ones(SIZE, np.float32)}).write("in/depth.exr")
    window = b"dataWindow\0box2i\0\x10\0\0\0"
    head, rest = Path("far.exr").read_bytes().split(window)
    Path("in/huge.exr").write_bytes(head + window + np.int32([0, 0, 9_999_999, 71]).tobytes() + rest[16:])
    code, _, errors = run("fog in out")
    told = ["nan.exr cannot be read: it holds NaN", "cut.exr cannot be read: it is damaged", "only Z", "250 megapixels"]
    assert code == 1 and not Path("out").exists() and all(words in errors for words in told)
    write_rgb("a.png", hazy_night(SIZE))
    assert "far.exr is a mask" in run("fog a.png b.png --holdout far.exr")[2]
    assert "cut.exr cannot be read" in run("fog a.png b.png --depth in/cut.exr")[2]


@pytest.mark.parametrize("name", ["Z", "ViewLayer.Depth.Z"])
def test_a_renders_depth_pass_is_read_in_metres_with_its_infinite_sky(run, name):
    metres = np.linspace(80, 2, SIZE[0], dtype=np.float32)[:, None].repeat(SIZE[1], 1)
    metres[:9] = np.inf
    OpenEXR.File({}, {"R": np.ones(SIZE, np.float32), name: metres}).write("render.exr")
    write_rgb("a.png", hazy_night(SIZE))
    assert run("fog a.png b.png --depth render.exr --depth-type distance --patchiness 0 --transmission t.png")[0] == 0
    through = read_photo("t.png").image[0, 0, :, 40]
    assert through[4] < 0.02 and through[-1] > 0.9 and (through.diff() > -1.5 / 255).all()
