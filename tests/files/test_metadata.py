import struct
from dataclasses import replace

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image, ImageCms, IptcImagePlugin
from PIL.ExifTags import GPS, IFD, Base
from PIL.PngImagePlugin import PngInfo
from PIL.TiffImagePlugin import IFDRational

from beyondhaze_core.files import Photo, read_photo, write_photo

PICTURE = Image.new("RGB", (20, 12), "teal")
SUFFIXES = ["jpg", "png", "tif", "webp"]
RIGHTS = "© Zoë 霧".encode()
DATE = "2020:01:02 03:04:05"


def packet(attributes="", elements=""):
    prefixes = ("dc", "exif", "tiff", "GPano", "drone-dji", "hdrgm")
    namespaces = " ".join(f'xmlns:{prefix}="urn:{prefix}"' for prefix in prefixes)
    return (
        '<?xpacket begin="\ufeff"?><x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="urn:rdf">'
        f'<rdf:Description {namespaces} GPano:ProjectionType="equirectangular" {attributes}>'
        f'<dc:rights>{RIGHTS.decode()}</dc:rights>{elements}</rdf:Description></rdf:RDF></x:xmpmeta><?xpacket end="w"?>'
    ).encode()


def save(path, xmp, gps=False):
    exif, text = Image.Exif(), PngInfo()
    exif.update({Base.Copyright: RIGHTS, Base.DateTime: DATE, IFD.Exif: {Base.DateTimeOriginal: DATE}})
    if gps:
        exif[IFD.GPSInfo] = {GPS.GPSLatitude: (48.0, 51.0, 29.0), GPS.GPSAreaInformation: b"at home"}
    if path.suffix == ".tif":
        exif[Base.XMLPacket] = xmp
    if path.suffix == ".webp":
        exif.update({Base.XResolution: 300, Base.YResolution: 300, Base.ResolutionUnit: 2})
    text.add_itxt("XML:com.adobe.xmp", xmp, zip=True)
    tags = {"tiffinfo": dict(exif)} if path.suffix == ".tif" else {"exif": exif}
    PICTURE.save(path, **tags, xmp=xmp, dpi=(300, 300), pnginfo=text)
    return path


def copy(source, name, **options):
    write_photo(target := source.with_name(name), read_photo(source), **options)
    return Image.open(target), target.read_bytes()


@pytest.mark.parametrize("target", SUFFIXES)
@pytest.mark.parametrize("source", SUFFIXES)
def test_rights_dates_xmp_and_dpi_go_from_any_format_to_any(tmp_path, caplog, source, target):
    file, _ = copy(save(tmp_path / f"a.{source}", packet()), f"b.{target}")
    exif = file.getexif()
    assert exif[Base.Copyright].encode("latin-1") == RIGHTS
    assert exif[Base.DateTime] == exif.get_ifd(IFD.Exif)[Base.DateTimeOriginal] == DATE
    assert file.info["xmp"] == packet()
    assert exif[Base.XResolution] == 300 and (target == "webp" or round(file.info["dpi"][1]) == 300)
    assert not caplog.text


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_location_is_left_out_unless_asked_for(tmp_path, caplog, suffix):
    xmp = packet('drone-dji:GpsLongtitude="2.2945"', "<exif:GPSLatitude>48,51.5N</exif:GPSLatitude>")
    source, secrets = save(tmp_path / f"a.{suffix}", xmp, gps=True), (b"at home", b"2.2945", b"48,51.5N")
    file, data = copy(source, f"kept.{suffix}", keep_gps=True)
    assert file.getexif().get_ifd(IFD.GPSInfo)[GPS.GPSLatitude] == (48, 51, 29)
    assert all(secret in data for secret in secrets) and not caplog.text
    file, data = copy(source, f"b.{suffix}")
    assert IFD.GPSInfo not in file.getexif() and not any(secret in data for secret in secrets)
    assert RIGHTS in file.info["xmp"] and b"equirectangular" in file.info["xmp"] and "--keep-gps" in caplog.text


def test_a_location_in_broken_xmp_or_in_png_text_is_left_out_too(tmp_path):
    exif, text = read_photo(save(tmp_path / "a.jpg", packet(), gps=True)).exif, PngInfo()
    text.add_text("Raw profile type exif", f"\nexif\n{len(exif)}\n{exif.hex()}\n")
    text.add_text("exif:GPSLatitude", "48/1")
    text.add_itxt("XML:com.adobe.xmp", packet('exif:GPSLatitude="48"')[:-40])
    PICTURE.save(tmp_path / "a.png", pnginfo=text)
    file, data = copy(tmp_path / "a.png", "b.png")
    assert not file.text and b"at home" not in data and file.getexif()[Base.DateTime] == DATE


def test_xmp_no_longer_claims_a_turn_or_a_gain_map(tmp_path, caplog):
    file, _ = copy(save(tmp_path / "a.jpg", packet('tiff:Orientation="6" hdrgm:Version="1.0"')), "b.jpg")
    assert file.size == (12, 20) and "a.jpg" in caplog.text and "gain map" in caplog.text
    assert b"Orientation" not in file.info["xmp"] and b"hdrgm:" not in file.info["xmp"] and RIGHTS in file.info["xmp"]


