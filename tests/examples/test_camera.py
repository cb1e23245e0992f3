"""The camera loop in C, on a portrait that stands to the right in an NV12 frame."""

import re
import subprocess

import numpy as np
from PIL import Image

from harness import data
from harness.build import BUILD


def test_the_person_is_found_where_the_portrait_is():
    picture = Image.new("RGB", (1280, 720), "grey")
    picture.paste(Image.open(data.sample("grace_hopper.bmp")), (700, 110))
    y, u, v = np.asarray(picture.convert("YCbCr"), np.float32).transpose(2, 0, 1)
    chroma = (np.dstack([u, v])[::2, ::2] - 128) * 224 / 255 + 128
    frame = np.uint8(y * 219 / 255 + 16).tobytes() + np.uint8(chroma).tobytes()
    command = [BUILD / "examples/camera", data.model("ssd_mobilenet_v1_coco_uint8.tflite")]
    lines = subprocess.check_output(command, input=2 * frame).decode().splitlines()
    assert len(lines) == 2
    box = re.search(r"class 0 \S+ from \((\d+), (\d+)\) to \((\d+), (\d+)\)", lines[1]).groups()
    np.testing.assert_allclose(np.int32(box), (700, 130, 1217, 716), atol=60)
