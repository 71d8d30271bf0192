"""Tiling and the generative-level map."""

from dataclasses import dataclass, field

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from beyondhaze_core import dehaze, generative_map
from beyondhaze_core.defaults import MAP_METHODS
from beyondhaze_core.generation import branches
from beyondhaze_core.generation.attention import generative_score
from beyondhaze_core.generation.base import TileLayout
from beyondhaze_core.generation.tiling import spans
from scenes import hazy_night, noise


@dataclass
class Sprinkler:
    """Adds the frame's noise, and logs its calls."""

    layout: TileLayout
    most_pixels: int = 10**9
    levels: list = field(default_factory=list)

    def generate(self, tile, level, progress, tap=None):
        if tile.lost.numel() > self.most_pixels:
            raise torch.OutOfMemoryError
        self.levels.append(level)
        if tap:
            tokens = 3 * level * noise(2, 6, 8) + noise(2, 6, 8, seed=1)
            tap(tokens, tokens, (2, 3))
        return tile.faithful + 0.01 * tile.noise(3)

    def share(self, level, lost):
        return torch.full_like(lost, level) if level else None


def sprinkler(tile=512, **more):
    return Sprinkler(TileLayout(max_pixels=10**6, tile=tile, overlap=16, multiple=8), **more)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(1, 4), st.integers(1, 60), st.sampled_from([8, 32, 40]), st.integers(0, 99))
def test_the_score_is_the_literal_equations_8_to_10(heads, tokens, width, seed):
    high_queries, high_keys, low_queries, low_keys = 2 * noise(4, heads, tokens, width, seed=seed)
    merged = torch.cat([high_queries, low_queries], 1) @ torch.cat([high_keys, low_keys], 1).mT
    attention = (merged / width**0.5).softmax(-1)[:, :tokens]
    score = generative_score(high_queries, high_keys, low_keys)
    assert torch.allclose(score, attention[..., :tokens].sum(-1).mean(0), atol=1e-5)
    assert torch.allclose(1 - score, attention[..., tokens:].sum(-1).mean(0), atol=1e-5)


def test_the_score_never_holds_the_matrix():
    tokens = noise(1, 4096, 16)
    with torch.profiler.profile(profile_memory=True) as profile:
        score = generative_score(tokens, tokens, tokens)
    assert torch.allclose(score, torch.tensor(0.5), atol=1e-4)
    assert max(event.cpu_memory_usage for event in profile.events()) < 4096 * 4096


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.integers(1, 400), st.integers(8, 64), st.sampled_from([8, 16, 64]))
def test_spans_cover_and_overlap(length, side, multiple):
    runs = spans(length * multiple, side * multiple, 2 * multiple, multiple)
    assert runs[0].start == 0 and runs[-1].stop == length * multiple
    assert all(run.stop - run.start <= side * multiple and run.start % multiple == 0 for run in runs)
    assert all(runs[i].stop - runs[i + 1].start >= 2 * multiple for i in range(len(runs) - 1))


def test_tiles_blend_to_the_untiled_picture_also_after_running_out_of_memory():
    photo = hazy_night((203, 301))
    whole = dehaze(photo, 1, generator=sprinkler()).image
    for generator in (sprinkler(tile=64), sprinkler(most_pixels=160 * 160)):
        assert torch.allclose(dehaze(photo, 1, generator=generator).image, whole, atol=1e-6)
        assert len(generator.levels) > 3
    with pytest.raises(torch.OutOfMemoryError):
        dehaze(photo, 1, generator=sprinkler(most_pixels=1))


def test_only_the_attention_map_pays_for_a_second_branch(monkeypatch):
    generator = sprinkler()
    dehaze(hazy_night(), 0, generator=generator)
    result = dehaze(hazy_night(), 0.8, generator=generator)
    generative_map(result, "difference")
    assert generator.levels == [0.8]
    remembered = generative_map(result, "attention")
    assert generator.levels == [0.8, 0.0] and remembered.min() > 0.5
    monkeypatch.setattr(branches, "_MEMORY_BYTES", 1)
    assert torch.equal(generative_map(dehaze(hazy_night(), 0.8, generator=generator), "attention"), remembered)
    assert generator.levels[2:] == [0.8, 0.8, 0.0]


@pytest.mark.parametrize("method", MAP_METHODS)
def test_the_map_is_absolute_and_leaves_the_picture_alone(method):
    results = [dehaze(hazy_night(), level) for level in (0, 0.2, 1)]
    before = results[2].image.clone()
    empty, low, high = (generative_map(result, method) for result in results)
    assert empty.max() == 0 and 0 < low.mean() < high.mean() and high.max() <= 1
    assert torch.equal(results[2].image, before)


def test_an_unknown_method_is_named():
    with pytest.raises(ValueError, match="difference, attention"):
        generative_map(dehaze(hazy_night(), 0), "magic")
