"""The Merge node in a real ComfyUI."""

import pytest
import torch

from beyondhaze_core import dehaze, generative_map, merge
from comfy_graph import Graph
from comfy_host import GraphError
from merging_scenes import displaced
from scenes import clear_night, hazy_night

PAINTING = displaced(clear_night())


def merging(painting, **inputs):
    graph = Graph()
    dehazed = graph.add("BeyondHazeDehaze", image=hazy_night().movedim(1, -1))
    return graph, graph.add("BeyondHazeMerge", result=dehazed[2], painting=painting.movedim(1, -1), **inputs)


def test_merge_and_its_map_give_what_the_core_gives(host):
    protect = (torch.arange(64) < 20).float().expand(1, 64, 64)
    graph, node = merging(PAINTING, generative_level=1.0, protect=protect)
    level_map = graph.add("BeyondHazeGenerativeMap", result=node[1])
    image, mask, overlay = host.fetch(graph, node[0], level_map[0], level_map[1])
    merged = merge(dehaze(hazy_night()), PAINTING, 1, protect=protect)
    assert torch.allclose(image.movedim(-1, 1), merged.image, atol=5e-3) and overlay.shape == image.shape
    assert torch.allclose(mask, generative_map(merged)[:, 0], atol=0.02)


def test_a_painting_of_another_scene_is_refused(host):
    graph, node = merging(PAINTING.flip(2))
    with pytest.raises(GraphError, match="cannot be aligned"):
        host.fetch(graph, node[0])