@pytest.mark.parametrize("bits", [8, 16])
def test_png_text_is_kept_or_its_loss_is_noted(tmp_path, caplog, bits):
    text = {"workflow": '{"note": "é"}', "prompt": "霧", "dpi": "many", "gamma": "ray"}
    write_photo(tmp_path / "a.png", Photo(torch.rand(1, 3, 4, 4), bits, text=text))
    assert copy(tmp_path / "a.png", "b.png")[0].text == text and not caplog.text
    copy(tmp_path / "a.png", "b.jpg")
    assert "workflow" in caplog.text


def test_iptc_and_a_comment_are_kept(tmp_path):
    PICTURE.save(tmp_path / "a.jpg", comment=RIGHTS)
    iptc = b"\x1c\x02\x74" + struct.pack(">H", len(RIGHTS)) + RIGHTS
    write_photo(tmp_path / "b.jpg", replace(read_photo(tmp_path / "a.jpg"), iptc=iptc))
    assert copy(tmp_path / "b.jpg", "c.jpg")[0].info["comment"] == RIGHTS
    copy(tmp_path / "c.jpg", "d.tif")
    assert IptcImagePlugin.getiptcinfo(copy(tmp_path / "d.tif", "e.jpg")[0]) == {(2, 116): RIGHTS}


@pytest.mark.parametrize("target", SUFFIXES)
def test_tags_of_the_wrong_type_do_not_stop_a_photo(tmp_path, target):
    numbers = (Base.Orientation, Base.XResolution, Base.YResolution, Base.Rating, IFD.Exif, IFD.GPSInfo)
    entries = b"".join(struct.pack("<HHL4s", number, 2, 3, b"72") for number in numbers)
    entries += struct.pack("<HHL4s", Base.Artist, 2, 3, b"Jo")
    PICTURE.save(tmp_path / "a.jpg", exif=b"Exif\0\0II*\0" + struct.pack("<LH", 8, 7) + entries + bytes(4))
    assert copy(tmp_path / "a.jpg", f"b.{target}")[0].getexif()[Base.Artist] == "Jo"


@pytest.mark.parametrize("block", [b"junk", b"II*\0\xff\xff\xff\x7f", b"MM\0*\0\0\0\x08\0\x09\x01"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_unreadable_exif_does_not_stop_a_photo(tmp_path, block):
    PICTURE.save(tmp_path / "a.jpg", exif=b"Exif\0\0" + block)
    assert copy(tmp_path / "a.jpg", "b.jpg")[0].size == PICTURE.size


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("unit", ["inch", "centimeter"])
def test_a_tiffs_resolution_as_text_does_not_stop_it(tmp_path, dtype, unit):
    tifffile.imwrite(path := tmp_path / "a.tif", np.zeros((4, 5), dtype), resolution=(72, 72), resolutionunit=unit)
    path.write_bytes(path.read_bytes().replace(struct.pack("<HHL", 282, 5, 1), struct.pack("<HHL", 282, 2, 8)))
    assert copy(path, "b.tif")[0].size == (5, 4) and read_photo(path).dpi is None


def test_camera_tags_keep_their_types(tmp_path):
    tags = [(Base.ExposureBiasValue, 10, 1, (1, 3)), (Base.LensModel, 2, 0, RIGHTS), (Base.SceneType, 7, 1, b"\1")]
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((4, 5), np.uint16), extratags=tags)
    copy(tmp_path / "a.tif", "b.tif")
    with tifffile.TiffFile(tmp_path / "b.tif") as file:
        assert [file.pages[0].tags[number].dtype for number, *_ in tags] == [10, 2, 7]


def test_a_ratio_of_zero_to_zero_is_kept(tmp_path):
    exif = Image.Exif()
    exif[IFD.Exif] = {Base.DigitalZoomRatio: IFDRational(0, 0)}
    PICTURE.save(tmp_path / "a.jpg", exif=exif)
    assert copy(tmp_path / "a.jpg", "b.jpg")[0].getexif().get_ifd(IFD.Exif)[Base.DigitalZoomRatio].denominator == 0


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_large_profile_is_kept(tmp_path, suffix):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes().ljust(66_000, b"\0")
    PICTURE.save(tmp_path / "a.jpg", icc_profile=profile)
    assert copy(tmp_path / "a.jpg", f"b.{suffix}")[0].info["icc_profile"] == profile


def test_large_xmp_is_kept_where_it_fits(tmp_path, caplog):
    xmp = packet(elements="<dc:source>an ancestor</dc:source>" * 60_000)
    source = save(tmp_path / "a.png", xmp)
    assert copy(source, "b.png")[0].info["xmp"] == xmp and not caplog.text
    assert copy(source, "b.jpg")[0].getexif()[Base.DateTime] == DATE and "XMP above 64 KB" in caplog.text
