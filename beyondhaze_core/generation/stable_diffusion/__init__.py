"""Stable Diffusion with a BeyondHaze LoRA, through diffusers. Needs the ``train`` extra."""

from .generator import LoraGenerator

__all__ = ["LoraGenerator"]
