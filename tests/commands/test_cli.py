import csv
import subprocess
import sys
from pathlib import Path

import numpy
import pytest
import torch
from PIL import Image, ImageCms
from PIL.ExifTags import GPS, IFD

from beyondhaze_core import add_fog, degrade, dehaze, generative_map, score
from beyondhaze_core.commands import fog as fog_command
from beyondhaze_core.files import Photo, read_photo, read_rgb, write_photo, write_rgb
from beyondhaze_core.files.models import BUNDLED
from beyondhaze_core.imaging.resample import resize
from scenes import hazy_night, noise

SAMPLES = Path(__file__).parents[2] / "samples"
FOGGY, CLEAR = (resize(read_rgb(SAMPLES / f"beyondhaze_{name}.jpg"), (72, 96)) for name in ("night_fog", "night"))
EVERY_COMMAND = pytest.mark.parametrize("command", ["dehaze", "fog", "degrade"])


def write_exact(path, image):
    write_photo(path, Photo(image, 16))
    return read_photo(path).image


def assert_file_holds(path, image):
    assert (read_photo(path).image - image).abs().max() < 1e-4


def names(folder):
    return sorted(path.name for path in Path(folder).iterdir())


@pytest.mark.parametrize("command", [[], ["dehaze"], ["fog"], ["degrade"], ["score"], ["compare"]])
def test_help_does_not_import_torch(command):
    line = [sys.executable, "-X", "importtime", "-m", "beyondhaze_core.cli", *command, "--help"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    assert "usage: beyondhaze" in done.stdout and "argparse" in done.stderr and "torch" not in done.stderr


def test_dehaze_gives_what_python_gives(run):
    photo, mask = write_exact("a.png", FOGGY), torch.zeros(1, 1, 72, 96)
    mask[..., :48] = 1
    write_rgb("mask.png", torch.cat([torch.ones(1, 3, 72, 96), mask], dim=1))
    settings = "--level 1 --strength 0.9 --glow 0.5 --seed 7 --protect mask.png"
    assert run(f"dehaze a.png b.png {settings} --map m.png --overlay o.png --lost l.png")[0] == 0
    result = dehaze(photo, 1, 0.9, 0.5, 7, protect=mask)
    assert_file_holds("b.png", result.image)
    assert_file_holds("l.png", result.lost)
    assert_file_holds("m.png", generative_map(result))
    assert read_photo("o.png").image.shape == photo.shape


def test_a_sequence_is_steadied_as_one_batch_is(run):
    frames = torch.cat([write_exact(f"in/{n + 8}.png", FOGGY[..., n : n + 80] * (1 - n / 50)) for n in range(3)])
    assert run("dehaze in out --sequence --map maps")[0] == 0
    result = dehaze(frames, sequence=True)
    assert (result.image - dehaze(frames).image).abs().max() > 1e-3
    assert_file_holds("out/10.png", result.image[2:])
    assert_file_holds("maps/10.png", generative_map(result)[2:])


def test_fog_takes_each_frames_depth_and_drifts(run):
    frames = torch.cat([write_exact(f"in/{n}.png", CLEAR) for n in range(2)])
    ramp = torch.linspace(0, 1, 30).expand(1, 1, 20, 30)
    depth = torch.cat([write_exact(f"depth/{n}.tif", x) for n, x in enumerate([ramp, ramp.flip(3)])])
    assert run("fog in out --density 0.4 --color #8090a0 --drift 1 --depth depth --transmission t")[0] == 0
    fogged = add_fog(frames, 0.4, color="#8090a0", drift=1, depth=depth)
    assert_file_holds("out/1.png", fogged.image[1:])
    assert_file_holds("t/1.png", fogged.transmission[1:])


def test_degrade_gives_what_a_batch_gives_with_16_bits_from_a_jpeg(run):
    write_rgb("in/a.jpg", FOGGY), write_rgb("in/b.jpg", CLEAR)
    light = write_exact("light.png", FOGGY)
    code, output, _ = run("degrade in out --severity 0.7 --seed 3 --light-map light.png --light l --weight w")
    pair = degrade(torch.cat([read_rgb("in/a.jpg"), read_rgb("in/b.jpg")]), 0.7, 3, light_map=light)
    assert code == 0 and f"b.jpg: severity {pair.severity[1]:.3f}" in output
    for folder, expected in [("out", pair.image), ("l", pair.light_map), ("w", pair.weight)]:
        assert_file_holds(f"{folder}/b.png", expected[1:])


@EVERY_COMMAND
@pytest.mark.parametrize("suffix", ["PNG", "tif"])
def test_bit_depth_alpha_and_profile_survive(run, command, suffix):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    write_photo(source := f"霧 の夜.{suffix}", Photo(torch.cat([FOGGY / 20, CLEAR[:, :1]], dim=1), 16, profile))
    assert run(command, source, f"ёж.{suffix}")[0] == 0
    result = read_photo(f"ёж.{suffix}")
    assert (result.bits, result.profile) == (16, profile)
    assert torch.equal(result.image[:, 3], read_photo(source).image[:, 3])
    assert len(result.image[:, :3].unique()) > 256


@EVERY_COMMAND
def test_odd_pictures_keep_their_size_and_channels(run, command):
    pictures = {"grey": FOGGY[:, :1], "black": FOGGY * 0, "white": FOGGY * 0 + 1, "tiny": FOGGY[..., :9, :7]}
    for name, picture in (pictures := pictures | {"strip": resize(FOGGY, (17, 3001))}).items():
        write_rgb(f"in/{name}.png", picture)
    assert run(f"{command} in out")[0] == 0
    assert all(read_photo(f"out/{name}.png").image.shape == picture.shape for name, picture in pictures.items())


@pytest.mark.parametrize("line", ["dehaze {} --strength 0", "fog {} --density 0", "degrade {} --severity 0"])
def test_a_setting_of_zero_writes_the_input(run, line):
    photo = write_exact("a.png", FOGGY)
    assert run(line.format("a.png b.png"))[0] == 0
    assert torch.equal(read_rgb("b.png"), photo)


@EVERY_COMMAND
def test_a_bad_file_is_named_and_does_not_stop_the_rest(run, command):
    write_rgb("in/a.png", FOGGY), write_rgb("in/z.png", FOGGY)
    for name in ("m.jpg", "Thumbs.db", "._a.png", "notes.txt"):
        Path("in", name).write_text("not a picture")
    code, _, errors = run(f"{command} in out")
    assert code == 1 and names("out") == ["a.png", "z.png"]
    assert "m.jpg" in errors and "notes.txt" in errors and "Thumbs" not in errors and "2 written, 1 failed" in errors


def test_namesakes_do_not_collide(run):
    write_rgb("in/a.jpg", FOGGY), write_rgb("in/a.png", CLEAR)
    assert run("fog in own")[0] == run("fog in png --format png --transmission t --density 0")[0] == 0
    assert names("own") == ["a.jpg", "a.png"] and names("png") == names("t") == ["a.jpg.png", "a.png"]
    assert run("score png --metric psnr --reference in")[1].count("identical") == 3


def test_an_earlier_result_is_replaced_only_on_request(run):
    write_rgb("in/a.png", FOGGY), write_rgb("in/b.png", FOGGY), write_rgb("out/a.png", CLEAR)
    earlier = Path("out/a.png").read_bytes()
    code, _, errors = run("fog in out")
    assert code == 1 and "--overwrite" in errors and names("out") == ["a.png", "b.png"]
    assert run("fog in out --skip-existing")[0] == 0 and Path("out/a.png").read_bytes() == earlier
    assert run("fog in out --overwrite")[0] == 0 and Path("out/a.png").read_bytes() != earlier


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("dehaze in/a.png in/../in/a.png --overwrite", "never overwritten"),
        ("dehaze in/a.png in --overwrite", "never overwritten"),
        ("dehaze in in --overwrite", "holds the inputs"),
        ("dehaze in out/../in", "holds the inputs"),
        ("dehaze in out --map new/deeper/../../in --overwrite", "holds the inputs"),
        ("fog in/a.png out/../in/a.png --overwrite", "never overwritten"),
        ("fog in/a.png out/../in", "never overwritten"),
        ("dehaze in/a.png in/b.png --protect in/b.png --overwrite", "never overwritten"),
        ("dehaze in out --map out", "Two results"),
        ("dehaze in out.png", "must be one too"),
        ("dehaze in/a.png out.gif", "end in one of"),
        ("dehaze nowhere out", "no file or folder nowhere"),
        ("dehaze . out", "has no photos"),
        ("dehaze in out --prior gone.safetensors", "no file gone.safetensors"),
        ("dehaze in out --lora x.safetensors", "--base"),
        ("dehaze in out --prior {fog}", "fog generator, where a prior"),
        ("dehaze in out --generator {prior}", "compact prior, where a generator"),
        ("fog in out --model {prior}", "compact prior, where a fog"),
        ("fog in out --color purplish", "purplish"),
        ("score in --metric psnr", "needs --reference"),
    ],
)
def test_a_mistake_is_explained_and_changes_no_file(run, line, message):
    write_rgb("in/a.png", FOGGY), write_rgb("in/b.png", CLEAR)
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    code, _, errors = run("", *(word.format(**{p.stem: p for p in BUNDLED.iterdir()}) for word in line.split()))
    assert code == 1 and message in errors
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before


