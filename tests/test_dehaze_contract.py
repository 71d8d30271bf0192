"""What `dehaze` promises, whatever its weights."""

import copy
import hashlib
import json
import subprocess
import sys
import weakref
from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode

from beyondhaze_core import degrade, dehaze, generative_map, load_model
from beyondhaze_core.files.models import BUNDLED, bundled, save_model
from beyondhaze_core.imaging.resample import enlarged_bands, resize
from reproduce import RECIPES
from scenes import hazy_night, noise

CPU = torch.device("cpu")
sides = st.integers(1, 300)


@pytest.mark.parametrize("shape", [(1, 3, 504, 736), (1, 4, 511, 513), (2, 1, 9, 7), (1, 3, 17, 3001), (1, 2, 1, 1)])
def test_shape_and_alpha_survive_and_the_input_is_untouched(shape):
    image = noise(*shape).sigmoid()
    before = image.clone()
    result = dehaze(image)
    assert result.image.shape == shape and result.lost.shape == (shape[0], 1, *shape[2:])
    assert 0 <= result.image.min() <= result.image.max() <= 1
    assert torch.equal(image, before)
    if shape[1] in (2, 4):
        assert torch.equal(result.image[:, -1], image[:, -1])
    assert torch.equal(dehaze(image, 1, strength=0).image, image)


def test_a_batch_comes_out_as_if_alone_in_any_layout_and_precision():
    batch = torch.cat([hazy_night(), hazy_night().flip(3) ** 1.5])
    together = dehaze(batch).image
    assert torch.equal(together[1:], dehaze(batch[1:]).image)
    assert torch.allclose(together, dehaze(batch.contiguous(memory_format=torch.channels_last)).image, atol=1e-3)
    assert (together - dehaze(batch.half()).image).abs().mean() < 2e-3


def test_the_bundled_models_draw_no_noise_and_leave_global_state_alone():
    bundled.cache_clear()
    state = torch.get_rng_state()
    first, other = (dehaze(hazy_night(), 1, seed=seed).image for seed in (np.int64(7), 2**64 - 1))
    assert torch.equal(state, torch.get_rng_state())
    assert torch.equal(first, other)


def test_a_callers_autocast_changes_nothing():
    photo = hazy_night()
    with torch.autocast("cpu", torch.bfloat16):
        result = dehaze(photo)
        made_up = generative_map(result, "attention")
    assert torch.equal(result.image, dehaze(photo).image)
    assert torch.equal(made_up, generative_map(dehaze(photo), "attention"))


@pytest.mark.parametrize("method", ["difference", "attention"])
def test_a_result_does_not_depend_on_its_input_or_its_prior_afterwards(method):
    photo, prior = hazy_night().clone(), copy.deepcopy(bundled("prior", CPU))
    expected, result = generative_map(dehaze(photo, 1), method), dehaze(photo, 1, prior=prior)
    photo.zero_()
    alive = weakref.ref(photo), weakref.ref(prior)
    del photo, prior
    assert [reference() for reference in alive] == [None, None]
    assert expected.any() and torch.equal(generative_map(result, method), expected)


def test_running_out_of_memory_gives_advice(monkeypatch):
    def fail(*_):
        raise RuntimeError("MPS backend out of memory (MPS allocated: 17.9 GB)")

    monkeypatch.setattr(bundled("prior", CPU), "estimate", fail)
    with pytest.raises(RuntimeError, match=r"^there is not enough memory"):
        dehaze(hazy_night())


def test_the_default_dehaze_imports_no_large_library():
    script = "import sys, torch, beyondhaze_core as b; b.dehaze(torch.rand(1, 3, 8, 8)); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "beyondhaze_core.generation.compact" in modules
    assert not {"diffusers", "transformers", "timm", "peft", "accelerate"} & set(modules)


def test_the_change_grows_with_level_strength_and_glow():
    def distances(name, values):
        results = [dehaze(hazy_night(), **{"generative_level": 0, name: value}).image for value in values]
        return [(result - results[0]).abs().mean() for result in results]

    for name, values in (("generative_level", (0, 0.3, 0.6, 1)), ("strength", (0, 0.5, 1, 1.5)), ("glow", (0, 0.5, 1))):
        assert all(a < b for a, b in pairwise(distances(name, values))), name


