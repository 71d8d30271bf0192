"""Haze, lamps and cameras, made up to give training pairs."""
