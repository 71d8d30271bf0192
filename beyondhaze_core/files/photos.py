"""Photo files, read upright and written back with their bit depth, alpha, colour profile and camera data."""

import re
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import tifffile
import torch
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError
from torch import Tensor

from ..imaging.quantize import quantize
from ..imaging.tensors import MAX_PIXELS, check_image, check_size, colors
from .atomic import replacing

_TIFF = (".tif", ".tiff")
_JPEG = (".jpg", ".jpeg", ".jpe", ".jfif")
SUFFIXES = (*_JPEG, ".png", *_TIFF, ".webp", ".bmp")

_ENCODER_OPTIONS = {
    ".jpg": [cv2.IMWRITE_JPEG_QUALITY, 95, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444],
    ".webp": [cv2.IMWRITE_WEBP_QUALITY, 95],
}
# For each EXIF orientation: whether to swap rows and columns, and then which axes to reverse.
_UPRIGHT = {2: (0, [1]), 3: (0, [0, 1]), 4: (0, [0]), 5: (1, []), 6: (1, [1]), 7: (1, [0, 1]), 8: (1, [0])}

# Pillow's own limit is below what cameras produce.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)


@dataclass(frozen=True)
class Photo:
    image: Tensor
    """``[1, C, H, W]`` float32 in 0..1: grey, grey and alpha, RGB or RGBA."""
    bits: int = 8
    profile: bytes = b""
    exif: bytes = b""


def list_photos(folder: str | Path) -> list[Path]:
    """The photos directly in ``folder``, 9 before 10. Hidden files, such as macOS's ``._name.jpg``, are left out."""
    paths = (path for path in Path(folder).iterdir() if path.suffix.lower() in SUFFIXES)
    photos = (path for path in paths if not path.name.startswith(".") and not path.is_dir())
    return sorted(photos, key=lambda path: (re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name), path.name))


def read_rgb(path: str | Path) -> Tensor:
    """The colours of a photo: ``[1, 3, H, W]`` float32 in 0..1."""
    return colors(read_photo(path).image).contiguous()


def write_rgb(path: str | Path, image: Tensor) -> None:
    """Write ``[1, C, H, W]`` with 8 bits a channel."""
    write_photo(path, Photo(image))


def read_photo(path: str | Path) -> Photo:
    """Raises an OSError or ValueError that names the file."""
    path = Path(path)
    with path.open("rb") as stream:
        try:
            file = Image.open(stream)
            check_size(file.height, file.width, str(path))
        except UnidentifiedImageError:
            raise ValueError(f"{path} is not a readable JPEG, PNG, TIFF, WebP or BMP picture") from None
        except Image.DecompressionBombError:
            raise ValueError(f"{path} is above the limit of {MAX_PIXELS // 10**6} megapixels") from None
        except OSError as error:
            raise ValueError(f"{path} is damaged: {error}") from error
        try:
            return _decode(file, path)
        except (OSError, ValueError, SyntaxError, cv2.error, ImageCms.PyCMSError) as error:
            raise ValueError(f"{path} cannot be read: {error}") from error


def _decode(file: Image.Image, path: Path) -> Photo:
    if file.format in ("PNG", "WEBP", "GIF") and getattr(file, "is_animated", False):
        raise ValueError("it is an animation; save its frames as separate files")
    bits, exif = _bits(file), file.getexif()
    deep = bits > 8 and file.mode != "CMYK"
    upright = file.format == "TIFF"  # Pillow and OpenCV turn a TIFF themselves.
    if deep and file.mode.startswith("RGB") and exif.get(ExifTags.Base.PlanarConfiguration) == 2:
        pixels, upright = np.moveaxis(tifffile.imread(path, key=0), 0, -1), False  # OpenCV scrambles separate planes.
    else:
        pixels = np.atleast_3d(_decode_deep(path) if deep else _decode_8_bits(file))
    if not file.has_transparency_data:  # A TIFF's fourth channel can be a saved selection.
        pixels = pixels[..., :3]
    orientation = exif.pop(ExifTags.Base.Orientation, 1)
    if orientation in _UPRIGHT and not upright:
        swap, axes = _UPRIGHT[orientation]
        pixels = np.flip(pixels.swapaxes(0, swap), tuple(axes))
    image = torch.from_numpy(pixels.astype(np.float32, order="C"))[None].movedim(-1, 1)
    if pixels.dtype.kind != "f":
        image /= np.iinfo(pixels.dtype).max
    if deep and exif.get(ExifTags.Base.ExtraSamples) in (1, (1,)):  # The colours are premultiplied by alpha.
        image[:, :3].div_(image[:, 3:].clamp_min(1e-5)).clamp_(max=1)
    camera_data = exif.tobytes().removeprefix(b"Exif\0\0") if "exif" in file.info else b""
    return Photo(image, min(bits, 16), file.info.get("icc_profile") or b"", camera_data)


