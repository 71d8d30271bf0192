"""Random fog, haze and smoke over clear scenes, by night and by day. Scattering and glow are Fog's own."""

import torch
from torch import Tensor

from beyondhaze_core.imaging.color import luminance, smoothstep, to_linear, to_srgb
from beyondhaze_core.imaging.resample import blur, dilate, resize
from beyondhaze_core.imaging.scattering import glow, lamp_light, scatter
from beyondhaze_core.imaging.tensors import size_of
from data.scenes import Scenes
from simulation.camera import Response
from simulation.draws import chance, coordinates, field, log_uniform, uniform
from simulation.lamps import lamp_color, planted_lamps, relight
from simulation.props import billows, opaque_bank, plumes, posts, trees
from simulation.shot import GLOW_KEPT, Shot

_SMALL, _HALF = (48, 48), (96, 96)
_SKY_DEPTH = 9.0


def night_fog(scenes: Scenes, by_day: Tensor, real_haze: Tensor, prominent_lamps: bool = False) -> Shot:
    """``by_day`` is 1 for each scene that must first be turned to night. ``real_haze`` lends its airlight."""
    photo, color = scenes.clear, lamp_color(scenes.clear)
    lamps, linear = planted_lamps(photo, color, prominent_lamps), to_linear(photo)
    rows, _ = coordinates(photo)
    pools = blur(resize(lamps.glow, _SMALL), 5).clamp_max(1).roll(6, 2) * uniform(photo, 0, 1.5)
    pools = pools + log_uniform(photo, 0.08, 0.7) * (0.7 * field(pools, 3)).exp() * color.lerp(luminance(color), 0.3)
    darkened = linear * linear.sqrt().sqrt() * resize(pools, size_of(photo)) * (0.35 + rows) * (1 - scenes.sky)
    # A city's clear night has a veil of its own, which the deeper shadows take out of the target.
    linear = relight(linear ** uniform(photo, 1.0, 1.25), color, uniform(photo, 0.3, 1) * chance(photo, 0.6))
    scene = torch.lerp(linear * log_uniform(photo, 0.9, 1.8), darkened.clamp_max(0.8), by_day)

    own = lamp_light(resize(scene.clamp_max(1), _HALF)) * (1 - by_day)
    own_glow = glow(own + 0.7 * resize(scene, _HALF), uniform(photo, -0.6, 0.7)) * log_uniform(photo, 0.1, 1.2)
    own_glow = resize(own_glow / (1 + own_glow.mean((1, 2, 3), keepdim=True) / 0.1), size_of(photo))

    spill = blur(resize(scene, _SMALL), 20)
    air = torch.lerp(color, spill / spill.amax(1, keepdim=True).clamp_min(1e-4), uniform(photo, 0, 0.5))
    air = torch.lerp(air, lamp_color(photo), chance(photo, 0.3))
    air = torch.lerp(air, luminance(air), uniform(photo, 0, 1) ** 3) * log_uniform(photo, 0.015, 0.55)
    air = air * (uniform(photo, 0.1, 0.8) * field(air.expand_as(spill), 2) + 0.08 * field(spill, 2, 3)).exp()
    air = torch.lerp(air, _air_of(real_haze) * log_uniform(photo, 0.7, 2), chance(photo, 0.4))
    air = resize(air.clamp_max(0.7), size_of(photo))

    # One picture in seven has clear air, and only the glare of its lamps.
    foggy = chance(photo, 0.86)
    depth = _optical_depth(scenes, uniform(photo, 0.1, 1.3) * chance(photo, 0.45), log_uniform(photo, 0.8, 6))
    depth = torch.lerp(depth, depth.new_tensor(_SKY_DEPTH), scenes.sky * chance(photo, 0.85).maximum(by_day))
    dark = color * log_uniform(photo, 0.002, 0.05) * (0.6 * field(photo, 24)).exp()
    scene, depth = _with_props(scene, depth, dark, 0.2 + 0.45 * by_day)
    scene, depth = torch.lerp(scene, dark, lamps.poles), torch.lerp(depth, depth.clamp_max(0.7), lamps.poles)
    depth, air, clear_air = _with_bank(depth * foggy, air, GLOW_KEPT * air)
    # Near things stand in front of most of the glow. The part that the lens adds lies over everything.
    in_view = torch.lerp(-torch.expm1(-1.5 * depth), depth.new_ones(()), uniform(photo, 0.1, 0.8).maximum(1 - foggy))
    shining = 4 * smoothstep(luminance(scene), 0.6, 1.2) * scene * (-0.5 * depth).exp()
    lights = (own_glow + lamps.glow) * in_view, lamps.cores + shining, lamps.clear_glow * in_view
    return Shot(scene, depth, air, clear_air, Response.draw(photo, (0.35, 1.15), 0.8), *lights)


