"""Tints each pixel of a picture by the class that a DeepLab model gives it.

    python examples/segment_picture.py deeplab_v3.tflite pascal_labels.txt photo.jpg mask.png

The model takes uint8 pixels and gives a class for each, where 0 is the background.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import ulna


def main(model_path: str, labels_path: str, picture_path: str, result_path: str) -> None:
    model = ulna.load(model_path)
    picture = ImageOps.exif_transpose(Image.open(picture_path)).convert("RGB")
    _, height, width, _ = np.array(model.inputs[0].typical_shape)
    classes = model.run(np.asarray(picture.resize((width, height)))[None])[0][0]

    labels = Path(labels_path).read_text(encoding="utf-8-sig").splitlines()
    for number, count in zip(*np.unique(classes, return_counts=True), strict=True):
        print(f"{labels[number]} {count / classes.size:.0%}")

    palette = np.random.default_rng(0).integers(0, 256, (len(labels), 4), np.uint8)
    palette[:, 3], palette[0, 3] = 160, 0  # see-through, and clear for the background
    mask = Image.fromarray(palette[classes]).resize(picture.size, Image.Resampling.NEAREST)
    picture.paste(mask, mask=mask)
    picture.save(result_path)


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    main(*sys.argv[1:])
