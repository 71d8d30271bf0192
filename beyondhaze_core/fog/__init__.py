"""Fog for clear photos: ours, the fog paper's generator, and its baselines."""

from .synthesis import Fogged, add_fog

__all__ = ["Fogged", "add_fog"]