def day_fog(scenes: Scenes, real_haze: Tensor) -> Shot:
    """Fog or smog that hides the sky. ``real_haze`` lends its airlight to some."""
    photo = scenes.clear
    cast = _warm_or_cold(photo, 0.3) * log_uniform(photo, 0.96, 1.04, 3)
    cast = torch.lerp(cast, lamp_color(photo) ** uniform(photo, 0.2, 0.6), chance(photo, 0.13))
    air = uniform(photo, 0.17, 0.9) * (uniform(photo, 0.02, 0.2) * field(resize(photo, _SMALL), 2)).exp()
    air = torch.lerp(air * cast / luminance(cast), blur(_air_of(real_haze, 6), 6), chance(photo, 0.2))
    air = resize(air.clamp(0.08, 0.97), size_of(photo))
    level, hue = luminance(air).mean((2, 3), keepdim=True), air / luminance(air)
    scene = to_linear(photo) ** uniform(photo, 0.88, 1.05) * level.sqrt() * log_uniform(photo, 0.8, 1.35)
    scene = torch.lerp(scene, air, scenes.sky)
    # Half the pictures have a clear near field. In the rest, as through a long lens, even the foreground is hazy.
    nearest = uniform(photo, 0.2, 2.6) * chance(photo, 0.55)
    depth = _optical_depth(scenes, nearest, log_uniform(photo, 0.8, 6) * (1 - 0.2 * nearest))
    depth = torch.lerp(depth, depth.new_tensor(_SKY_DEPTH), scenes.sky)
    scene, depth = _with_props(
        scene, depth, level * log_uniform(photo, 0.02, 0.12) * (0.5 * field(photo, 24)).exp(), 0.2
    )
    depth, air, clear_air = _with_bank(depth, air, luminance(air) * hue**0.55)
    return Shot(scene, depth, air, clear_air, Response.draw(photo, (0.7, 0.98)))


def distance_haze(scenes: Scenes) -> Shot:
    """A fine day with blue or milky distances. The sky stays as it is."""
    photo = scenes.clear
    blueness = uniform(photo, -0.05, 0.55) * photo.new_tensor([-1.0, 0, 1.1]).view(3, 1, 1)
    air = uniform(photo, 0.3, 0.7) * (0.6 * blueness).exp().expand_as(photo)
    depth = _optical_depth(scenes, uniform(photo, 0, 0.25) * chance(photo, 0.5), log_uniform(photo, 0.3, 2.2))
    depth = depth * (1 - scenes.sky) * (0.5 * blueness).exp()
    return Shot(to_linear(photo), depth, air, air, Response.draw(photo, (0.9, 0.98)))


