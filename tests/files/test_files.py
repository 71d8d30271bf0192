import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageOps

from beyondhaze_core.files import Photo, list_photos, read_photo, read_rgb, write_photo, write_rgb

PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def noise(channels=3, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max + 1, (12, 20, channels), dtype)


def levels(image, top=255):
    return (image[0].movedim(0, -1) * top).round().numpy()


def oriented(orientation):
    exif = Image.Exif()
    exif[274], exif[272] = orientation, "A camera"
    return exif


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    suffix=st.sampled_from([".png", ".TIF"]),
    bits=st.sampled_from([8, 16]),
    channels=st.integers(1, 4),
    height=st.integers(1, 9),
    width=st.integers(1, 9),
)
def test_lossless_formats_round_trip_exactly(tmp_path_factory, suffix, bits, channels, height, width):
    path, top = tmp_path_factory.mktemp("files") / f"霧 の夜{suffix}", 2**bits - 1
    image = torch.randint(top + 1, (1, channels, height, width), generator=torch.Generator().manual_seed(0)) / top
    write_photo(path, Photo(image, bits))
    photo = read_photo(path)
    assert photo.bits == bits
    assert torch.equal(photo.image, image[:, [0, 0, 0, 1]] if photo.image.shape[1] > channels else image)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_rotated_photo_is_upright_and_stays_so(tmp_path, suffix, orientation):
    Image.fromarray(noise()).save(source := tmp_path / f"a.{suffix}", exif=oriented(orientation))
    upright = np.asarray(ImageOps.exif_transpose(Image.open(source)))
    assert upright.shape[:2] == ((20, 12) if orientation > 4 else (12, 20))
    write_photo(tmp_path / "b.png", read_photo(source))
    assert np.array_equal(ImageOps.exif_transpose(Image.open(tmp_path / "b.png")), upright)


