"""Generators: diffusion models that restore or invent what the haze hid, and the map of what they made up."""
