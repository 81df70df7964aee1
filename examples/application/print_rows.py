"""An application for `ssdgate check --app`. Run it as: print_rows.py MODEL.tflite IMAGE..."""

import sys
from pathlib import Path

import numpy as np
from detectors import TFLiteDetector
from PIL import Image, ImageOps

detect = TFLiteDetector(Path(sys.argv[1]), reads_count=True)
print("image,label,score,xmin,ymin,xmax,ymax")
for path in map(Path, sys.argv[2:]):
    image = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    for box, number, score in zip(*detect(np.asarray(image)), strict=True):
        ymin, xmin, ymax, xmax = box * (image.size[::-1] * 2)
        if score >= 0.3:
            print(path.name, int(number), score, xmin, ymin, xmax, ymax, sep=",")
