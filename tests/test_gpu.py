"""The bundled models give the CPU's pictures under CUDA, also in half precision. Skipped without a GPU."""

from functools import partial

import pytest
import torch

from beyondhaze_core import add_fog, degrade, dehaze, generative_map, merge
from beyondhaze_core.files import read_rgb
from beyondhaze_core.fog_options import METHODS
from start import ROOT

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


def sample(name):
    return read_rgb(ROOT / "samples" / f"beyondhaze_{name}")


def panning(photo):
    return torch.cat([photo[..., :400, step : step + 600] for step in (0, 6, 12)])


def half_mask():
    return (torch.arange(64) < 32).float().expand(64, 64)


def merged(photo):
    return merge(dehaze(photo, 0), sample("painting.jpg")).image


JOBS = {
    "night": ("night_fog.jpg", lambda x: dehaze(x).image),
    "day": ("mist.jpg", lambda x: dehaze(x, 1).image),
    "controls": ("night_fog.jpg", lambda x: dehaze(x, glow=0.5, veil=1.3, keep_color=0.5, mask=half_mask()).image),
    "video": ("night_fog.jpg", lambda x: dehaze(panning(x), sequence=True).image),
    "difference map": ("night_fog.jpg", lambda x: generative_map(dehaze(x, 1), "difference")),
    "attention map": ("night_fog.jpg", lambda x: generative_map(dehaze(x, 1), "attention")),
    "merge": ("thick_fog.jpg", merged),
    **{name: ("day.jpg", partial(lambda x, name: add_fog(x, method=name).image, name=name)) for name in METHODS},
    "night fog": ("night.jpg", lambda x: add_fog(x, shafts=0.7).image),
    "ground fog": ("day.jpg", lambda x: add_fog(x, ground=1, start=0.2, holdout=half_mask()).image),
    "depth map": ("day.jpg", lambda x: add_fog(x, depth=sample("day_depth.png"), start=0.2).image),
    "fog video": ("day.jpg", lambda x: add_fog(panning(x), drift=0.5).image),
    "degrade": ("night.jpg", lambda x: degrade(x).image),
}


@pytest.mark.parametrize("precision", ["float32", "float16", "autocast"])
@pytest.mark.parametrize("job", JOBS)
def test_cuda_gives_what_the_cpu_gives(job, precision):
    name, run = JOBS[job]
    photo = sample(name).half()
    expected = run(photo.float())
    with torch.autocast("cuda", enabled=precision == "autocast"):
        got = run(photo.to("cuda", torch.float16 if precision == "float16" else torch.float32))
    gap = 255 * (got.float().cpu() - expected).abs()
    assert got.is_cuda and gap.mean() < 0.3 and gap.flatten()[::7].quantile(0.999) < 3