@pytest.mark.parametrize("option", ["--level=1.5", "--strength=nan", "--seed=-1"])
def test_a_setting_out_of_range_is_refused(run, capsys, option):
    with pytest.raises(SystemExit):
        run("dehaze in out", option)
    assert "must be from 0 to" in capsys.readouterr().err


def test_score_reports_before_after_blank_and_bad(run):
    write_rgb("after/a.png", CLEAR), write_rgb("after/blank.png", CLEAR * 0), write_rgb("before.png", FOGGY)
    Path("after/bad.png").touch()
    code, output, errors = run("score after --metric haze --before before.png --format csv")
    rows = {row["image"]: row for row in csv.DictReader(output.splitlines())}
    assert code == 1 and "bad.png" in errors and rows["blank.png"]["after"] == ""
    assert float(rows["a.png"]["after"]) == pytest.approx(score(read_rgb("after/a.png"), "haze").item(), abs=1e-5)
    assert rows["a.png"]["change"].endswith("better") and rows["a.png"]["metric"] == "haze (lower is better)"


def test_compare_averages_the_shared_photos_and_goes_on_past_a_missing_metric(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyiqa", None)
    write_rgb("input/a.jpg", FOGGY), write_rgb("input/extra.jpg", CLEAR), write_rgb("ours/a.png", CLEAR)
    code, output, errors = run("compare input ours --metric musiq,haze")
    foggy, clear = (score(read_rgb(path), "haze").item() for path in ("input/a.jpg", "ours/a.png"))
    assert code == 1 and "pip install pyiqa" in errors and "only the 1 photos" in errors
    assert output.splitlines()[::2] == [
        "| metric | input | ours | photos |",
        f"| haze (lower is better) | {foggy:.4f} | {clear:.4f} | 1 |",
    ]


def test_a_rotated_jpeg_comes_out_upright(run):
    exif = Image.Exif()
    exif[274] = 6
    Image.new("RGB", (40, 24), "grey").save("a.jpg", exif=exif)
    assert run("dehaze a.jpg b.jpg --level 0")[0] == 0
    assert Image.open("b.jpg").size == (24, 40) and 274 not in Image.open("b.jpg").getexif()


def test_dehaze_imports_no_other_command():
    script = "import sys, beyondhaze_core.commands.dehaze; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    others = {"beyondhaze_core.fog", "beyondhaze_core.degradation", "beyondhaze_core.quality", "diffusers"}
    assert "beyondhaze_core.dehazing" in done.stdout and not others & set(done.stdout.split())


def test_the_location_is_left_out_with_one_note_unless_asked_for(run):
    exif = Image.Exif()
    exif[IFD.GPSInfo] = {GPS.GPSLatitude: (48.0, 51.0, 29.0)}
    Path("in").mkdir()
    for name in "ab":
        Image.new("RGB", (24, 24), "grey").save(f"in/{name}.jpg", exif=exif)
    assert run("degrade in out")[2].count("note: GPS") == 1 and IFD.GPSInfo not in Image.open("out/b.png").getexif()
    assert "note" not in run("degrade in kept --keep-gps")[2] and IFD.GPSInfo in Image.open("kept/b.png").getexif()


def test_degrade_says_when_a_jpeg_cannot_hold_what_survives(run):
    write_rgb("a.png", FOGGY)
    assert "only 8 bits" in run("degrade a.png b.jpg")[2]


@pytest.mark.parametrize(("option", "told"), [("", "--skip-existing"), ("--skip-existing", "other settings")])
def test_a_file_that_another_run_finishes_meanwhile_is_kept(run, monkeypatch, option, told):
    def overtaken(*arguments, **options):
        write_rgb("out/a.png", FOGGY * 0)
        return add_fog(*arguments, **options)

    write_rgb("in/a.png", CLEAR)
    monkeypatch.setattr(fog_command, "add_fog", overtaken)
    code, _, errors = run(f"fog in out --transmission t {option}")
    assert code == 1 and told in errors and read_rgb("out/a.png").max() == 0 and not Path("t").exists()


def test_a_resumed_sequence_is_as_an_unbroken_one(run):
    for n in range(4):
        write_exact(f"in/{n}.png", FOGGY[..., n : n + 80] * (1 - n / 50))
    assert run("dehaze in out --sequence")[0] == 0
    unbroken = {path: path.read_bytes() for path in (Path("out/1.png"), Path("out/3.png"))}
    for path in unbroken:
        path.unlink()
    assert "2 written, 2 already there" in run("dehaze in out --sequence --skip-existing")[2]
    assert all(path.read_bytes() == data for path, data in unbroken.items())


def test_a_namesakes_result_is_not_taken_for_a_new_photos(run):
    write_rgb("in/a.jpg", FOGGY)
    assert run("degrade in out")[0] == 0
    write_rgb("in/a.png", CLEAR)
    code, _, errors = run("degrade in out --skip-existing")
    assert code == 1 and "a.png was made from another photo" in errors
    assert run("degrade in out --overwrite")[0] == 0
    assert "2 already there" in run("degrade in out --skip-existing")[2]


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_a_map_is_added_only_to_the_picture_that_it_describes(run, suffix):
    write_rgb(f"in/a.{suffix}", FOGGY)
    assert run("dehaze in out --strength 0.5")[0] == 0
    code, _, errors = run("dehaze in out --skip-existing --map maps")
    assert code == 1 and "other settings" in errors and not Path("maps").exists()
    assert run("dehaze in out --strength 0.5 --skip-existing --map maps")[0] == 0 and names("maps") == ["a.png"]


@pytest.mark.parametrize("allocate", [torch.empty, numpy.empty])
def test_a_photo_that_memory_cannot_hold_gets_a_message(run, monkeypatch, allocate):
    write_rgb("a.png", CLEAR)
    monkeypatch.setattr(fog_command, "add_fog", lambda *_, **__: allocate(2**58))
    code, _, errors = run("fog a.png b.png")
    assert code == 1 and "a.png: there is not enough memory" in errors and "alloc" not in errors


@pytest.mark.parametrize("options", ["", "--level 0", "--strength 0.6"])
def test_asking_for_a_map_does_not_change_the_picture(run, options):
    """With nothing else to write, the command works in place, here on a photo of several of the denoiser's strips."""
    write_rgb("tall.png", (hazy_night((1400, 160)) + 0.02 * noise(1, 3, 1400, 160)).clamp(0, 1))
    assert run(f"dehaze tall.png alone.png {options}")[0] == 0
    assert run(f"dehaze tall.png both.png --lost lost.png {options}")[0] == 0
    assert torch.equal(read_rgb("alone.png"), read_rgb("both.png"))
