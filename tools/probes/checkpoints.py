"""Nodes for the test host only: random checkpoints, laid out by ComfyUI's own classes."""

import json
import math
import zlib
from pathlib import Path
from typing import Any

import comfy.ldm.flux.model
import comfy.ldm.models.autoencoder
import comfy.ldm.modules.diffusionmodules.openaimodel as unets
import comfy.ldm.wan.vae
import comfy.lora
import comfy.model_patcher
import comfy.ops
import comfy.sd
import comfy.supported_models
import comfy.utils
import torch
from comfy.taesd.taesd import TAESD

Shapes = dict[str, torch.Size]
Config = dict[str, Any]
OPS = comfy.ops.disable_weight_init
_SD2 = {"context_dim": 1024, "use_linear_in_transformer": True, "num_head_channels": 64}
_VERSIONS: dict[str, Config] = {
    "sd15": {"context_dim": 768, "use_linear_in_transformer": False, "num_heads": 8},
    "sd2": _SD2,
    "sdxl": _SD2 | {"context_dim": 2048, "adm_in_channels": 2816, "num_classes": "sequential"},
}
_SMALL = {"channel_mult": [1, 1], "num_res_blocks": [1, 1], "transformer_depth": [1, 0]}
_SMALL |= {"transformer_depth_output": [1, 1, 0, 0]}
_FULL = {"channel_mult": [1, 2, 4, 4], "num_res_blocks": [2] * 4, "transformer_depth": [1] * 6 + [0] * 2}
_FULL |= {"transformer_depth_output": [1] * 9 + [0] * 3}
# ComfyUI knows SDXL by these depths. The smallest of its kin is Segmind Vega.
_SMALL_XL: Config = {"channel_mult": [1, 1, 1], "num_res_blocks": [2] * 3, "transformer_depth": [0, 0, 1, 1, 2, 2]}
_SMALL_XL |= {"transformer_depth_output": [0] * 9, "transformer_depth_middle": -1}
_VAE: Config = {"double_z": True, "z_channels": 4, "resolution": 256, "in_channels": 3, "out_ch": 3, "ch": 128}
_VAE |= {"ch_mult": [1, 2, 4, 4], "num_res_blocks": 2, "attn_resolutions": [], "dropout": 0.0}
_FLUX2: Config = {"image_model": "flux2", "in_channels": 128, "out_channels": 128, "patch_size": 1, "hidden_size": 256}
_FLUX2 |= {"context_in_dim": 96, "vec_in_dim": None, "mlp_ratio": 3.0, "num_heads": 2, "axes_dim": [32] * 4}
_FLUX2 |= {"depth": 1, "depth_single_blocks": 1, "theta": 2000, "txt_ids_dims": [3], "guidance_embed": False}
_FLUX2 |= {"global_modulation": True, "mlp_silu_act": True, "qkv_bias": False, "ops_bias": False}
_FLUX2 |= {"default_ref_method": "index", "ref_index_scale": 10.0}
_Z_IMAGE: Config = {"image_model": "lumina2", "in_channels": 16, "dim": 256, "cap_feat_dim": 96, "n_layers": 1}
_Z_IMAGE |= {"n_heads": 2, "n_kv_heads": 2, "axes_dims": [32, 48, 48], "axes_lens": [1536, 512, 512], "qk_norm": True}
_Z_IMAGE |= {"rope_theta": 256.0, "z_image_modulation": True, "time_scale": 1000.0, "pad_tokens_multiple": 32}
_QWEN: Config = {"image_model": "qwen_image", "num_layers": 1, "num_attention_heads": 2, "joint_attention_dim": 96}
_TRANSFORMERS = {"Flux2": _FLUX2, "ZImage": _Z_IMAGE, "QwenImage": _QWEN}


def _shapes(network: torch.nn.Module, prefix: str) -> Shapes:
    return {prefix + name: tensor.shape for name, tensor in network.state_dict().items()}


def _unet_config(version: str, inputs: int, full: bool = False) -> Config:
    depths = _SMALL_XL if version == "sdxl" else _FULL if full else _SMALL
    basics = {"image_size": 32, "in_channels": inputs, "out_channels": 4, "model_channels": 320, "legacy": False}
    return basics | {"use_spatial_transformer": True, "transformer_depth_middle": 1} | _VERSIONS[version] | depths


def _denoiser(version: str, inputs: int) -> torch.nn.Module:
    if version != "flux":
        return unets.UNetModel(**_unet_config(version, inputs), operations=OPS)
    widths = {"in_channels": inputs, "out_channels": 16, "vec_in_dim": 768, "context_in_dim": 768, "hidden_size": 256}
    blocks = {"mlp_ratio": 4.0, "num_heads": 2, "depth": 1, "depth_single_blocks": 1, "axes_dim": [16, 56, 56]}
    rest = {"theta": 10000, "patch_size": 2, "qkv_bias": True, "guidance_embed": True, "txt_ids_dims": []}
    return comfy.ldm.flux.model.Flux(**widths, **blocks, **rest, operations=OPS)


