"""Overlapping windows, and the ViT teacher."""

import json
import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import ViTMAEConfig, ViTMAEForPreTraining

from beyondhaze_core.dehazing import dehaze
from beyondhaze_core.files.models import load_model
from beyondhaze_core.prior.vit import VitPrior
from beyondhaze_core.prior.windows import VARIANCE_SCALE, overlapping
from data.photos import Photos
from engine.loop import Schedule, train
from engine.mae_weights import pretrained_teacher
from tiny_training import scene
from train_teacher import TeacherTask


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 70), st.integers(1, 70), st.sampled_from([2, 16, 32]))
def test_windows_that_agree_give_the_picture_back_with_full_confidence(height, width, window):
    photos = torch.cat([scene(seed, (height, width)) for seed in (0, 1)])
    mean, confidence = overlapping(lambda windows: 1 - windows, photos, window)
    assert torch.allclose(mean, 1 - photos, atol=1e-5) and confidence.min() > 0.999


def test_disagreement_lowers_confidence_at_the_borders_too():
    quarters = torch.tensor([[0.0, 0.02], [0.05, 0.1]])
    pattern = quarters.repeat_interleave(8, 0).repeat_interleave(8, 1)
    confidence = overlapping(lambda windows: windows + pattern, scene(0, (40, 50)), 16).confidence
    assert torch.allclose(confidence, torch.tensor(math.exp(-quarters.var() / VARIANCE_SCALE)), atol=1e-3)


@pytest.fixture
def published(tmp_path):
    """A small ViT-MAE, saved as on the hub."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 128}
    config = ViTMAEConfig(
        **sizes, **{f"decoder_{k}": v for k, v in sizes.items()}, image_size=32, patch_size=8, mask_ratio=0.0
    )
    model = ViTMAEForPreTraining(config).eval()
    model.save_pretrained(tmp_path / "mae")
    return model, str(tmp_path / "mae")


def test_the_teacher_starts_as_the_published_autoencoder_with_nothing_masked(published):
    model, folder = published
    teacher, windows = pretrained_teacher(folder), scene(0, (32, 32))
    expected = model.unpatchify(model((windows - teacher.mean) / teacher.std).logits) * teacher.std + teacher.mean
    assert torch.allclose(teacher(windows), expected, atol=1e-5)


def test_the_default_is_vit_large():
    with torch.device("meta"):
        assert round(sum(parameter.numel() for parameter in VitPrior().parameters()) / 1e6) == 329


def test_training_lowers_the_loss_and_writes_a_prior(published, tmp_path):
    task = TeacherTask(pretrained_teacher(published[1]), Photos([0.2 * scene(0)[0]]), batch=2)
    teacher = load_model(train(task, Schedule(steps=20, lr=1e-2), tmp_path / "run"))
    losses = [json.loads(line)["l1"] for line in (tmp_path / "run" / "losses.jsonl").read_text().splitlines()]
    assert losses[-1] < losses[0] / 2
    photo = scene(1, (45, 70))
    assert torch.allclose(
        dehaze(photo, 0, brightness=0, denoise=0, prior=teacher).image, teacher.predict(photo), atol=1e-4
    )
