"""Building a pair set, with each source of detail targets."""

import json

import pytest
import torch
from diffusers import (
    AutoencoderKL,
    FlowMatchEulerDiscreteScheduler,
    FluxControlNetModel,
    FluxControlNetPipeline,
    FluxTransformer2DModel,
)
from safetensors.torch import save_file
from spandrel.architectures.Compact import Compact
from tokenizers import Tokenizer, models
from transformers import CLIPTextModel, PreTrainedTokenizerFast, T5Config, T5EncoderModel

import build_pairs as script
from beyondhaze_core.dehazing import dehaze
from beyondhaze_core.files import read_rgb, write_rgb
from beyondhaze_core.files.models import save_model
from beyondhaze_core.generation.stable_diffusion.checkpoint_file import text_config, vae_config
from beyondhaze_core.prior.vit import VitPrior
from build_pairs import build_pairs
from data.detail_targets import FluxUpscaler, ReadyTargets, Upscaler
from data.pair_set import LAYERS, read_pair_set
from tiny_training import photo_folders, scene


@pytest.fixture
def build(tmp_path):
    hazy, clear = photo_folders(tmp_path)
    return lambda *args, **kwargs: build_pairs([hazy], [clear], tmp_path / "pairs", *args, **kwargs)


def first_scene(folder):
    return read_pair_set(folder, torch.device("cpu")).real.scenes[0].float()[None].split([3, 3, 3, 1, 1], dim=1)


def test_a_pair_set_holds_the_teachers_result_and_the_enhancers(build, tmp_path):
    out = build()
    photo = read_rgb(tmp_path / "hazy" / "a.png")
    hazy, initial, detail, confidence, lost = first_scene(out)
    faithful = dehaze(photo, generative_level=0)
    expected = [photo, faithful.image, dehaze(photo, generative_level=1).image, faithful.lost]
    for stored, wanted in zip([hazy, initial, detail, lost], expected, strict=True):
        assert (stored - wanted).abs().max() < 0.003
    assert 0 <= confidence.min() < confidence.max() <= 1
    assert read_rgb(out / "preview.jpg").shape[3] == 7 * 96


def test_an_interrupted_build_resumes_and_follows_the_folders(build, tmp_path, monkeypatch):
    calls = []

    def counted(hazy, teacher, real=script.initial_pair):
        calls.append(hazy)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return real(hazy, teacher)

    monkeypatch.setattr(script, "initial_pair", counted)
    with pytest.raises(KeyboardInterrupt):
        build()
    with pytest.raises(FileNotFoundError, match="not a finished pair set"):
        first_scene(tmp_path / "pairs")
    build()
    assert len(calls) == 3
    write_rgb(tmp_path / "hazy" / "a.png", scene(9))
    write_rgb(tmp_path / "hazy" / "a.jpg", scene(8))
    assert len(json.loads((build() / "pairs.json").read_text())["hazy"]) == 3 and len(calls) == 5
    with pytest.raises(ValueError, match="begun with long_side 1024, not 64"):
        build(long_side=64)


def test_every_bad_file_is_named_before_anything_is_written(build, tmp_path):
    (tmp_path / "hazy" / "broken.jpg").write_text("not a photo")
    (tmp_path / "clear" / "empty.png").touch()
    write_rgb(tmp_path / "targets" / "a.jpg", scene(0, (64, 64)))
    with pytest.raises(ValueError) as error:
        build(ReadyTargets(tmp_path / "targets"))
    for fault in ("broken.jpg", "empty.png", "a.jpg is 64x64, another shape", "ночь 2.JPG has no targets"):
        assert fault in str(error.value)
    assert not (tmp_path / "pairs").exists()


def test_empty_folders_and_other_peoples_folders_are_refused(tmp_path):
    hazy, clear = photo_folders(tmp_path)
    (tmp_path / "nothing").mkdir()
    with pytest.raises(ValueError, match="nothing has no photos"):
        build_pairs([hazy], [tmp_path / "nothing"], tmp_path / "pairs")
    with pytest.raises(FileExistsError, match="choose a new --out"):
        build_pairs([hazy], [clear], tmp_path)


def test_a_damaged_or_newer_pair_set_is_named(build):
    out = build()
    name = json.loads((out / "pairs.json").read_text())["hazy"][0]
    write_rgb(out / LAYERS[2] / name, scene(0, (10, 10)))
    with pytest.raises(ValueError, match=f"sizes differ.*{name}"):
        first_scene(out)
    (out / "pairs.json").write_text('{"version": 2}')
    with pytest.raises(ValueError, match="newer BeyondHaze"):
        first_scene(out)


