import csv
import math
import sys
from functools import partial
from pathlib import Path
from urllib.error import URLError

import huggingface_hub
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from beyondhaze_core.files import read_rgb
from beyondhaze_core.quality import clipiqa, load_metric, measures, score
from beyondhaze_core.quality.report import as_csv, as_markdown, as_text, score_table
from framing import cut_out, day_photo, framed

ROOT = Path(__file__).parents[2]
NIGHT = measures.at_measuring_size(read_rgb(ROOT / "samples/beyondhaze_night.jpg"))


def random(*shape, seed=0):
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed))


@pytest.mark.parametrize(
    ("photo", "known"),
    [
        ("samples/beyondhaze_night.jpg", 0.5015),
        ("tests/photos/beacon_street_sunset.jpg", 0.7175),
        ("tests/photos/tea_gardens.jpg", 0.7590),
    ],
)
def test_clipiqa_matches_known_values_and_leaves_random_state_alone(photo, known):
    state = torch.get_rng_state()
    assert score(read_rgb(ROOT / photo), "clipiqa").item() == pytest.approx(known, abs=0.002)
    assert torch.equal(state, torch.get_rng_state())


def test_clipiqa_sees_a_fixed_size_unless_told_otherwise():
    assert score(NIGHT) == score(NIGHT, size=512) != score(NIGHT, size=0)
    assert score(random(1, 3, 7, 9)).isfinite() and score(random(1, 3, 7, 9), size=0).isnan()


@pytest.mark.parametrize("metric", ["clipiqa", "haze"])
def test_a_blank_frame_is_undefined_and_its_neighbour_is_not(metric):
    blanks = [torch.full_like(NIGHT, level) for level in (0, 0.5, 1)]
    scores = score(torch.cat([*blanks, NIGHT]), metric, size=64)
    assert scores[:3].isnan().all() and scores[3] == score(NIGHT, metric, size=64)


@pytest.mark.parametrize("metric", ["clipiqa", "haze"])
def test_borders_and_hidden_pixels_are_not_scored(metric):
    photo = day_photo()
    assert score(framed(photo, (0, 0, 40, 40), 0), metric, size=64) == score(photo, metric, size=64)
    assert score(cut_out(photo, 0), metric, size=64) == score(cut_out(photo, 1), metric, size=64)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(height=st.integers(11, 300), width=st.integers(11, 40), amount=st.floats(0.01, 1))
def test_psnr_and_ssim_agree_with_scikit_image(height, width, amount):
    clear = NIGHT[..., :height, 100 : 100 + width]
    noisy = torch.lerp(clear, random(1, 3, height, width), amount)
    pair = clear[0].double().numpy(), noisy[0].double().numpy()
    window = {"gaussian_weights": True, "use_sample_covariance": False, "channel_axis": 0, "data_range": 1}
    assert score(noisy, "ssim", clear).item() == pytest.approx(structural_similarity(*pair, **window), abs=2e-4)
    assert score(noisy, "psnr", clear).item() == pytest.approx(peak_signal_noise_ratio(*pair, data_range=1), abs=1e-3)


def test_ssim_can_be_trained_on():
    clear, guess = NIGHT[..., :40, :40], random(1, 3, 40, 40).requires_grad_()
    (first := measures.ssim(guess, clear)).backward()
    assert measures.ssim(guess + guess.grad.sign() / 100, clear) > first


def test_the_haze_measures_follow_their_definitions():
    hazy = 0.5 * NIGHT + 0.5
    assert torch.equal(measures.dark_channel(hazy), -F.max_pool2d(-hazy.amin(1, keepdim=True), 15, 1, 7))
    assert score(NIGHT, "haze") < 0.1 < 0.5 < score(hazy, "haze")
    assert measures.veil_left(hazy / 4, hazy).item() == pytest.approx(0.25)


def test_grey_alpha_and_half_precision_are_scored_by_their_colours():
    grey, alpha = NIGHT[:, :1], random(1, 1, *NIGHT.shape[2:])
    assert score(grey, "haze") == score(grey.repeat(1, 3, 1, 1), "haze")
    assert score(torch.cat([NIGHT, alpha], dim=1), "psnr", NIGHT).isinf()
    assert score(NIGHT.half(), "ssim", NIGHT) > 0.999


