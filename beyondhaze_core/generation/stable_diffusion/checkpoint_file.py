"""Reads a single-file SD 1.5 or SD 2 checkpoint with no network.

Diffusers' own loader fetches the architecture from a hub repository that, for SD 2, has been withdrawn. Here it is
read off the shapes of the weights, and diffusers only renames them.
"""

import pickle
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import torch
from accelerate import init_empty_weights
from diffusers import AutoencoderKL, UNet2DConditionModel
from diffusers.loaders import single_file_utils as convert
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from transformers import CLIPTextConfig, CLIPTextModel

Weights = dict[str, Tensor]
_UNET, _VAE, _OPEN_CLIP = "model.diffusion_model.", "first_stage_model.", "cond_stage_model.model."


def read_checkpoint(path: Path) -> tuple[nn.Module, nn.Module, nn.Module]:
    """The UNet, the VAE and the text encoder."""
    try:
        if path.suffix.lower() == ".safetensors":
            weights = load_file(path)
        else:
            stored = torch.load(path, map_location="cpu", weights_only=True)
            weights = stored.get("state_dict", stored)
    except (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError) as error:
        raise ValueError(f"{path} is damaged, or holds more than weights: use the model's .safetensors file") from error
    if f"{_UNET}input_blocks.0.0.weight" not in weights or f"{_UNET}label_emb.0.0.weight" in weights:
        raise ValueError(f"{path} is not an SD 1.5 or SD 2 checkpoint")
    if not all(any(name.startswith(part) for name in weights) for part in (f"{_VAE}encoder.down", "cond_stage_model.")):
        raise ValueError(f"{path} lacks its VAE or its text encoder: use the complete checkpoint")
    return _unet(weights), _vae(weights), _text_encoder(weights)


def unet_config(
    widths: list[int], attends: list[bool], layers: int, context: int, sd2: bool, in_channels: int = 9
) -> dict[str, Any]:
    """A diffusers UNet with a level of ``layers`` blocks for each of ``widths``."""
    return {
        "in_channels": in_channels,
        "block_out_channels": widths,
        "layers_per_block": layers,
        "down_block_types": ["CrossAttnDownBlock2D" if level else "DownBlock2D" for level in attends],
        "up_block_types": ["CrossAttnUpBlock2D" if level else "UpBlock2D" for level in reversed(attends)],
        "cross_attention_dim": context,
        "use_linear_projection": sd2,
        # Despite its name, this is the number of heads.
        "attention_head_dim": [max(1, width // 64) for width in widths] if sd2 else 8,
    }


def vae_config(widths: list[int], layers: int) -> dict[str, Any]:
    return {
        "block_out_channels": widths,
        "layers_per_block": layers,
        "down_block_types": ["DownEncoderBlock2D"] * len(widths),
        "up_block_types": ["UpDecoderBlock2D"] * len(widths),
    }


def text_config(width: int, layers: int, sd2: bool) -> Any:
    return CLIPTextConfig(
        hidden_size=width,
        intermediate_size=4 * width,
        projection_dim=width,
        num_hidden_layers=layers,
        num_attention_heads=max(1, width // 64),
        hidden_act="gelu" if sd2 else "quick_gelu",
    )


def _numbered(weights: Weights, pattern: str, first: int = 0) -> list[Tensor]:
    """The tensors that ``pattern`` names with consecutive numbers."""
    return [weights[name] for name in takewhile(weights.__contains__, map(pattern.format, count(first)))]


def _unet(weights: Weights) -> nn.Module:
    blocks = _UNET + "input_blocks.{}."
    layers = len(_numbered(weights, blocks + "0.out_layers.3.weight", 1))
    starts = map(blocks.format, count(1, layers + 1))
    levels = list(takewhile(lambda start: f"{start}0.out_layers.3.weight" in weights, starts))
    config = unet_config(
        widths=[len(weights[f"{level}0.out_layers.3.weight"]) for level in levels],
        attends=[f"{level}1.proj_in.weight" in weights for level in levels],
        layers=layers,
        context=weights[f"{_UNET}middle_block.1.transformer_blocks.0.attn2.to_k.weight"].shape[1],
        sd2=weights[f"{_UNET}middle_block.1.proj_in.weight"].ndim == 2,
        in_channels=weights[f"{_UNET}input_blocks.0.0.weight"].shape[1],
    )
    with init_empty_weights():
        unet = UNet2DConditionModel(**config)
    return _filled(unet, convert.convert_ldm_unet_checkpoint(weights, unet.config))


def _vae(weights: Weights) -> nn.Module:
    widths = [len(weight) for weight in _numbered(weights, _VAE + "encoder.down.{}.block.0.conv2.weight")]
    layers = len(_numbered(weights, _VAE + "encoder.down.0.block.{}.conv2.weight"))
    with init_empty_weights():
        vae = AutoencoderKL(**vae_config(widths, layers))
    return _filled(vae, convert.convert_ldm_vae_checkpoint(weights, vae.config))


def _text_encoder(weights: Weights) -> nn.Module:
    if norms := _numbered(weights, _OPEN_CLIP + "transformer.resblocks.{}.ln_1.weight"):
        # SD 2 reads the 23rd of OpenCLIP's 24 layers.
        with init_empty_weights():
            encoder = CLIPTextModel(text_config(len(norms[0]), min(23, len(norms)), sd2=True))
        renamed = convert.convert_open_clip_checkpoint(encoder, weights, prefix=_OPEN_CLIP)
    else:
        renamed = convert.convert_ldm_clip_checkpoint(weights)
        norms = [weight for name, weight in renamed.items() if name.endswith("layer_norm1.weight")]
        with init_empty_weights():
            encoder = CLIPTextModel(text_config(len(norms[0]), len(norms), sd2=False))
    # Checkpoints, and versions of transformers, differ in whether the names begin with this.
    found = {name.removeprefix("text_model."): weight for name, weight in renamed.items()}
    return _filled(encoder, {name: found[name.removeprefix("text_model.")] for name in encoder.state_dict()})


def _filled(network: nn.Module, weights: Weights) -> nn.Module:
    copies = {name: weight.to(torch.float32, copy=True).contiguous() for name, weight in weights.items()}
    network.load_state_dict(copies, assign=True)
    return network
