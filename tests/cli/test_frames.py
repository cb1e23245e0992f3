"""--frame, and the files that an input of frames takes."""

import numpy as np
import pytest
from PIL import Image

from harness.command import constant_model, echo_model, failure, first_output, ulna, ulna_json

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)


def test_a_compiled_model_takes_raw_frames_and_pictures(tmp_path):
    model, saved = echo_model(tmp_path, "float32", [1, 3, 8, 8]), tmp_path / "saved.ulna"
    flags = ["--frame", "8x6,bgra,stride=40,letterbox,fill=7", "--mean", "1,2,3", "--std", 2]
    ulna("compile", model, *flags, "-o", saved)
    np.pad(PIXELS[..., ::-1], [(0, 0), (0, 2), (0, 1)]).tofile(tmp_path / "frame.raw")
    Image.fromarray(PIXELS).save(tmp_path / "frame.png")
    boxed = np.pad(PIXELS, [(1, 1), (0, 0), (0, 0)], constant_values=7)
    for name in ("frame.raw", "frame.png"):
        found, _ = first_output(tmp_path, saved, "-i", tmp_path / name)
        assert np.array_equal(found[0].transpose(1, 2, 0), (boxed - [1, 2, 3]) / 2)
    assert "drop --mean" in failure("run", saved, "-i", tmp_path / "frame.raw", "--std", 2, code=2)


def test_ultralytics_boxes_come_back_in_the_frames_pixels(tmp_path):
    columns = np.zeros((1, 5, 84), np.float32)
    columns[0, :, 0] = 32, 32, 16, 8, 0.9
    model = constant_model(tmp_path, {"found": columns})
    (tmp_path / "frame.raw").write_bytes(bytes(256 * 128 * 3 // 2))
    result = ulna_json("run", model, "--frame", "256x128,nv12", "-i", tmp_path / "frame.raw")
    assert result["detections"][0]["box"] == [96, 48, 160, 80]


def test_a_picture_is_not_taken_for_yuv(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "frame.png")
    model = echo_model(tmp_path, "uint8", [1, 8, 8, 3])
    assert "8x6 nv12 frames" in failure(
        "run", model, "--frame=8x6,nv12", "-i", tmp_path / "frame.png"
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [("8x6,nv13", "does not know 'nv13'"), ("nv12", "not 0 and 0"), ("8x6,fill=256", "fill=256")],
)
def test_wrong_frames_are_wrong_usage(tmp_path, text, message):
    model = echo_model(tmp_path, "uint8", [1, 8, 8, 3])
    assert message in failure("bench", model, "--frame", text, code=2)
