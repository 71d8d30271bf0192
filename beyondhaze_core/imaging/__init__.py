"""Colour, resampling, scattering, checks on tensors, and finding the scene: what every other part is built on."""
