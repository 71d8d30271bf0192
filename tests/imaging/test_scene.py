import io

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw, ImageFont

from beyondhaze_core.imaging.quantize import quantize
from beyondhaze_core.imaging.scene import find_scene
from beyondhaze_core.imaging.tensors import result_like
from framing import cut_out, day_photo, framed, panorama
from scenes import clear_night, noise


def borders(image):
    """Left, right, top and bottom, as `framed` takes them."""
    scene = find_scene(image)
    height, width = scene.frame_size
    return scene.columns.start, width - scene.columns.stop, scene.rows.start, height - scene.rows.stop


def as_video_frame(image, subtitle=""):
    picture = Image.fromarray(quantize(image))
    place = picture.width / 2, picture.height - 15
    ImageDraw.Draw(picture).text(place, subtitle, "white", ImageFont.load_default(14), "mm")
    picture.save(file := io.BytesIO(), "JPEG", quality=70)
    return torch.from_numpy(np.array(Image.open(file))).movedim(-1, 0)[None] / 255


def test_an_ordinary_photo_is_all_scene_and_is_not_copied():
    photo = day_photo().contiguous(memory_format=torch.channels_last)
    picture = find_scene(photo).picture(photo)
    assert picture.shape == photo.shape and picture.data_ptr() == photo.data_ptr()


@pytest.mark.parametrize("level", [0, 16 / 255, 1])
@pytest.mark.parametrize(
    "sides", [(0, 0, 29, 30), (150, 150, 0, 0), (2, 2, 2, 2), (0, 0, 1, 0), (12, 12, 12, 50), (0, 0, 0, 40)]
)
def test_borders_are_found_to_the_pixel(sides, level):
    image = framed(day_photo(), sides, level)
    assert borders(image) == sides and borders(image[:, 1:2].half()) == sides
    assert torch.equal(find_scene(image).picture(image), day_photo())


@pytest.mark.parametrize("level", [0, 16 / 255])
def test_coded_bars_hold_still_while_the_camera_pans_and_subtitles_come_and_go(level):
    for photo in (day_photo(), clear_night((180, 320))):
        for shift, subtitle in enumerate(["", "We should have turned back at the bridge.", "No.", ""]):
            image = framed(photo[..., 7 * shift : 7 * shift + 290], (0, 0, 29, 29), level)
            assert borders(as_video_frame(image + noise(*image.shape, seed=shift) / 255, subtitle)) == (0, 0, 29, 29)


@pytest.mark.parametrize("level", [0, 0.6, 1])
def test_a_flat_sky_is_scene_even_over_a_level_horizon_and_inside_a_border(level):
    photo = day_photo().clone()
    photo[..., :50, :] = level
    assert borders(photo) == (0, 0, 0, 0)
    assert borders(framed(photo, (10, 10, 10, 10), round(level))) == (10, 10, 10, 10)
    assert borders(framed(photo, (0, 0, 20, 20), 0)) == (0, 0, 20, 20)


@pytest.mark.parametrize("level", [0, 1])
def test_a_backdrop_is_scene(level):
    ball = cut_out(day_photo(), level)[:, :3]
    box = day_photo()[..., :120, :80]
    assert borders(framed(ball, (30, 30, 20, 20), level)) == (0, 0, 0, 0)
    assert borders(framed(box, (70, 70, 30, 30), level)) == (0, 0, 0, 0)
    assert borders(torch.full((1, 3, 90, 120), float(level))) == (0, 0, 0, 0)


@pytest.mark.parametrize("level", [0, 1])
@pytest.mark.parametrize("row", [1, 2, 5])
def test_a_rim_does_not_swallow_a_line_inside_the_photo(row, level):
    photo = 0.15 * day_photo() + 0.03
    photo[..., row, :] = photo[..., -1 - row, :] = level
    assert borders(framed(photo, (2, 2, 2, 2), 0)) == (2, 2, 2, 2)


def test_what_lies_under_alpha_0_is_replaced_from_the_visible_pixels():
    black, white = (cut_out(day_photo(), level) for level in (0, 1))
    picture = find_scene(black).picture(black)
    assert torch.equal(picture, find_scene(white).picture(white))
    assert torch.equal(picture * black[:, 3:], black[:, :3])
    assert (picture - day_photo())[..., :20, :20].abs().mean() < 0.1


def test_transparent_padding_is_a_border_and_an_empty_alpha_channel_hides_nothing():
    opaque = torch.cat([day_photo(), torch.ones(1, 1, 180, 320)], dim=1)
    assert borders(framed(opaque, (5, 0, 90, 0), 0)) == (5, 0, 90, 0)
    opaque[:, 3] = 0
    assert torch.equal(find_scene(opaque).picture(opaque), day_photo())


def test_only_a_photo_whose_sides_meet_is_continued_across_them():
    image = panorama(day_photo())
    scene = find_scene(as_video_frame(image))
    assert torch.equal(scene.picture(image)[..., : 2 * scene.overlap], image.roll(40, 3)[..., :80])
    on_white = framed(cut_out(day_photo()[..., :160], 1)[:, :3], (100, 100, 0, 0), 1)
    for flat in (day_photo()[..., :160, :], clear_night((160, 320)), on_white, cut_out(day_photo()[..., :160, :], 0)):
        assert find_scene(flat).overlap == 0


@pytest.mark.parametrize(
    "image", [framed(day_photo(), (3, 3, 20, 20), 0), cut_out(day_photo(), 1), panorama(day_photo())]
)
def test_results_and_maps_go_back_where_they_came_from(image):
    scene = find_scene(image)
    picture, ramp = scene.picture(image), noise(1, 1, *image.shape[2:]).sigmoid()
    result, written = result_like(image), torch.empty_like(ramp)
    for rows in (slice(0, 50), slice(50, None)):
        scene.store_colors(result, picture[..., rows, :], rows)
        scene.store_map(written, scene.map_for_frame(ramp, 0, ramp.device)[..., rows, :], rows)
    scene.fill_outside(result, image)
    scene.fill_outside(written, ramp)
    assert torch.equal(result, image) and torch.equal(written, ramp)
