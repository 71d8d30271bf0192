"""Model files that are not what their header says."""

import json

import pytest
import torch
from safetensors.torch import save_file
from torch.profiler import profile

from beyondhaze_core.files.models import load_model, save_model, stamp
from beyondhaze_core.prior.gridnet import GridNetPrior
from beyondhaze_core.prior.vit import VitPrior


def tiny_vit():
    return VitPrior((8, 1, 2), (8, 1, 2), window=16, patch=8)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "odd.safetensors"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"paint.bias": None}, "the tensor paint.bias is missing"),
        ({"extra": torch.zeros(1)}, "the tensor extra is unknown"),
        ({"paint.bias": torch.zeros(5)}, "the tensor paint.bias is of the wrong shape"),
    ],
)
def test_a_tensor_that_does_not_belong_is_named(path, changes, message):
    model = tiny_vit()
    tensors = {name: tensor for name, tensor in (model.state_dict() | changes).items() if tensor is not None}
    save_file(tensors, path, stamp(model.kind, model.settings))
    with pytest.raises(ValueError, match=f"odd.safetensors .*{message}"):
        load_model(path)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"depth": 3}, "unexpected keyword argument 'depth'"),
        ({"patch": 0}, "cannot be used"),
        ({"window": "wide"}, "cannot be used"),
        ({"window": 17}, "multiple of the patch"),
        ({"encoder": [8, 1, 3]}, "3 heads"),
        ({"encoder": [2**14, 1, 2]}, "far larger network"),
        ({"encoder": [8, 10**9, 2]}, "far larger network"),
        ({"window": 2**20}, "far larger network"),
    ],
)
def test_settings_that_cannot_be_used_are_named(path, changes, message):
    model = tiny_vit()
    save_file(model.state_dict(), path, stamp(model.kind, model.settings | changes))
    with pytest.raises(ValueError, match=f"odd.safetensors .*{message}"):
        load_model(path)


def test_huge_widths_are_refused_before_they_are_allocated(path):
    model = GridNetPrior(2, 2)
    model.settings["channels"] = 2048
    save_model(model, path)
    with profile(profile_memory=True) as memory, pytest.raises(ValueError, match="far larger network"):
        load_model(path)
    assert sum(max(0, event.self_cpu_memory_usage) for event in memory.events()) < 2**28


@pytest.mark.parametrize(
    "header",
    ["{", [], {"format": 1}, {"format": "1", "kind": "vit-prior", "settings": {}}],
)
def test_a_damaged_header_is_named(path, header):
    save_file({}, path, {"beyondhaze": header if isinstance(header, str) else json.dumps(header)})
    with pytest.raises(ValueError, match=r"odd\.safetensors has a damaged header"):
        load_model(path)
