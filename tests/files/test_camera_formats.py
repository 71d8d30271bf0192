"""HEIC, AVIF and camera raw."""

import subprocess
import sys

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
import torch
from PIL import Image, ImageCms

from beyondhaze_core.cli import main
from beyondhaze_core.files import read_photo, read_rgb, write_photo, write_rgb
from beyondhaze_core.imaging.color import to_srgb

RAMP = np.dstack(np.broadcast_arrays(np.linspace(0.2, 0.8, 96), np.linspace(0.3, 0.6, 64)[:, None], 0.4))


def as_image(pixels):
    return torch.from_numpy(pixels.copy()).movedim(-1, 0)[None].float()


def heic(path, pixels=RAMP, bits=8, **options):
    whole = (pixels * (2**bits - 1)).round().astype(f"u{bits // 8}")
    mode = "RGB" + "A" * (pixels.shape[2] == 4) + ";16" * (bits == 16)
    pillow_heif.from_bytes(mode, pixels.shape[1::-1], whole.tobytes()).save(path, quality=-1, chroma=444, **options)


def dng(path, orientation=1):
    """A sensor under grey light that rises from left to right, behind a black preview."""
    sensor = np.tile(np.linspace(0.05, 0.5, 96), (64, 1))
    sensor[::2, ::2] /= 2  # Red, which the white balance doubles.
    identity = [n for value in np.eye(3, dtype=int).flat for n in (int(value), 1)]
    camera = [(271, "s", 0, "A maker"), (274, "H", 1, orientation), (50706, "B", 4, (1, 4, 0, 0))]
    color = [(50721, "2i", 9, identity), (50728, "2I", 3, (1, 2, 1, 1, 1, 1))]
    mosaic = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2)), (50717, "I", 1, 65535)]
    with tifffile.TiffWriter(path) as file:
        file.write(np.zeros((8, 12, 3), np.uint8), subfiletype=1, subifds=1, extratags=camera + color)
        file.write((sensor * 65535).astype(np.uint16), photometric="cfa", extratags=mosaic)


@pytest.mark.parametrize("name", ["a.HEIC", "misnamed.jpg"])
def test_a_phones_heic_is_turned_once_and_keeps_its_profile_and_camera(tmp_path, name):
    exif, profile = Image.Exif(), ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    exif[274], exif[272] = 6, "A phone"
    heic(tmp_path / name, exif=exif.tobytes(), icc_profile=profile)
    write_photo(tmp_path / "b.png", read_photo(tmp_path / name))
    assert (read_rgb(tmp_path / "b.png") - as_image(np.rot90(RAMP, -1))).abs().max() < 2.5 / 255
    written = Image.open(tmp_path / "b.png")
    assert dict(written.getexif()) == {272: "A phone"} and written.info["icc_profile"] == profile


def test_a_heic_keeps_its_alpha(tmp_path):
    heic(tmp_path / "a.heic", pixels := np.dstack([RAMP, RAMP[..., 0]]))
    assert (read_photo(tmp_path / "a.heic").image - as_image(pixels)).abs().max() < 2.5 / 255


def deep(path, primaries=1, curve=13):
    if path.suffix == ".heic":
        heic(path, bits=16, color_primaries=primaries, transfer_characteristics=curve)
    else:
        pixels = (RAMP * 1023).round().astype(np.uint16)
        path.write_bytes(imagecodecs.avif_encode(pixels, 100, bitspersample=10, primaries=primaries, transfer=curve))


@pytest.mark.parametrize("name", ["a.heic", "a.avif"])
def test_ten_bits_and_coded_colours_are_read(tmp_path, name):
    deep(path := tmp_path / name)
    photo = read_photo(path)
    assert photo.bits == 16 and not photo.profile and (photo.image - as_image(RAMP)).abs().mean() < 0.2 / 255
    deep(path, primaries=12)
    # Display P3's (0.8, 0.3, 0.4), by its published matrix.
    assert read_rgb(path)[0, :, 0, -1].tolist() == pytest.approx([0.866, 0.249, 0.396], abs=0.005)
    deep(path, primaries=9, curve=16)
    with pytest.raises(ValueError, match=f"{name}.*PQ"):
        read_photo(path)


@pytest.mark.parametrize("name", ["a.heic", "a.avif", "a.dng"])
@pytest.mark.parametrize("kept", [0.05, 0.8])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_cut_off_file_is_refused_by_name(tmp_path, name, kept):
    (dng if name == "a.dng" else deep)(path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(ValueError, match=name):
        read_photo(path)


@pytest.mark.parametrize("name", ["a.DNG", "renamed.tif"])
def test_a_raw_file_is_developed_upright_at_its_own_exposure(tmp_path, name):
    dng(tmp_path / name, orientation=6)
    photo, expected = read_photo(tmp_path / name), to_srgb(torch.linspace(0.05, 0.5, 96))[:, None].expand(3, 96, 64)
    assert photo.bits == 16 and (photo.image[0] - expected)[:, 6:-6, 6:-6].abs().max() < 0.02
    write_photo(tmp_path / "b.tif", photo)
    assert torch.equal(read_rgb(tmp_path / "b.tif"), photo.image)
    assert Image.open(tmp_path / "b.tif").getexif()[271] == "A maker"


def test_without_the_raw_extra_the_message_says_how_to_install_it(tmp_path, monkeypatch):
    dng(tmp_path / "a.dng")
    monkeypatch.setitem(sys.modules, "rawpy", None)
    with pytest.raises(ValueError, match=r'a.dng.*-m pip install "\.\[raw\]"'):
        read_photo(tmp_path / "a.dng")


def test_in_a_folder_each_becomes_a_format_that_loses_nothing(tmp_path):
    (folder := tmp_path / "in").mkdir()
    heic(folder / "a.heic"), deep(folder / "b.avif"), dng(folder / "c.dng"), write_rgb(folder / "a.png", as_image(RAMP))
    assert main(["fog", str(folder), str(tmp_path / "out"), "--density=0"]) == 0
    bits = {path.name: read_photo(path).bits for path in (tmp_path / "out").iterdir()}
    assert bits == {"a.heic.png": 8, "a.png": 8, "b.png": 16, "c.tif": 16}


def test_a_jpeg_loads_none_of_the_other_formats_libraries(tmp_path):
    write_rgb(tmp_path / "a.jpg", as_image(RAMP))
    script = "import sys; from beyondhaze_core.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    line = [sys.executable, "-c", script, "dehaze", tmp_path / "a.jpg", tmp_path / "b.jpg"]
    loaded = subprocess.run(line, capture_output=True, text=True, check=True).stdout.split()
    assert (tmp_path / "b.jpg").exists() and not {"av", "OpenEXR", "pillow_heif", "rawpy"} & set(loaded)
