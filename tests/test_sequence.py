import pytest
import torch

from beyondhaze_core import dehaze
from beyondhaze_core.imaging.color import to_linear, to_srgb
from beyondhaze_core.imaging.resample import blur
from beyondhaze_core.sequence import Steadier
from scenes import distance_from, hazy_night, lamp_in_fog, noise
from video import blocks, unrest

SCENE = hazy_night()


def faithful(clip, **settings):
    return dehaze(clip, 0, sequence=True, **settings).image


def settled(clip, denoise=1.0):
    """The steadier alone, as if dehazing changed nothing."""
    steadier, results = Steadier(), []
    for frame in clip.split(1):
        steadier.steady(frame, torch.zeros(1, 1, 4, 4))
        results.append(steadier.settle(frame, frame, 1.0, denoise))
    return torch.cat(results)


def grainy(clip, amount=0.02):
    return (clip + amount * noise(*clip.shape)).clamp(0, 1)


def test_an_exposure_that_alternates_flickers_no_more_than_it_did():
    clip = torch.cat([to_srgb(to_linear(SCENE) * 2 ** (0.05 * (number % 2))) for number in range(10)])
    result = faithful(clip)
    assert unrest(blocks(result)) <= unrest(blocks(clip))
    assert result.diff(dim=0).abs().mean() <= clip.diff(dim=0).abs().mean()


def test_a_subtitle_leaves_the_top_of_the_frame_alone():
    titled = SCENE.clone()
    titled[..., 164:178, 48:208] = (noise(7, 80) > 0).float().repeat_interleave(2, 0).repeat_interleave(2, 1)
    top = faithful(torch.cat([SCENE] * 2 + [titled] * 30), denoise=0)[..., :64, :]
    assert (top - top[:1]).abs().mean((1, 2, 3)).max() <= 2 / 255


def test_new_maps_get_in_only_where_the_picture_has_changed_however_slowly():
    steadier = Steadier()
    for number in range(60):
        frame = SCENE.clone()
        frame[..., 128:, :] += number * 0.2 / 255
        maps = steadier.steady(frame, torch.full((1, 1, 16, 16), float(number > 0)))
    assert maps[..., :4, :].max() < 0.02 and maps[..., -4:, :].min() > 0.9


def test_grain_is_averaged_where_the_picture_holds_still_unless_denoise_is_0():
    clip = grainy(SCENE.repeat(10, 1, 1, 1))
    grain = (clip - SCENE)[-1].std()
    assert (settled(clip) - SCENE)[-1].std() < 0.55 * grain and (settled(clip, 0) - SCENE)[-1].std() > 0.95 * grain


def test_dehazing_a_still_sequence_calms_its_grain():
    clip = grainy(SCENE.repeat(6, 1, 1, 1))
    assert faithful(clip)[-2:].diff(dim=0).std() < 0.5 * dehaze(clip[-2:], 0).image.diff(dim=0).std()


@pytest.mark.parametrize("grain", [0, 0.02])
@pytest.mark.parametrize("contrast", [-0.3, 0.04])
def test_a_moving_subject_leaves_no_trail_and_stays_whole(contrast, grain):
    clip = SCENE.repeat(10, 1, 1, 1)
    for number, frame in enumerate(clip):
        frame[:, 60:100, 20 + 12 * number : 32 + 12 * number] += contrast
    clip = grainy(clip, grain)
    error = (settled(clip) - clip)[-1, :, 60:100]
    assert error[..., 116:128].mean().abs() < 1.5 / 255 and error[..., 128:140].mean().abs() < 1.5 / 255


def test_a_slow_pan_is_not_blurred():
    wide = hazy_night((192, 266)) + 0.01 * noise(1, 1, 192, 266)
    clip = torch.cat([wide[..., number : number + 256] for number in range(8)])
    assert (settled(clip) - clip).diff().std() < 0.1 * 0.01


def test_strength_0_is_the_input_and_a_result_may_be_edited_between_pieces():
    clip, steadier = grainy(SCENE.repeat(3, 1, 1, 1)), Steadier()
    assert torch.equal(faithful(clip, strength=0), clip)
    dehaze(clip[:2], 0, sequence=steadier).image.zero_()
    assert torch.equal(dehaze(clip[2:], 0, sequence=steadier).image, faithful(clip)[2:])


@pytest.mark.parametrize("size", [(9, 7), (17, 301)])
@pytest.mark.parametrize("level", [0.0, 1.0])
def test_blank_and_tiny_frames_stay_as_they_are(size, level):
    clip = torch.full((3, 3, *size), level)
    assert torch.allclose(settled(clip), clip, atol=1e-5)


def _pan(frames, step=2):
    scene = hazy_night((192, 256 + frames * step))
    clip = torch.cat([scene[..., index * step : index * step + 256] for index in range(frames)])
    return (clip + 0.02 * noise(*clip.shape)).clamp(0, 1)


def test_a_sequence_halves_the_flicker_of_a_noisy_pan():
    clip = _pan(16)

    def flicker(sequence):
        change = dehaze(clip, 0, sequence=sequence).image - clip
        return blur(change[1:, ..., :-2] - change[:-1, ..., 2:], 8).abs().mean()

    assert flicker(True) < 0.5 * flicker(False)


def test_identical_frames_do_not_flicker_and_a_cut_starts_afresh():
    other = lamp_in_fog((192, 256), 50, 60)
    result = dehaze(torch.cat([hazy_night()] * 4 + [other]), sequence=True).image
    assert (result[:4] - result[:1]).abs().max() < 1e-3
    assert torch.equal(result[4:], dehaze(other).image)


def test_a_headlight_entering_leaves_the_rest_of_the_frame_alone():
    beams = [(1 - distance_from((192, 256), 150, column) / 30).clamp(0, 0.6) / 0.6 for column in range(290, 220, -10)]
    result = dehaze(torch.cat([(hazy_night() + beam).clamp_max(1) for beam in beams]), 0, sequence=True).image
    rest = result[..., :128].mean((1, 2, 3))
    assert rest.max() - rest.min() < 0.005


def test_a_video_fed_in_pieces_is_the_same():
    clip, steadier = _pan(4), Steadier()
    pieces = [dehaze(piece, 0, sequence=steadier).image for piece in clip.split(2)]
    assert torch.equal(torch.cat(pieces), dehaze(clip, 0, sequence=True).image)
