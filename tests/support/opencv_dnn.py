"""Runs under a Python that has OpenCV: what does its DNN module make of a model?

The arguments are the model, a .npz file of inputs, and the .npz file to write. That gets each
output for each input, under the key "number/name".
"""

import sys

import cv2
import numpy as np

if __name__ == "__main__":
    model, given, target = sys.argv[1:]
    net = cv2.dnn.readNet(model)
    names, results = net.getUnconnectedOutLayersNames(), {}
    for number, tensor in enumerate(np.load(given).values()):
        net.setInput(tensor)
        outputs = zip(names, net.forward(names))  # noqa: B905 (it may be an old Python)
        for name, values in outputs:  # Python gets None for an output with no rows
            results[f"{number}/{name}"] = np.array([] if values is None else values, np.float32)
    # With misread options, it can return millions of rows.
    np.savez(target, **{key: v[:, :, :9999] if v.ndim == 4 else v for key, v in results.items()})