def _text_encoder(version: str) -> Shapes:
    config = comfy.supported_models.SD20 if version == "sd2" else comfy.supported_models.SD15
    model_config = config(_unet_config(version, 4))
    network = model_config.clip_target().clip(device="meta", dtype=torch.float32)
    stored = model_config.process_clip_state_dict_for_saving(network.state_dict())
    return {name: tensor.shape for name, tensor in stored.items()}


def _random(shapes: Shapes) -> dict[str, torch.Tensor]:
    """Overlapping views of a few pools of numbers, which `torch.save` writes in some megabytes."""
    pool = torch.randn(400_000, generator=torch.Generator().manual_seed(0))
    # ComfyUI keeps a text encoder in fp16, so the numbers are ones that fp16 holds exactly.
    pool = (pool * 256).round() / 256
    pools: dict[Any, torch.Tensor] = {"gain": (1 + 0.05 * pool).half().float()}
    tensors = {}
    for name, shape in shapes.items():
        is_gain = len(shape) <= 1 and name.endswith(("weight", "scale", "running_var"))
        halvings = round(math.log2(math.prod(shape[1:])) / 2) if len(shape) > 1 else 5
        source = pools["gain"] if is_gain else pools.setdefault(halvings, pool / 2**halvings)
        strides = [7, *torch.empty(shape, device="meta").stride()[1:]] if len(shape) > 1 else [1] * len(shape)
        tensors[name] = source.as_strided(shape, strides, zlib.crc32(name.encode()) % 20_000)
    return tensors


class ProbeWriteCheckpoint:
    """``inputs`` counts the denoiser's channels. ``parts`` may name ``clip``, and ``vae`` or the lighter ``taesd``."""

    RETURN_TYPES = ("STRING",)
    FUNCTION = "write"

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {"required": {"path": ("STRING",), "version": ("STRING",), "parts": ("STRING",), "inputs": ("INT",)}}

    def write(self, path: str, version: str, parts: str, inputs: int) -> tuple[str]:
        with torch.device("meta"):
            shapes = _shapes(_denoiser(version, inputs), "model.diffusion_model.")
            vae_prefix = "vae." if version == "flux" else "first_stage_model."
            if "vae" in parts:
                shapes |= _shapes(comfy.ldm.models.autoencoder.AutoencoderKL(ddconfig=_VAE, embed_dim=4), vae_prefix)
            if "taesd" in parts:
                shapes |= _shapes(TAESD(latent_channels=16 if version == "flux" else 4), vae_prefix)
            if "clip" in parts:
                shapes |= _text_encoder(version)
        torch.save({"state_dict": _random(shapes)}, Path(path))
        return (path,)


def _own_vae(family: str) -> Shapes:
    with torch.device("meta"):
        if family == "QwenImage":
            stages = {"dim_mult": [1, 2, 4, 4], "temperal_downsample": [False, True, True]}
            return _shapes(comfy.ldm.wan.vae.WanVAE(dim=8, z_dim=16, **stages), "")
        if family == "Flux2":
            config = _VAE | {"z_channels": 32, "batch_norm_latent": True}
            small = {"decoder_ddconfig": config | {"ch": 32}}
            return _shapes(comfy.ldm.models.autoencoder.AutoencoderKL(ddconfig=config, embed_dim=32, **small), "")
        return _shapes(TAESD(latent_channels=16), "")


class ProbeRandomTransformer:
    """A narrow ``family`` model and its kind of VAE, built directly: ComfyUI's loader assumes the full width."""

    RETURN_TYPES = ("MODEL", "VAE")
    FUNCTION = "build"

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {"required": {"family": ("STRING",)}}

    def build(self, family: str) -> tuple[Any, Any]:
        config, cpu = getattr(comfy.supported_models, family)(_TRANSFORMERS[family]), torch.device("cpu")
        config.set_inference_dtype(torch.float32, None)
        model = config.get_model({}, device=cpu)
        model.load_model_weights(_random(_shapes(model.diffusion_model, "")))
        return comfy.model_patcher.ModelPatcher(model, cpu, cpu), comfy.sd.VAE(_random(_own_vae(family)))


class ProbeFullSizeLora:
    """How the stock loader maps a LoRA file onto the full-size SD 2 inpainting UNet, as JSON."""

    RETURN_TYPES = ("STRING",)
    FUNCTION = "apply"

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {"required": {"path": ("STRING",)}}

    def apply(self, path: str) -> tuple[str]:
        config = comfy.supported_models.SD20(_unet_config("sd2", 9, full=True) | {"dtype": torch.float32})
        model = config.get_model({}, device=torch.device("meta"))
        weights, lora = model.state_dict(), comfy.utils.load_torch_file(path, safe_load=True)
        patches = comfy.lora.load_lora(lora, comfy.lora.model_lora_keys_unet(model, {}))
        fitting = [
            key for key, patch in patches.items() if (patch.weights[0] @ patch.weights[1]).shape == weights[key].shape
        ]
        used = {name for patch in patches.values() for name in patch.loaded_keys}
        size = sum(parameter.numel() for parameter in model.diffusion_model.parameters())
        return (json.dumps({"fitting": len(fitting), "unused": sorted(set(lora) - used), "parameters": size}),)


NODE_CLASS_MAPPINGS = {
    node.__name__: node for node in (ProbeWriteCheckpoint, ProbeRandomTransformer, ProbeFullSizeLora)
}
