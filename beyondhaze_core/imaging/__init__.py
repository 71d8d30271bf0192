"""Colour, resampling, scattering and checks on tensors: what every other part is built on."""
