import io
import struct
import sys
import weakref
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
import torch

from beyondhaze_core import add_fog, dehaze
from beyondhaze_core.cli import main
from beyondhaze_core.commands import fog as fog_command
from beyondhaze_core.files import write_rgb
from beyondhaze_core.files.video_reading import open_video
from beyondhaze_core.files.video_writing import VideoWriter
from beyondhaze_core.imaging.quantize import quantize
from beyondhaze_core.imaging.resample import blur
from scenes import hazy_night

SCENE = blur(hazy_night((64, 128)), 1.5)
TAGS = ("colorspace", "color_range", "color_primaries", "color_trc")
UNCHANGED = "fog {} --density 0"


def film(path, times=range(0, 240, 40), codec="libx264", pixels="yuv420p", sound="aac", size=(64, 96), **more):
    """A pan with a tone for sound. ``times`` are in milliseconds, and ``more`` are settings of the codec."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    muxing = {} if str(path).endswith("mkv") else {"movflags": "faststart"}
    with av.open(str(Path(path).absolute()), "w", container_options=muxing) as file:
        file.metadata.update(title="Nebel über Köln", location="+48.8577+002.2950/")
        picture = codec and file.add_stream(codec, 25)
        audio = sound and file.add_stream(sound, 48_000, layout="mono")
        if picture:
            if "turn" in more:
                picture.set_display_rotation(*more.pop("turn"))
            more |= {"height": size[0], "width": size[1], "pix_fmt": pixels, "time_base": Fraction(1, 1000)}
            for name, value in more.items():
                setattr(picture.codec_context, name, value)
            for number, time in enumerate(times):
                view = SCENE[..., : size[0], number : number + size[1]]
                frame = av.VideoFrame.from_ndarray(quantize(torch.cat([view, view[:, :1]], 1)), "rgba")
                frame.pts, frame.time_base = time, Fraction(1, 1000)
                file.mux(picture.encode(frame))
            file.mux(picture.encode())
        if audio:
            tone = av.AudioFrame.from_ndarray(np.sin(np.arange(9600, dtype="f")[None] / 9), "flt", "mono")
            tone.sample_rate, tone.pts = 48_000, 0
            file.mux(audio.encode(tone) + audio.encode())


def pictures(path):
    with open_video(Path(path)) as video:
        return torch.cat([image for _, image in video.frames()])


def facts(path):
    """What a player goes by."""
    with av.open(str(path)) as file:
        codec, packets = file.streams.video[0].codec_context, [packet for packet in file.demux() if packet.size]
        shown = sorted((float(p.pts * p.time_base), p.duration) for p in packets if p.stream.type == "video")
        return {name: getattr(codec, name) for name in (*TAGS, "name", "pix_fmt", "width", "height")} | {
            "times": [round(time, 3) for time, _ in shown],
            "last": shown[-1][1] * float(file.streams.video[0].time_base),
            "aspect": float(file.streams.video[0].sample_aspect_ratio or 1),
            "sound": [(bytes(p), round(float(p.pts * p.time_base), 3)) for p in packets if p.stream.type == "audio"],
            "title": file.metadata.get("title"),
        }


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def assert_close(ours, expected, levels=2.5):
    assert (ours - expected).abs().mean() < levels / 255 and (ours - expected).mean().abs() < 0.4 / 255


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("a.mp4", {"colorspace": 1, "color_range": 1, "color_primaries": 1, "color_trc": 1}),
        ("a.MOV", {"colorspace": 5, "color_range": 2, "color_primaries": 12, "color_trc": 13, "sound": "pcm_s16le"}),
        ("a.mkv", {"sound": "libopus", "times": [0, 33, 70, 400, 410, 900]}),
        ("a.mp4", {"times": [0, 33, 70, 400, 410, 900], "sample_aspect_ratio": Fraction(4, 3)}),
        ("a.mp4", {"pixels": "yuv444p", "size": (63, 95), "sound": None}),
        ("a.mov", {"codec": "libx265", "pixels": "yuv420p10le", "colorspace": 9, "color_trc": 18}),
        ("a.mov", {"codec": "prores_ks", "pixels": "yuv422p10le"}),
        ("a.mov", {"codec": "prores_ks", "pixels": "yuva444p10le"}),
    ],
)
def test_timing_colour_depth_and_sound_are_kept(run, name, settings):
    film(f"in/{name}", **settings)
    assert run(UNCHANGED.format("in out"))[0] == 0
    assert facts(f"out/{name}") == facts(f"in/{name}")
    assert_close(pictures(f"out/{name}"), pictures(f"in/{name}"))


def test_an_rgb_video_keeps_its_colours(run):
    film("a.mkv", codec="ffv1", pixels="bgr0")
    assert run(UNCHANGED.format("a.mkv b.mp4"))[0] == 0
    assert_close(pictures("b.mp4")[:1], SCENE[..., :96])


@pytest.mark.parametrize(("degrees", "mirrored"), [(90, False), (-90, False), (180, False), (0, True), (90, True)])
def test_a_rotated_video_is_worked_on_and_shown_upright(run, degrees, mirrored):
    film("flat.mp4"), film("a.mp4", turn=(degrees, mirrored))
    upright = pictures("flat.mp4").rot90(degrees // 90, (2, 3)).flip([3] if mirrored else [])
    assert run(UNCHANGED.format("a.mp4 b.mp4"))[0] == 0
    assert torch.equal(pictures("a.mp4"), upright)
    assert_close(pictures("b.mp4"), upright)


@pytest.fixture
def written(monkeypatch):
    """The frames that go to the encoders, before they lose anything."""
    frames, write = [], VideoWriter.write
    monkeypatch.setattr(VideoWriter, "write", lambda *given: (frames.append(given[1]), write(*given)))
    return frames


def test_each_video_is_a_sequence_of_its_own_without_being_told(run, written):
    film("in/a.mp4", range(0, 120, 40)), film("in/b.mp4", range(0, 120, 40))
    assert run("dehaze in out --level 0")[0] == 0
    expected = dehaze(clip := pictures("in/a.mp4"), 0, sequence=True).image
    assert torch.allclose(torch.cat(written), expected.repeat(2, 1, 1, 1), atol=1e-4)
    assert (expected - dehaze(clip, 0).image).abs().max() > 1e-3


def test_fog_drifts_and_its_map_is_a_silent_video(run, written):
    film("a.mp4", [0, 40])
    assert run("fog a.mp4 b.mkv --drift 1 --transmission t.mp4")[0] == 0
    fogged = add_fog(pictures("a.mp4"), drift=1)
    assert torch.allclose(written[-1], fogged.image[1:], atol=1e-4) and facts("b.mkv")["sound"]
    assert_close(pictures("t.mp4"), fogged.transmission)
    assert not facts("t.mp4")["sound"]


def test_the_location_is_left_out_unless_asked_for(run):
    film("a.mp4")
    assert "note: GPS" in run(UNCHANGED.format("a.mp4 b.mp4"))[2] and b"48.85" not in Path("b.mp4").read_bytes()
    assert run(UNCHANGED.format("a.mp4 c.mp4 --keep-gps"))[0] == 0 and "48.85" in av.open("c.mp4").metadata["location"]


def test_frames_are_let_go_as_the_video_goes_on(run, monkeypatch):
    def watched(image, **options):
        seen.append(weakref.ref(image)), alive.append(sum(frame() is not None for frame in seen))
        return add_fog(image, **options)

    seen, alive = [], []
    film("a.mp4", range(0, 800, 40))
    monkeypatch.setattr(fog_command, "add_fog", watched)
    assert run(UNCHANGED.format("a.mp4 b.mp4"))[0] == 0 and len(alive) == 20 and max(alive) <= 2


def test_a_terminal_is_told_the_frame(tmp_path, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    film(tmp_path / "a.mp4")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    monkeypatch.setattr("tqdm.std.time", iter(range(10**6)).__next__)
    assert main(["fog", str(tmp_path / "a.mp4"), str(tmp_path / "b.mp4"), "--density=0"]) == 0
    assert "frame 3 of 6:  50%" in terminal.getvalue()


@pytest.mark.parametrize(("error", "code"), [(KeyboardInterrupt, 130), (OSError, 1)])
def test_a_run_that_stops_midway_leaves_the_earlier_result_and_nothing_else(run, monkeypatch, error, code):
    def failing(image, first_frame, **options):
        if first_frame == 4:
            raise error
        return add_fog(image, **options)

    film("a.mp4"), film("b.mp4", [0])
    before = files()
    monkeypatch.setattr(fog_command, "add_fog", failing)
    assert run(UNCHANGED.format("a.mp4 b.mp4 --transmission t.mp4 --overwrite"))[0] == code and files() == before


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fog a.mp4 new/../a.mp4 --overwrite", "never overwritten"),
        ("fog a.mp4 . --overwrite", "never overwritten"),
        ("fog a.mp4 b.mp4", "add --overwrite"),
        ("fog a.mp4 b.mp4 --skip-existing --transmission t.mp4", "only made together"),
        ("fog a.mp4 c.png", "one of .mp4"),
        ("fog a.png c.mp4", "one of .jpg"),
        ("fog a.mp4 c.mp4 --depth b.mp4", "b.mp4 is a video"),
        ("degrade a.mp4 out", "only photos"),
    ],
)
def test_a_mistake_is_explained_and_changes_no_file(run, line, message):
    film("a.mp4", [0]), film("b.mp4", [0]), write_rgb("a.png", SCENE)
    before = files()
    code, _, errors = run(line)
    assert code == 1 and message in errors and files() == before


def assert_refused(run, name, message, target="out.mkv"):
    before = files()
    code, _, errors = run(f"fog {name} {target}")
    assert code == 1 and message in errors and name in errors and files() == before


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
@pytest.mark.parametrize("kept", [0, 0.1, 0.6, 0.9])
def test_a_cut_off_video_is_refused_before_any_work(run, monkeypatch, name, kept):
    film(name, range(0, 1200, 40), sound=None, gop_size=1)
    Path(name).write_bytes(Path(name).read_bytes()[: int(kept * Path(name).stat().st_size)])
    monkeypatch.delattr(fog_command, "add_fog")
    assert_refused(run, name, "cut off")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"codec": None}, "no picture stream"),
        ({"color_trc": 16}, "HDR10"),
        ({"codec": "png", "pixels": "rgba"}, "transparency"),
        ({"sound": "pcm_alaw"}, "pcm_alaw sound"),
    ],
)
def test_what_cannot_be_done_right_is_refused(run, settings, message):
    film("a.mov", **settings)
    assert_refused(run, "a.mov", message, "a.mov.mp4")


def test_a_playlist_named_like_a_video_is_not_followed(run):
    film("real.mkv")
    Path("a.mp4").write_text("ffconcat version 1.0\nfile real.mkv\n")
    assert_refused(run, "a.mp4", "not an MP4")


def test_a_frame_above_the_limit_is_refused_from_the_header(run):
    film("a.mov", codec="qtrle", pixels="rgb24", sound=None)
    data = Path("a.mov").read_bytes()
    place = data.index(struct.pack(">HH", 96, 64), data.index(b"stsd"))
    Path("a.mov").write_bytes(data[:place] + struct.pack(">HH", 12_000, 9_000) + data[place + 4 :])
    assert_refused(run, "a.mov", "12000x9000, above the limit")
