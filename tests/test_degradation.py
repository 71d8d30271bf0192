import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from beyondhaze_core import degrade
from scenes import clear_night, noise


def test_the_result_is_equation_4_and_the_severity_equation_5():
    clear = clear_night()
    pair = degrade(clear, seed=3)
    residual = (pair.image - pair.weight * clear - (1 - pair.weight) * pair.light_map)[pair.image < 1]
    assert residual.min() > -1e-6 and residual.max() < 0.03 + 1e-6 and residual.std() > 0.003
    assert pair.severity.item() == pytest.approx(1 - (pair.weight * clear / pair.image).mean().item(), abs=1e-4)


def test_the_papers_draw_averages_98_percent():
    pairs = [degrade(clear_night((48, 64)), seed=seed) for seed in range(60)]
    assert torch.cat([pair.severity for pair in pairs]).mean().item() == pytest.approx(0.98, abs=0.01)
    assert all(0.001 <= pair.weight.min() < pair.weight.max() < 0.1 + 8 * 0.04 for pair in pairs)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.floats(0.01, 0.995), st.integers(0, 2**64 - 1))
def test_the_severity_asked_for_is_hit(severity, seed):
    assert degrade(clear_night(), severity, seed).severity.item() == pytest.approx(severity, abs=0.01)


def test_severity_0_is_the_input():
    pair = degrade(clear_night(), 0)
    assert torch.equal(pair.image, clear_night()) and pair.severity.item() == 0


def test_each_photo_gets_its_own_draw_alone_or_in_a_batch():
    batch = torch.cat([clear_night(), clear_night().flip(3)])
    state = torch.get_rng_state()
    pair = degrade(batch, seed=5)
    assert torch.equal(state, torch.get_rng_state())
    assert torch.equal(pair.image[1:], degrade(batch[1:], seed=5).image)
    assert not torch.allclose(pair.light_map[0], pair.light_map[1], atol=0.05)
    assert not torch.allclose(pair.image, degrade(batch, seed=6).image, atol=0.05)


def test_a_users_light_map_sets_the_colour():
    green = torch.tensor([0.1, 0.6, 0.1]).view(1, 3, 1, 1).expand(1, 3, 5, 9)
    red, green, _ = degrade(clear_night(), light_map=green).image.mean((0, 2, 3))
    assert green > 2 * red


@pytest.mark.parametrize("shape", [(1, 3, 7, 9), (2, 4, 513, 511), (1, 1, 17, 3001), (1, 2, 1, 1)])
@pytest.mark.parametrize("brightness", [0.0, 1.0])
def test_any_shape_and_black_stay_finite(shape, brightness):
    image = brightness * noise(*shape).sigmoid()
    pair = degrade(image, 0.9)
    assert pair.image.shape == shape and pair.image.isfinite().all() and pair.severity.isfinite().all()
    if shape[1] in (2, 4):
        assert torch.equal(pair.image[:, -1], image[:, -1])


def test_a_severity_out_of_range_is_named():
    with pytest.raises(ValueError, match="severity must be from 0"):
        degrade(clear_night(), 1.2)