def test_a_rotated_16_bit_tiff_is_turned_once(tmp_path):
    pixels = noise(3, np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", pixels, extratags=[(274, "H", 1, 6)])
    assert np.array_equal(levels(read_rgb(tmp_path / "a.tif"), 65535), np.rot90(pixels, -1))


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
def test_camera_data_survives(tmp_path, suffix):
    Image.fromarray(noise()).save(tmp_path / "a.jpg", exif=oriented(6))
    write_photo(tmp_path / f"b.{suffix}", read_photo(tmp_path / "a.jpg"))
    assert dict(Image.open(tmp_path / f"b.{suffix}").getexif()) == {272: "A camera"}


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("bits", [8, 16])
def test_the_colour_profile_survives(tmp_path, suffix, bits):
    write_photo(path := tmp_path / f"a.{suffix}", Photo(torch.rand(1, 3, 8, 8), bits, PROFILE))
    assert Image.open(path).info["icc_profile"] == read_photo(path).profile == PROFILE


@pytest.mark.parametrize("suffix", ["jpg", "tif"])
def test_cmyk_is_read_as_its_colour_with_no_alpha(tmp_path, suffix):
    Image.new("RGB", (16, 16), (200, 100, 30)).convert("CMYK").save(path := tmp_path / f"a.{suffix}")
    assert levels(read_photo(path).image)[8, 8] == pytest.approx([200, 100, 30], abs=2)


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize(("mode", "shown_as"), [("1", "L"), ("L", "L"), ("LA", "LA"), ("P", "RGB"), ("RGBA", "RGBA")])
def test_every_mode_is_read_as_a_viewer_shows_it(tmp_path, suffix, mode, shown_as):
    picture = Image.fromarray(noise(4 if "A" in mode else 3)).convert(mode)
    picture.save(path := tmp_path / f"a.{suffix}")
    assert np.array_equal(levels(read_photo(path).image), np.atleast_3d(picture.convert(shown_as)))


def test_a_palette_keeps_its_transparency(tmp_path):
    picture = Image.fromarray(noise()).convert("P")
    picture.save(tmp_path / "a.png", transparency=picture.getpixel((0, 0)))
    alpha = read_photo(tmp_path / "a.png").image[0, 3]
    assert alpha[0, 0] == 0 and alpha.max() == 1


def test_webp_keeps_soft_alpha(tmp_path):
    image = torch.from_numpy(noise(4))[None].movedim(-1, 1) / 255
    write_rgb(tmp_path / "a.webp", image)
    assert torch.equal(read_photo(tmp_path / "a.webp").image[:, 3], image[:, 3])


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_16_bits_from_another_program_are_all_read(tmp_path, suffix):
    pixels = noise(3, np.uint16)
    imagecodecs.imwrite(tmp_path / f"a.{suffix}", pixels)
    assert np.array_equal(levels(read_rgb(tmp_path / f"a.{suffix}"), 65535), pixels)


def test_16_bit_tiffs_from_an_editor_keep_their_colours(tmp_path):
    colour = np.full((8, 8, 3), [40_000, 20_000, 10_000], np.uint16)
    half = np.full((8, 8, 1), 2**15, np.uint16)
    for name, (pixels, options) in {
        "premultiplied": (np.dstack([colour // 2, half]), {"extrasamples": ["assocalpha"]}),
        "selection": (np.dstack([colour, half]), {"extrasamples": ["unspecified"]}),
        "planar": (np.moveaxis(colour, 2, 0), {"planarconfig": "separate"}),
        "big-endian": (colour, {"byteorder": ">", "compression": "zlib"}),
        "cmyk": (np.dstack([~colour, 0 * half]), {"photometric": "separated"}),
    }.items():
        tifffile.imwrite(tmp_path / "a.tif", pixels, **{"photometric": "rgb"} | options)
        image = read_photo(tmp_path / "a.tif").image
        assert image.shape[1] == (4 if name == "premultiplied" else 3), name
        assert np.abs(levels(image[:, :3], 65535) - colour).max() <= (257 if name == "cmyk" else 2), name


@pytest.mark.parametrize("compression", ["tiff_lzw", "tiff_adobe_deflate", "packbits", "jpeg"])
@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA"])
def test_a_compressed_tiff_is_read_upright(tmp_path, compression, mode):
    picture = Image.fromarray(noise(4)).convert(mode)
    picture.save(path := tmp_path / "a.tif", compression=compression, tiffinfo={274: 6})
    shown = np.atleast_3d(Image.open(path).convert(mode))
    assert shown.shape[:2] == (20, 12) and np.array_equal(levels(read_photo(path).image), shown)


def test_listing_skips_strays_and_counts_frames_in_order(tmp_path):
    for name in ["f10.JPG", "f9.png", "Thumbs.db", "._f9.png", ".DS_Store", "notes.txt"]:
        (tmp_path / name).touch()
    (tmp_path / "album.jpg").mkdir()
    assert [path.name for path in list_photos(tmp_path)] == ["f9.png", "f10.JPG"]


@pytest.mark.parametrize(
    ("suffix", "bits"), [("jpg", 8), ("png", 8), ("png", 16), ("tif", 8), ("tif", 16), ("webp", 8)]
)
@pytest.mark.parametrize("kept", [0, 0.002, 0.5])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_cut_off_file_is_refused_by_name(tmp_path, suffix, bits, kept):
    write_photo(path := tmp_path / f"cut.{suffix}", Photo(torch.rand(1, 3, 96, 96), bits))
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(ValueError, match=f"cut.{suffix}"):
        read_photo(path)


@pytest.mark.parametrize("side", [16_000, 100_000])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_a_file_above_the_limit_is_refused_from_its_header(tmp_path, side):
    write_rgb(path := tmp_path / "huge.png", torch.zeros(1, 3, 4, 4))
    data = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    path.write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    with pytest.raises(ValueError, match=r"huge.png.*250 megapixels"):
        read_photo(path)


@pytest.mark.parametrize("name", ["a.webp", "a.png", "a.gif", "a.avif"])
def test_an_animation_is_not_cut_to_its_first_frame(tmp_path, name):
    Image.fromarray(noise()).save(tmp_path / name, save_all=True, append_images=[Image.fromarray(~noise())])
    with pytest.raises(ValueError, match="animation"):
        read_photo(tmp_path / name)


@pytest.mark.parametrize(("name", "told"), [("a.tif", "several pages"), ("a.mpo", "second picture")])
def test_a_second_picture_is_not_dropped_in_silence(tmp_path, caplog, name, told):
    Image.fromarray(noise()).save(tmp_path / name)
    first = read_rgb(tmp_path / name)
    assert not caplog.text
    Image.fromarray(noise()).save(tmp_path / name, save_all=True, append_images=[Image.fromarray(~noise())])
    assert torch.equal(read_rgb(tmp_path / name), first) and told in caplog.text and name in caplog.text


@pytest.mark.parametrize("name", ["a.NEF", "a.dng", "renamed.tif"])
def test_a_raw_file_is_not_taken_for_its_preview(tmp_path, name):
    with tifffile.TiffWriter(tmp_path / name) as file:
        file.write(noise(), subfiletype=1, subifds=1)
        file.write(np.zeros((64, 64), np.uint16), photometric="minisblack")
    assert read_photo(tmp_path / name).image.shape[2:] == (64, 64)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_white_is_zero_is_not_a_negative(tmp_path, dtype, order):
    grey = noise(1, dtype)
    tifffile.imwrite(tmp_path / "a.tif", ~grey[..., 0], photometric="miniswhite", byteorder=order)
    assert np.array_equal(levels(read_photo(tmp_path / "a.tif").image, np.iinfo(dtype).max), grey)


@pytest.mark.parametrize("top", [1023, 65535])
def test_a_deep_pgm_is_scaled_by_its_own_white(tmp_path, top):
    (tmp_path / "a.pgm").write_bytes(b"P5 3 1 %d\n" % top + struct.pack(">3H", 0, top // 3, top))
    photo = read_photo(tmp_path / "a.pgm")
    assert photo.bits == 16 and photo.image.flatten().tolist() == pytest.approx([0, 1 / 3, 1], abs=1e-4)


@pytest.mark.parametrize(("channels", "kind"), [(1, "minisblack"), (3, "rgb")])
def test_a_float_tiff_is_linear_light_unless_its_profile_has_a_curve(tmp_path, channels, kind):
    pixels = noise(channels, np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", pixels.squeeze() / np.float32(100), bigtiff=True, photometric=kind)
    photo = read_photo(tmp_path / "a.tif")
    assert photo.linear and np.array_equal(levels(photo.image, 100), pixels)
    tifffile.imwrite(tmp_path / "a.tif", pixels.squeeze() / np.float32(65535), photometric=kind, iccprofile=PROFILE)
    assert np.array_equal(levels(read_rgb(tmp_path / "a.tif")[:, :channels], 65535), pixels)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.int32(900), "32-bit signed"),
        (np.uint32(900), "32-bit integers"),
        (np.int16(900), "16-bit signed"),
        (np.float32("nan"), "NaN"),
    ],
)
def test_values_with_no_known_white_are_refused(tmp_path, value, message):
    tifffile.imwrite(tmp_path / "a.tif", np.full((8, 8), value))
    with pytest.raises(ValueError, match=f"a.tif.*{message}"):
        read_photo(tmp_path / "a.tif")


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_blocks": 1}])
def test_a_jpeg_may_lack_its_end_marker_but_no_more(tmp_path, options):
    Image.fromarray(np.tile(noise(), (4, 3, 1))).save(path := tmp_path / "a.jpg", **options)
    data, whole = path.read_bytes(), read_rgb(path)
    for cut in (1, 2):
        path.write_bytes(data[:-cut])
        assert torch.equal(read_rgb(path), whole)
    for end in (-40, len(data) // 2, *([data.rindex(b"\xff\xd3")] if "restart_marker_blocks" in options else [])):
        path.write_bytes(data[:end])
        with pytest.raises(ValueError, match="truncated"):
            read_photo(path)


@pytest.mark.parametrize("bits", [0, 12, 64])
@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_only_8_16_or_32_bits_are_written(tmp_path, name, bits):
    with pytest.raises(ValueError, match=f"8, 16 or 32, not {bits}"):
        write_photo(tmp_path / name, Photo(torch.rand(1, 3, 4, 4), bits))


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_a_bmp_round_trips(tmp_path, channels):
    write_rgb(tmp_path / "a.bmp", torch.from_numpy(noise(channels))[None].movedim(-1, 1) / 255)
    assert np.array_equal(levels(read_photo(tmp_path / "a.bmp").image), noise(channels))


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_another_reader_agrees_on_our_tiff(tmp_path, bits, channels):
    pixels = noise(channels, np.uint8 if bits == 8 else np.uint16)
    image = torch.from_numpy(pixels / (2**bits - 1))[None].movedim(-1, 1)
    write_photo(tmp_path / "a.tif", Photo(image, bits, exif=oriented(1).tobytes()))
    assert np.array_equal(np.atleast_3d(tifffile.imread(tmp_path / "a.tif")), pixels)


@pytest.mark.parametrize(
    ("name", "image", "message"),
    [
        ("a.jpg", torch.full((1, 4, 4, 4), 0.5), "transparency"),
        ("a.png", torch.full((1, 3, 4, 4), torch.nan), "NaN"),
        ("a.png", torch.zeros(2, 3, 4, 4), "batch of 2"),
        ("a.webp", torch.zeros(1, 3, 1, 17_000), "17000x1"),
        ("a.gif", torch.zeros(1, 3, 4, 4), "must end in"),
    ],
)
def test_a_failed_write_leaves_the_old_file(tmp_path, name, image, message):
    (tmp_path / name).write_text("old")
    with pytest.raises(ValueError, match=message):
        write_rgb(tmp_path / name, image)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