@pytest.mark.parametrize(
    ("image", "reference", "message"),
    [
        (NIGHT, None, "needs a reference"),
        (NIGHT, NIGHT[..., :100], "512x375 and its reference 100x375"),
        (NIGHT.expand(3, -1, -1, -1), NIGHT.expand(2, -1, -1, -1), "3 images but 2 references"),
        (NIGHT * math.nan, NIGHT, "image contains NaN"),
        (NIGHT, NIGHT[0], "reference must have the shape"),
    ],
)
def test_bad_input_is_named(image, reference, message):
    with pytest.raises(ValueError, match=message):
        score(image, "psnr", reference)


def test_pyiqa_metrics_give_its_scores_and_directions():
    import pyiqa

    noisy = torch.lerp(NIGHT, random(*NIGHT.shape), 0.1)
    for name, inputs, lower_is_better in [("gmsd", [NIGHT], True), ("pyiqa:ssim", [NIGHT], False), ("piqe", [], True)]:
        metric, own = load_metric(name), pyiqa.create_metric(name.removeprefix("pyiqa:"), device="cpu")
        assert (metric.lower_is_better, metric.needs_reference) == (lower_is_better, bool(inputs))
        assert score(noisy, metric, *inputs).item() == pytest.approx(own(noisy, *inputs).item(), rel=1e-5)


def test_a_learned_pyiqa_metric_sees_a_fixed_size(monkeypatch):
    import pyiqa

    monkeypatch.setattr(pyiqa, "create_metric", partial(pyiqa.create_metric, pretrained=False))
    metric, seen = load_metric("musiq"), []
    metric.network[0].register_forward_pre_hook(lambda _, pictures: seen.append(pictures[0].shape[2:]))
    assert score(NIGHT, metric).isfinite() and score(NIGHT[..., :64, :96], metric, size=0).isfinite()
    assert seen == [(512, 512), (64, 96)]


@pytest.mark.parametrize(("name", "message"), [("musik", "Try musiq"), ("fid", "whole sets")])
def test_a_metric_that_cannot_score_says_why(name, message):
    with pytest.raises(ValueError, match=message):
        load_metric(name)


def test_missing_pyiqa_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyiqa", None)
    with pytest.raises(ImportError, match=r"musiq.*-m pip install pyiqa"):
        load_metric("musiq")


def test_missing_pyiqa_weights_name_the_address_and_the_file(monkeypatch, tmp_path):
    from pyiqa.utils import download_util

    def offline(*_, **__):
        raise URLError("offline")

    monkeypatch.setattr(download_util, "download_url_to_file", offline)
    monkeypatch.setattr(download_util, "DEFAULT_CACHE_DIR", str(tmp_path))
    with pytest.raises(FileNotFoundError, match=r"weights of musiq.*save https://\S+/musiq\S+ as ") as error:
        load_metric("musiq")
    assert str(tmp_path / "musiq") in str(error.value)


def test_clipiqa_weights_come_from_a_folder_before_the_network_and_are_named_when_missing(monkeypatch, tmp_path):
    asked = []

    def offline(*_, local_files_only=False):
        asked.append(local_files_only)
        raise FileNotFoundError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    with pytest.raises(FileNotFoundError, match=clipiqa.WEIGHTS_NAME) as error:
        load_metric("clipiqa", [tmp_path])
    assert str(tmp_path) in str(error.value) and asked == [True, False]
    (tmp_path / clipiqa.WEIGHTS_NAME).write_bytes(b"cut off")
    with pytest.raises(ValueError, match=f"{clipiqa.WEIGHTS_NAME} is damaged"):
        load_metric("clipiqa", [tmp_path])
    assert len(asked) == 2


def test_the_table_gives_direction_and_verdict_and_averages_the_same_pictures():
    haze = load_metric("haze")
    table = score_table(haze, ["a", "b", "c"], [0.1, 0.5, math.nan], before=[0.4, 0.4, 0.9])
    assert [line.split() for line in as_text(haze, table).splitlines()[:6]] == [
        ["haze", "(lower", "is", "better)"],
        ["image", "before", "after", "change"],
        ["a", "0.4000", "0.1000", "-0.3000", "better"],
        ["b", "0.4000", "0.5000", "+0.1000", "worse"],
        ["c", "0.9000", "undefined", "undefined"],
        ["mean", "of", "2", "0.4000", "0.3000", "-0.1000", "better"],
    ]


def test_names_stay_text_in_csv_and_markdown():
    table = [("image", "score"), ("=1+1,.jpg", -0.5), ("<b>a|b\n.jpg", math.nan)]
    assert list(csv.reader(as_csv(table).splitlines(keepends=True)))[1] == ["'=1+1,.jpg", "-0.5"]
    assert as_markdown(table).splitlines()[3] == r"| \<b\>a\|b .jpg | undefined |"
