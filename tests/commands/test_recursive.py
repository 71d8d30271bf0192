from pathlib import Path

import torch

from beyondhaze_core.files import read_rgb, write_rgb
from scenes import hazy_night

PHOTO = hazy_night((48, 64))


def tree(folder):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*.*"))


def test_subfolders_are_mirrored_only_on_request(run):
    for name in ("a.jpg", "day/a.jpg", "day/a.png", "day/late/b.jpg", ".cache/c.jpg"):
        write_rgb(f"in/{name}", PHOTO)
    Path("in/day/loop").symlink_to("..")
    assert "--recursive" in run("fog in flat --density 0")[2] and tree("flat") == ["a.jpg"]
    assert run("fog in out --density 0 --format png --recursive")[0] == 0
    assert tree("out") == ["a.png", "day/a.jpg.png", "day/a.png", "day/late/b.png"]
    scores = run("score out -r --metric psnr --reference in")[1]
    assert "day/late/b.png" in scores and scores.count("identical") == 5
    assert "| 4 |" in run("compare in out -r --metric haze")[1]


def test_results_inside_the_input_are_not_taken_for_photos(run):
    write_rgb("in/day/a.png", PHOTO)
    for _ in range(2):
        assert run("fog in in/out -r --density 0 --transmission in/t --overwrite")[0] == 0
    assert tree("in") == ["day/a.png", "out/day/a.png", "t/day/a.png"]


def test_each_subfolder_has_its_own_masks_and_is_its_own_sequence(run):
    for folder, white, gain in (("one", 0.0, 0.95), ("two", 1.0, 1.0)):
        write_rgb(f"in/{folder}/a.png", gain * PHOTO), write_rgb(f"masks/{folder}/a.png", torch.full_like(PHOTO, white))
    assert run("dehaze in out -r --level 0 --sequence --mask masks")[0] == 0
    assert run("dehaze in/two/a.png alone.png --level 0")[0] == 0
    assert torch.equal(read_rgb("out/one/a.png"), read_rgb("in/one/a.png"))
    assert torch.equal(read_rgb("out/two/a.png"), read_rgb("alone.png"))
