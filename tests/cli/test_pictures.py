"""Pictures as people save them, held against Pillow's reading of the same file."""

import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from harness import data
from harness.command import (
    DIGITS,
    capped_failure,
    echo_model,
    failure,
    first_output,
    ulna,
    ulna_json,
)

DOWN, ACROSS = np.mgrid[:24, :40]
PIXELS = np.dstack([ACROSS * 6, DOWN * 10, 250 - ACROSS * 3 - DOWN * 4]).astype(np.uint8)
PICTURE = Image.fromarray(PIXELS)


def saved(folder, picture=PICTURE, format="PNG", **options):
    picture.save(folder / "picture", format, **options)
    return folder / "picture"


def fed(folder, path, *words, dtype="uint8", shape=(1, "height", "width", 3)):
    values, messages = first_output(folder, echo_model(folder, dtype, shape), "-i", path, *words)
    return values[0], messages


@pytest.mark.parametrize(
    ("format", "mode", "options"),
    [
        *(("PNG", mode, {}) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")),
        *(("BMP", mode, {}) for mode in ("RGB", "RGBA", "L", "P", "1")),
        *(("JPEG", mode, {}) for mode in ("RGB", "L", "CMYK")),
        ("JPEG", "RGB", {"progressive": True}),
        ("GIF", "P", {"save_all": True, "append_images": [PICTURE.rotate(180)]}),
        ("WEBP", "RGB", {}),
        ("WEBP", "RGBA", {"lossless": True}),
        ("WEBP", "RGB", {"save_all": True, "append_images": [PICTURE.rotate(180)]}),
    ],
)
def test_each_kind_of_picture_is_decoded(tmp_path, format, mode, options):
    path = saved(tmp_path, PICTURE.convert(mode), format, **options)
    found, _ = fed(tmp_path, path)
    # JPEG decoders may round differently.
    np.testing.assert_allclose(
        found, np.int32(Image.open(path).convert("RGB")), atol=3 * (format == "JPEG")
    )


def test_a_16_bit_png_is_scaled_to_8(tmp_path):
    grey = PIXELS[..., 0]
    found, _ = fed(tmp_path, saved(tmp_path, Image.fromarray(grey.astype(np.uint16) * 257)))
    np.testing.assert_array_equal(found, np.dstack([grey] * 3))


def test_transparent_parts_are_laid_on_white(tmp_path):
    clear = Image.fromarray(np.dstack([PIXELS, PIXELS[..., 1]]))
    expected = Image.alpha_composite(Image.new("RGBA", clear.size, "white"), clear).convert("RGB")
    found, messages = fed(tmp_path, saved(tmp_path, clear))
    np.testing.assert_allclose(found, np.int32(expected), atol=1)
    assert "laid on white" in messages


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photo_is_turned_upright_and_resized(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = saved(tmp_path, format="JPEG", exif=exif, quality=98)
    expected = ImageOps.exif_transpose(Image.open(path)).resize((10, 6), Image.Resampling.BICUBIC)
    found, _ = fed(tmp_path, path, shape=(1, 6, 10, 3))
    # The filters differ a little at the edges; a wrong turn is off by over a hundred.
    np.testing.assert_allclose(found, np.int32(expected), atol=6)


def png_chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def raw_profile(block):
    return b"\nexif\n%8d\n%s\n" % (len(block), block.hex("\n", -36).encode())


PNG_EXIF = {
    "chunk": lambda block: png_chunk(b"eXIf", block[6:]),
    "marked": lambda block: png_chunk(b"eXIf", block),
    "text": lambda block: png_chunk(b"tEXt", b"Raw profile type exif\0" + raw_profile(block)),
    "packed": lambda block: png_chunk(
        b"zTXt", b"Raw profile type exif\0\0" + zlib.compress(raw_profile(block))
    ),
}


@pytest.mark.parametrize("form", PNG_EXIF)
@pytest.mark.parametrize(("orientation", "place"), [(6, 33), (3, -12), (7, -12)])
def test_a_png_is_turned_upright(tmp_path, form, orientation, place):
    """The chunk comes after the header, or after the pixels."""
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = saved(tmp_path, format="PNG")
    plain = path.read_bytes()
    path.write_bytes(plain[:place] + PNG_EXIF[form](exif.tobytes()) + plain[place:])
    expected = np.asarray(ImageOps.exif_transpose(Image.open(path)))
    assert not np.array_equal(expected, PIXELS)
    found, _ = fed(tmp_path, path, shape=(1, *expected.shape))
    np.testing.assert_array_equal(found, expected)


IMAGENET = (PIXELS / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
GREY = np.asarray(PICTURE.convert("L")) / 255


@pytest.mark.parametrize(
    ("dtype", "words", "expected", "said"),
    [
        ("uint8", [], PIXELS, "0 to 255"),
        ("uint8", [], PIXELS.transpose(2, 0, 1), "channels first"),
        ("int8", [], np.int32(PIXELS) - 128, "-128 to 127"),
        ("float32", [], PIXELS / 127.5 - 1, "-1 to 1"),
        ("float32", [], IMAGENET.transpose(2, 0, 1), "ImageNet"),
        ("float32", [], GREY[None], "0 to 1"),
        ("float32", [], GREY[..., None], "grey"),
        ("float32", [], GREY, "grey"),
        ("float32", ["--std", "255"], PIXELS / 255, "--mean and --std"),
        ("float32", ["--mean", "1,2,3"], PIXELS - [1, 2, 3], "--mean and --std"),
    ],
)
def test_scaling_and_layout_follow_the_input(tmp_path, dtype, words, expected, said):
    found, messages = fed(
        tmp_path, saved(tmp_path), *words, dtype=dtype, shape=(1, *expected.shape)
    )
    grey = expected.size == GREY.size  # stb_image cuts luma short where Pillow rounds it
    np.testing.assert_allclose(found, expected, atol=2 / 255 if grey else 1e-6)
    assert said in messages


@pytest.mark.parametrize("format", ["PNG", "BMP", "JPEG"])
@pytest.mark.parametrize("kept", [0.1, 0.5, 0.95])
def test_a_cut_off_picture_is_refused(tmp_path, format, kept):
    path = saved(tmp_path, format=format)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    assert "is cut off" in failure("run", DIGITS / "digits.onnx", "-i", path)


@pytest.mark.parametrize("height", [16000, -16000])
def test_a_picture_above_the_limit_is_refused_from_its_header(tmp_path, height):
    path = saved(tmp_path, format="BMP")
    raw = path.read_bytes()
    path.write_bytes(raw[:18] + struct.pack("<ii", 16000, height) + raw[26:])
    assert "16000x16000, past the limit" in failure("run", DIGITS / "digits.onnx", "-i", path)


def test_an_input_that_is_no_picture_says_what_it_wants(tmp_path):
    model = echo_model(tmp_path, "float32", [1, 640])
    assert "float32[1,640]" in failure("run", model, "-i", saved(tmp_path))


@pytest.mark.parametrize("words", [["--std", "0"], ["--mean", "1,2"], ["--mean", "grey"]])
def test_impossible_scaling_is_wrong_usage(tmp_path, words):
    assert words[0] in failure("run", DIGITS / "digits.onnx", "-i", saved(tmp_path), *words, code=2)


def test_the_demo_reads_its_digit():
    words = ["-i", DIGITS / "three.png", "--labels", DIGITS / "labels.txt"]
    result = ulna("run", DIGITS / "digits.onnx", *words)
    assert result.stdout.splitlines()[2].endswith(" three")
    assert (DIGITS / "digits.onnx").stat().st_size < 200_000


@pytest.mark.parametrize(
    ("model", "picture", "label"),
    [
        ("mobilenet_v2_224_uint8.tflite", "grace_hopper.bmp", "military uniform"),
        ("mobilenet_v2_224_uint8.tflite", "hot_dog.jpg", "hotdog"),
        ("mobilenet_v2_224_uint8.tflite", "burger.jpg", "cheeseburger"),
        ("shufflenet_v2_qoperator_int8.onnx", "burger.jpg", "cheeseburger"),
    ],
)
def test_published_models_classify_real_pictures_without_flags(model, picture, label):
    words = ["-i", data.sample(picture), "--labels", data.sample("imagenet_labels_1001.txt")]
    (output,) = ulna_json("run", data.model(model), *words)["outputs"]
    assert output["top"][0]["label"].startswith(label)


def test_a_webp_is_turned_upright_laid_on_white_and_made_grey(tmp_path):
    exif, picture = Image.Exif(), PICTURE.convert("RGBA")
    exif[0x0112] = 8
    picture.putpixel((39, 0), (0, 0, 0, 0))
    path = saved(tmp_path, picture, "WEBP", lossless=True, exif=exif)
    wanted = np.rot90(np.array(PICTURE.convert("L"), int)).copy()
    wanted[0, 0] = 255
    found, _ = fed(tmp_path, path, shape=(1, "height", "width", 1))
    np.testing.assert_allclose(found[..., 0], wanted, atol=1)


@pytest.mark.parametrize(
    ("format", "damage", "message"),
    [
        ("GIF", lambda raw: raw[:-100], "cut off"),
        ("GIF", lambda raw: raw[:6] + b"\xff" * 4 + raw[10:], "max_picture_pixels"),
        ("WEBP", lambda raw: raw[:-20], "cut off"),
        ("WEBP", lambda raw: raw[:26] + b"\xff\x3f" * 2 + raw[30:], "max_picture_pixels"),
        ("WEBP", lambda raw: raw[:26] + b"\x00\x3c" * 2 + raw[30:], "damaged"),
    ],
)
def test_damaged_and_oversized_gif_and_webp(tmp_path, format, damage, message):
    path = saved(tmp_path, PICTURE, format)
    path.write_bytes(damage(path.read_bytes()))
    assert message in capped_failure("run", echo_model(tmp_path, "uint8", [8, 8]), "-i", path)
