"""Draws a box round each object that an SSD model finds in a picture.

    python examples/detect_objects.py ssd_mobilenet_v1.tflite coco_labels.txt photo.jpg boxes.png

The model takes uint8 pixels and ends in TFLite's detection post-processing.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps

import ulna

LEAST_SCORE = 0.5


def main(model_path: str, labels_path: str, picture_path: str, result_path: str) -> None:
    model = ulna.load(model_path)
    labels = Path(labels_path).read_text(encoding="utf-8-sig").splitlines()
    picture = ImageOps.exif_transpose(Image.open(picture_path)).convert("RGB")
    _, height, width, _ = np.array(model.inputs[0].typical_shape)

    pixels = np.asarray(picture.resize((width, height)))
    boxes, classes, scores, count = (output[0] for output in model.run(pixels[None]))

    pen = ImageDraw.Draw(picture)
    for index in np.flatnonzero(scores[: int(count)] >= LEAST_SCORE):
        top, left, bottom, right = boxes[index].clip(0, 1) * np.tile(picture.size[::-1], 2)
        caption = f"{labels[int(classes[index])]} {scores[index]:.2f}"
        pen.rectangle((left, top, right, bottom), outline="yellow", width=3)
        pen.text((left + 6, top + 4), caption, fill="yellow", font_size=18)
        print(f"{caption} from ({left:.0f}, {top:.0f}) to ({right:.0f}, {bottom:.0f})")
    picture.save(result_path)


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    main(*sys.argv[1:])
