"""A lower bound on time: decodes and resizes each image, runs three runtimes, checks nothing."""

import sys
from pathlib import Path

import numpy as np
import openvino as ov
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from PIL import Image


def main(graph_file: str, flatbuffer: str, ir: str, images: str) -> None:
    session = tf.compat.v1.Session(graph=tf.Graph())
    graph_def = tf.compat.v1.GraphDef.FromString(Path(graph_file).read_bytes())
    with session.graph.as_default():
        tf.import_graph_def(graph_def, name="")
    fetches = ["detection_boxes:0", "detection_scores:0", "detection_classes:0", "num_detections:0"]
    interpreter = Interpreter(flatbuffer)
    interpreter.allocate_tensors()
    source, outputs = interpreter.get_input_details()[0], interpreter.get_output_details()
    compiled = ov.compile_model(ir, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    size = tuple(source["shape"][2:0:-1].tolist())
    for path in sorted(Path(images).iterdir()):
        image = Image.open(path).convert("RGB").resize(size, Image.Resampling.BILINEAR)
        pixels = np.asarray(image)[None]
        session.run(fetches, {"image_tensor:0": pixels})
        interpreter.set_tensor(source["index"], pixels.astype(np.float32) / 127.5 - 1)
        interpreter.invoke()
        for output in outputs:
            interpreter.get_tensor(output["index"])
        compiled(pixels.transpose(0, 3, 1, 2).astype(np.float32))


if __name__ == "__main__":
    main(*sys.argv[1:])
