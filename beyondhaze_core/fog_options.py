"""Fog's method names and default settings, importable without torch."""

METHODS = ("scene", "gridnet", "simple", "depth-aware", "dark-channel")
"""The first is ours and the default. The others are the fog paper's generator and its three baselines."""

DEPTH_TYPES = ("disparity", "distance", "inverted-disparity", "inverted-distance")
"""In the first, as depth nodes give it, white is near. In the second, as in a render's Z or mist pass, white is far."""

DENSITY = 0.5
COLOR = "auto"
GLOW = 1.0
MAX_GLOW = 3.0
PATCHINESS = 0.3

TRAINED_DENSITY = 0.5
"""The density that stands for the haze in a model's training pairs."""