@pytest.mark.parametrize("shape", [(192, 256), (1, 192, 256), (1, 1, 96, 128)])
def test_a_protected_region_is_the_faithful_result(shape):
    protect = torch.zeros(shape)
    protect[..., : shape[-1] // 2] = 1
    faithful, result = dehaze(hazy_night(), 0).image, dehaze(hazy_night(), 1, protect=protect)
    assert torch.equal(result.image[..., :126], faithful[..., :126])
    assert not torch.equal(result.image[..., 130:], faithful[..., 130:])
    assert generative_map(result)[..., :126].max() == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"image": torch.full((1, 3, 8, 8), torch.nan)}, "image contains NaN"),
        ({"image": torch.zeros(1, 8, 8, 3)}, r"not \[1, 8, 8, 3\]"),
        ({"image": torch.full((1, 3, 8, 8), 255.0)}, "from 0 to 1"),
        ({"image": torch.zeros(1, 3, 8, 8, dtype=torch.uint8)}, "uint8"),
        ({"image": torch.zeros(1, 3, 1, 1).expand(1, 3, 20000, 20000)}, "250 megapixels"),
        ({"generative_level": float("nan")}, "generative_level"),
        ({"veil": 2}, "veil must be from 0 to 1.5"),
        ({"mask": torch.full((8, 8), torch.nan)}, "mask contains NaN"),
        ({"protect": torch.zeros(1, 3, 8, 8)}, "protect must have the shape"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        dehaze(**{"image": hazy_night(), **arguments})


@pytest.mark.parametrize("name", ["prior", "denoiser", "generator"])
def test_a_model_that_returns_nan_is_an_error(name):
    model = copy.deepcopy(bundled(name, CPU))
    next(model.parameters()).fill_(torch.nan)
    with pytest.raises(FloatingPointError, match=f"The {name} returned NaN"):
        dehaze(hazy_night(), **{name: model})


def test_progress_rises_to_1():
    seen = []
    dehaze(hazy_night((96, 700)).repeat(2, 1, 1, 1), progress=seen.append)
    assert all(a <= b + 1e-9 for a, b in pairwise(seen)) and seen[-1] == 1 and len(seen) > 8


def test_no_inference_path_makes_a_float64_tensor():
    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            assert getattr(result, "dtype", None) != torch.float64, function
            return result

    dehaze(hazy_night())
    with Watch():
        result = dehaze(hazy_night().repeat(2, 1, 1, 1), sequence=True)
        assert generative_map(result).shape == generative_map(result, "attention").shape
        degrade(hazy_night(), 0.5)


@pytest.mark.parametrize("name", ["prior", "denoiser", "generator"])
def test_weights_round_trip(name, tmp_path):
    save_model(bundled(name, CPU), tmp_path / "copy.safetensors")
    reloaded = dehaze(hazy_night(), **{name: load_model(tmp_path / "copy.safetensors")})
    assert torch.equal(reloaded.image, dehaze(hazy_night()).image)


def test_the_bundled_weights_fit_in_25_mb():
    assert 0 < sum(path.stat().st_size for path in BUNDLED.iterdir()) < 25e6


@settings(max_examples=30, deadline=None, derandomize=True)
@given(sides, sides, sides, st.integers(1, 3000))
def test_bands_make_up_the_plain_resize(rows, columns, height, width):
    maps = resize(noise(1, 2, 5, 5), (rows, columns))
    joined = torch.cat([band for _, band in enlarged_bands(maps, (height, width))], dim=2)
    assert torch.allclose(joined, resize(maps, (height, width)), atol=2e-4)


@pytest.mark.parametrize("name", ["prior", "denoiser", "generator"])
def test_each_bundled_model_is_the_one_that_its_recipe_made(name):
    recipe = json.loads((RECIPES / f"{name}.json").read_text())
    assert recipe["sha256"] == hashlib.sha256((BUNDLED / f"{name}.safetensors").read_bytes()).hexdigest()
