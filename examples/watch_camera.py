"""A camera loop: OpenCV's frames go as they are to an SSD detector.

    python examples/watch_camera.py ssd_mobilenet_v1.tflite coco_labels.txt [CAMERA or VIDEO]

It needs opencv-python-headless, to read the frames.
"""

import sys
from pathlib import Path

import cv2
import numpy as np

import ulna

LEAST_SCORE = 0.5


def main(model_path: str, labels_path: str, source: str = "0") -> None:
    labels = Path(labels_path).read_text(encoding="utf-8-sig").splitlines()
    camera = cv2.VideoCapture(int(source) if source.isdigit() else source)
    has_frame, frame = camera.read()
    if not has_frame:
        sys.exit(f"no frame comes from {source}")
    height, width, _ = frame.shape
    model = ulna.load(model_path, frame=ulna.Frame(width, height, "bgr", fit="letterbox"))

    while has_frame:
        boxes, classes, scores, count = (output[0] for output in model.run(frame))
        corners = model.to_frame(boxes[:, [1, 0, 3, 2]])  # an SSD model gives y before x
        found = np.flatnonzero(scores[: int(count)] >= LEAST_SCORE)
        print([(labels[int(classes[i])], corners[i].astype(int).tolist()) for i in found])
        has_frame, frame = camera.read(frame)


if __name__ == "__main__":
    if len(sys.argv) not in (3, 4):
        sys.exit(__doc__)
    main(*sys.argv[1:])