def test_ready_targets_may_have_another_scale_and_format(build, tmp_path):
    for name in ("a.tif", "ночь 2.png"):
        write_rgb(tmp_path / "targets" / name, scene(5, (256, 384)))
    assert (first_scene(build(ReadyTargets(tmp_path / "targets")))[2] - scene(5)).abs().mean() < 0.01


def test_other_targets_in_a_folder_of_the_same_name_are_refused(build, tmp_path):
    for folder, seed in (("first", 5), ("second", 6)):
        for name in ("a.png", "ночь 2.png"):
            write_rgb(tmp_path / folder / "targets" / name, scene(seed, (128, 192)))
    for _ in range(2):
        build(ReadyTargets(tmp_path / "first" / "targets"))
    with pytest.raises(ValueError, match=r"made from another target than .*second.*a\.png"):
        build(ReadyTargets(tmp_path / "second" / "targets"))


@pytest.mark.parametrize("name", ["upscaler.safetensors", "upscaler.pth"])
def test_a_spandrel_upscaler_makes_the_detail_targets(build, tmp_path, name):
    # With no weights, this architecture is its own skip connection, and here adds 0.1 to it.
    weights = {key: value * 0 for key, value in Compact(num_feat=4, num_conv=1, upscale=2).state_dict().items()}
    weights["body.4.bias"] += 0.1
    save_file(weights, tmp_path / "upscaler.safetensors")
    torch.save({"params": weights}, tmp_path / "upscaler.pth")
    _, initial, detail, *_ = first_scene(build(Upscaler(tmp_path / name)))
    assert (detail - (initial + 0.1).clamp(0, 1)).abs().mean() < 0.01


@pytest.mark.parametrize("name", ["page.safetensors", "page.pth"])
def test_a_file_that_is_no_upscaler_is_named(tmp_path, name):
    (tmp_path / name).write_text("<html>Not found</html>")
    with pytest.raises(ValueError, match=f"{name} is not an upscaler"):
        Upscaler(tmp_path / name)


def test_a_flux_controlnet_makes_the_detail_targets(build, tmp_path):
    torch.manual_seed(0)
    shape = {
        "in_channels": 16,
        "num_layers": 1,
        "num_single_layers": 1,
        "attention_head_dim": 16,
        "guidance_embeds": True,
    }
    shape |= {
        "num_attention_heads": 1,
        "joint_attention_dim": 16,
        "pooled_projection_dim": 16,
        "axes_dims_rope": [4, 4, 8],
    }
    words = Tokenizer(models.WordLevel({"pad": 0}, unk_token="pad"))
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, pad_token="pad", model_max_length=77)
    parts = {
        "scheduler": FlowMatchEulerDiscreteScheduler(),
        "vae": AutoencoderKL(**vae_config([8] * 4, 1), norm_num_groups=4, shift_factor=0.1),
        "text_encoder": CLIPTextModel(text_config(16, 1, False)),
        "text_encoder_2": T5EncoderModel(T5Config(vocab_size=2, d_model=16, d_kv=4, d_ff=16, num_layers=1)),
        "transformer": FluxTransformer2DModel(**shape),
    }
    FluxControlNetModel(**shape).save_pretrained(tmp_path / "control")
    FluxControlNetPipeline(**parts, tokenizer=tokenizer, tokenizer_2=tokenizer, controlnet=None).save_pretrained(
        tmp_path / "flux"
    )
    enhancer = FluxUpscaler(str(tmp_path / "flux"), str(tmp_path / "control"), steps=2)
    encoded = []
    enhancer.pipeline.vae.encoder.register_forward_pre_hook(lambda _, inputs: encoded.append(inputs[0]))
    _, initial, detail, *_ = first_scene(build(enhancer, long_side=90))
    assert torch.allclose(encoded[0][..., :60, :90], 2 * initial - 1, atol=0.01)
    assert detail.shape == (1, 3, 60, 90) and detail.std() > 0 and not torch.equal(detail, initial)


def test_the_vit_teaches_with_the_mean_of_its_windows(build, tmp_path):
    torch.manual_seed(0)
    teacher = VitPrior((16, 1, 2), (16, 1, 2), window=32, patch=8)
    save_model(teacher, tmp_path / "vit.safetensors", torch.float32)
    hazy, initial, _, confidence, _ = first_scene(build(teacher=tmp_path / "vit.safetensors"))
    with torch.no_grad():
        expected = teacher.consensus(hazy)
    assert (initial - expected.mean).abs().max() < 0.005 and (confidence - expected.confidence).abs().max() < 0.02
