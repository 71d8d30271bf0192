import numpy as np
import pytest
import torch

from beyondhaze_core import add_fog, degrade, score
from framing import day_photo


@pytest.mark.parametrize("function", [add_fog, degrade])
def test_a_seed_is_any_kind_of_whole_number(function):
    photo = day_photo()[..., ::4, ::4]
    expected = function(photo, seed=7).image
    for seed in (np.int32(7), np.uint64(7), torch.tensor(7)):
        assert torch.equal(function(photo, seed=seed).image, expected)
    with pytest.raises(TypeError, match="seed must be a whole number"):
        function(photo, seed=0.5)


@pytest.mark.parametrize(
    "function",
    [lambda photo: add_fog(photo).image, lambda photo: degrade(photo).image, lambda photo: score(photo, size=64)],
    ids=["add_fog", "degrade", "score"],
)
def test_autocast_changes_nothing_and_is_still_on_afterwards(function):
    expected = function(day_photo())
    with torch.autocast("cpu"):
        assert torch.equal(function(day_photo()), expected)
        assert torch.is_autocast_enabled("cpu")