def smoke(clear: Tensor, patchy: bool) -> Shot:
    """Smoke close by. An even one fills a room and is lit by it. A patchy one drifts outdoors under the sky."""
    scene = to_linear(clear)
    small = resize(scene, _SMALL)
    if patchy:
        scene = scene ** uniform(clear, 1.0, 1.4) * log_uniform(clear, 0.4, 1.1)
        air = log_uniform(clear, 0.15, 0.65) * _warm_or_cold(clear, 0.25, 0.17)
        air = air * (uniform(clear, 0.03, 0.18) * billows(small)).exp()
        depth = log_uniform(clear, 0.45, 2.2) * (uniform(clear, 0.2, 0.8) * plumes(clear)).exp()
        # Smoke that is lit from above is brighter where it is thicker.
        air = resize(air, size_of(clear)) * (depth + 0.3) ** uniform(clear, 0, 0.3)
        air = air.clamp_max(0.95)
        depth = (depth - uniform(clear, -0.1, 0.35)).clamp_min(0.03)
    else:
        light = small + resize(lamp_light(resize(scene, _HALF), log_uniform(clear, 0.5, 12)), _SMALL)
        air = glow(light, uniform(clear, 0, 1.5)).lerp(light.mean((2, 3), keepdim=True), uniform(clear, 0, 0.7))
        air = torch.lerp(air, luminance(air), uniform(clear, 0.2, 0.9)) * _warm_or_cold(clear, 0.14, 0.09)
        air = air * (uniform(clear, 0.1, 0.5) * field(small, 2)).exp()
        brightness = (small.mean((1, 2, 3), keepdim=True) + 0.03) * log_uniform(clear, 0.9, 2.6)
        air = air * brightness / air.mean((1, 2, 3), keepdim=True).clamp_min(1e-4)
        air = air / (1 + air**2).sqrt()
        depth = uniform(clear, 0.3, 1.9) * (uniform(clear, 0.1, 0.4) * field(clear, 2)).exp()
    air = resize(air, size_of(clear))
    # What stays opaque fades to the scene's own tone, where a bright patch would catch the eye.
    kept = torch.lerp(resize(blur(resize(scene, _SMALL) ** 0.5, 8) ** 2, size_of(clear)), air, 0.15)
    shining = None if patchy else uniform(clear, 0, 3) * smoothstep(luminance(scene), 0.6, 1.0) * (-depth).exp()
    return Shot(scene, depth, air, kept, Response.draw(clear, (0.8, 0.98)), lamps=shining)


def thickened(hazy: Tensor) -> Tensor:
    """A real hazy photo behind more of its own fog. Its lamps still shine through."""
    through = torch.maximum(uniform(hazy, 0.4, 0.8), smoothstep(hazy.amax(1, keepdim=True), 0.75, 1.0))
    return to_srgb(scatter(to_linear(hazy), through, resize(_air_of(hazy, 3), size_of(hazy))))


def _optical_depth(scenes: Scenes, nearest: Tensor, range_: Tensor) -> Tensor:
    """From ``nearest`` in the foreground to ``range_`` more at the horizon, a little uneven."""
    like = scenes.nearness
    nearness = like / like.amax((2, 3), keepdim=True).clamp_min(0.05)
    offset = log_uniform(like, 0.08, 1.0)
    distance = offset * (1 - nearness) / (nearness + offset)
    return (nearest + range_ * distance) * (uniform(like, 0, 0.5).square() * billows(like)).exp()


def _with_props(scene: Tensor, depth: Tensor, color: Tensor, share: float | Tensor) -> tuple[Tensor, Tensor]:
    """Stand two layers of trees and posts in ``share`` of the scenes, each at a depth of its own."""
    chosen, least = uniform(scene, 0, 1) < share, depth.amin((2, 3), keepdim=True)
    near = torch.maximum(trees(scene) * chance(scene, 0.7), posts(scene) * chance(scene, 0.3))
    for shapes, own in ((trees(scene), least + uniform(scene, 0.8, 3.2)), (near, least + uniform(scene, 0, 0.8))):
        cover = shapes * chosen * smoothstep(depth - own, -0.3, 0.1)
        scene = torch.lerp(scene, color, cover)
        depth = -torch.lerp((-depth).exp(), (-own).exp(), cover).clamp_min(1e-5).log()
    return scene, depth


def _with_bank(depth: Tensor, air: Tensor, clear_air: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Put an opaque bank into some pictures. Most have a light of their own, which the target keeps."""
    bank = opaque_bank(depth) * chance(depth, 0.14)
    lit, light = bank * chance(depth, 0.75), uniform(depth, 0.1, 0.95)
    return depth - torch.log1p(-0.995 * bank), torch.lerp(air, light, lit), torch.lerp(clear_air, light, lit)


def _air_of(real_haze: Tensor, reach: int = 2) -> Tensor:
    """A real hazy photo's airlight: small lights and dark shapes are closed over, and the rest is blurred."""
    opened = dilate(-dilate(-resize(to_linear(real_haze), _SMALL), 1), 1)
    return blur(dilate(opened, reach), 4)


def _warm_or_cold(like: Tensor, spread: float, middle: float = 0.0) -> Tensor:
    coldness = middle + spread * uniform(like, -1, 1) * uniform(like, 0.2, 1)
    return (coldness * like.new_tensor([-1.0, 0, 1.3]).view(3, 1, 1)).exp()
