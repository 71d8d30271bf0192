"""Colour, resampling, scattering, checks on tensors, and which pixels are the scene: what every other part is built on."""