def _bits(file: Image.Image) -> int:
    if file.format == "TIFF":
        return max(8, int(np.max(file.getexif().get(ExifTags.Base.BitsPerSample, 8))))
    return 16 if file.format == "PNG" and ";16" in file.tile[0].args else 8  # type: ignore[attr-defined]


def _decode_8_bits(file: Image.Image) -> np.ndarray:
    """Pillow, since OpenCV ignores a CMYK profile and premultiplies or drops the alpha of an 8-bit TIFF."""
    if file.mode == "CMYK" and (profile := file.info.get("icc_profile")):
        inks = ImageCms.ImageCmsProfile(ImageCms.core.profile_frombytes(profile))
        return np.asarray(ImageCms.profileToProfile(file, inks, ImageCms.createProfile("sRGB"), outputMode="RGB"))
    mode = ("L" if file.mode in ("1", "L", "LA") else "RGB") + ("A" if file.has_transparency_data else "")
    return np.asarray(file if file.mode == mode else file.convert(mode))


def _decode_deep(path: Path) -> np.ndarray:
    """OpenCV, since Pillow cuts colour to 8 bits. It gets bytes: on Windows it cannot open a non-Latin name."""
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise ValueError("it is damaged or incomplete")
    return _swap_red_and_blue(pixels)


def _swap_red_and_blue(pixels: np.ndarray) -> np.ndarray:
    if pixels.ndim == 2 or pixels.shape[2] == 1:
        return pixels
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR if pixels.shape[2] == 3 else cv2.COLOR_RGBA2BGRA)


def write_photo(path: str | Path, photo: Photo) -> None:
    """Write atomically, in the format that the suffix names. Only PNG and TIFF hold 16 bits."""
    path = Path(path)
    suffix = ".jpg" if path.suffix.lower() in _JPEG else path.suffix.lower()
    if suffix not in SUFFIXES:
        raise ValueError(f"{path} must end in one of {', '.join(SUFFIXES)}")
    image = photo.image.detach()
    check_image(image, f"the picture for {path}")
    if len(image) != 1:
        raise ValueError(f"{path} holds one picture, not a batch of {len(image)}")
    if image.shape[1] in (2, 4) and suffix == ".jpg" and image[:, -1].min() < 1:
        raise ValueError(f"{path} would lose the picture's transparency: write a PNG, TIFF or WebP")
    if image.shape[1] == 2:
        image = image[:, [0, 0, 0, 1]]
    pixels = quantize(image, photo.bits if suffix in (".png", *_TIFF) else 8)
    # Bytes 16 to 20 of a profile name its colour space, which CMYK and grey with alpha have left by now.
    profile = photo.profile if photo.profile[16:20] == (b"RGB " if image.shape[1] >= 3 else b"GRAY") else b""
    with replacing(path) as draft:
        if suffix in _TIFF:
            _write_tiff(draft, pixels, profile)
        else:
            draft.write_bytes(_encode(path, suffix, pixels, profile, photo.exif))


def _write_tiff(path: Path, pixels: np.ndarray, profile: bytes) -> None:
    """tifffile, since OpenCV writes no profile to a TIFF."""
    channels = pixels.shape[2]
    tifffile.imwrite(
        path,
        pixels[..., 0] if channels == 1 else pixels,
        photometric="rgb" if channels >= 3 else "minisblack",
        extrasamples=["unassalpha"] if channels == 4 else None,
        iccprofile=profile or None,
        metadata=None,
    )


def _encode(path: Path, suffix: str, pixels: np.ndarray, profile: bytes, exif: bytes) -> bytes:
    metadata = {
        kind: data for kind, data in [(cv2.IMAGE_METADATA_ICCP, profile), (cv2.IMAGE_METADATA_EXIF, exif)] if data
    }
    blocks = [np.frombuffer(data, np.uint8) for data in metadata.values()]
    done, encoded = cv2.imencodeWithMetadata(
        suffix, _swap_red_and_blue(pixels), list(metadata), blocks, _ENCODER_OPTIONS.get(suffix, [])
    )
    if not done:
        raise ValueError(f"{path}: this format cannot hold {pixels.shape[1]}x{pixels.shape[0]} pixels; write a PNG")
    return encoded.tobytes()
