import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from beyondhaze_core.prior.curves import dim_glow, stretch, stretch_terms
from beyondhaze_core.prior.finish import brighten, detail_terms

NO_DETAIL = torch.zeros(1, 2, 1, 1)
RAMP = torch.linspace(0, 1, 256, dtype=torch.float64).expand(1, 3, 1, 256)
quick = settings(max_examples=50, deadline=None, derandomize=True)


def everywhere(value):
    return RAMP.new_full((1, 3, 1, 1), value)


def assert_rises_from_black_to_white(curve):
    assert (curve.diff() > 0).all() and torch.allclose(curve[..., ::255], RAMP[..., ::255], atol=1e-5)


@quick
@given(st.floats(0.01, 0.99), st.floats(0.0025, 0.99), st.floats(-3, 3))
def test_the_stretch_passes_through_its_pivot_at_its_slope(pivot, level, log_slope):
    terms = stretch_terms(*map(everywhere, (pivot, level, log_slope)))
    assert_rises_from_black_to_white(stretch(RAMP, terms))
    at, beside = (stretch(everywhere(x), terms)[0, 0].item() for x in (pivot, pivot + 1e-8))
    assert at == pytest.approx(level) and (beside - at) / 1e-8 == pytest.approx(torch.e**log_slope, rel=1e-3)


@quick
@given(st.floats(0.02, 1), st.floats(0.1, 50))
def test_dimming_scales_the_shadows_and_keeps_white(gain, knee):
    curve = dim_glow(RAMP, everywhere(gain), everywhere(knee))
    assert_rises_from_black_to_white(curve)
    assert (curve <= RAMP + 1e-9).all() and curve[0, 0, 0, 1] / RAMP[0, 0, 0, 1] == pytest.approx(gain, abs=0.04)


@quick
@given(st.floats(1, 8))
def test_brightening_scales_the_shadows_and_keeps_white_and_hue(gain):
    assert_rises_from_black_to_white(brighten(RAMP, gain, NO_DETAIL))
    color = RAMP.new_tensor([3e-4, 2e-4, 1e-4]).view(1, 3, 1, 1)
    assert torch.allclose(brighten(color, gain, NO_DETAIL), gain * color, rtol=0.01)


def test_brightening_keeps_the_contrast_of_texture_and_leaves_no_halo_at_an_edge():
    picture = torch.full((1, 3, 128, 128), 0.3)
    picture[..., :64, :] += 0.02 * (torch.arange(128) % 2 - 0.5)
    picture[..., 64:, 64:] = 0.03
    result = brighten(picture, 3.0, detail_terms(picture))
    before, after = (x[..., :50, :].std() / x[..., :50, :].mean() for x in (picture, result))
    assert after > before and result[..., :50, :].mean() > 0.4
    assert (result[..., 100, 40:64] - result[..., 100, 10:11]).abs().max() < 0.005
