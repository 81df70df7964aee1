"""Train a small EfficientDet on drawn shapes and export it: `PYTHON efficientdet.py OUT`.

PYTHON needs TensorFlow 2.15, the Object Detection API, tf-models-official, tf2onnx and OpenVINO.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf
from google.protobuf import text_format
from keras.src.saving.legacy.saved_model.utils import keras_option_scope
from object_detection import export_tflite_graph_lib_tf2, exporter_lib_v2
from object_detection.builders import model_builder
from object_detection.protos import pipeline_pb2
from object_detection.utils import config_util
from PIL import Image, ImageDraw

SIZE = 192  # the extractor needs 129 pixels and a level 6, hence a multiple of 64
STEPS, STALE_STEP, BATCH = 200, 120, 4
COLOURS = {"box": (215, 50, 40), "disc": (50, 195, 60), "wedge": (45, 70, 220)}
PADDED = f"""keep_aspect_ratio_resizer {{
  min_dimension: {SIZE} max_dimension: {SIZE} pad_to_max_dimension: true }}"""
FIXED = f"fixed_shape_resizer {{ height: {SIZE} width: {SIZE} }}"
LAYERS = """conv_hyperparams {
  force_use_bias: true activation: SWISH regularizer { l2_regularizer { weight: 0.00004 } }
  initializer { truncated_normal_initializer { stddev: 0.03 } }
  batch_norm { scale: true decay: 0.9 epsilon: 0.001 } }"""


def configure(resizer, anchor_scale=4, centre=1, extent=1):
    text = f"""model {{ ssd {{
      num_classes: 3 add_background_class: false encode_background_as_zeros: true
      inplace_batchnorm_update: true normalize_loc_loss_by_codesize: true
      image_resizer {{ {resizer} }}
      feature_extractor {{ type: "ssd_efficientnet-b0_bifpn_keras" {LAYERS}
        bifpn {{ min_level: 3 max_level: 6 num_iterations: 1 num_filters: 32 }} }}
      box_predictor {{ weight_shared_convolutional_box_predictor {{ {LAYERS}
        depth: 32 num_layers_before_predictor: 1 kernel_size: 3 use_depthwise: true
        class_prediction_bias_init: -4.6 }} }}
      anchor_generator {{ multiscale_anchor_generator {{ min_level: 3 max_level: 6
        anchor_scale: {anchor_scale} aspect_ratios: [1, 2, 0.5] scales_per_octave: 2 }} }}
      box_coder {{ faster_rcnn_box_coder {{
        y_scale: {centre} x_scale: {centre} height_scale: {extent} width_scale: {extent} }} }}
      matcher {{ argmax_matcher {{ force_match_for_each_row: true use_matmul_gather: true }} }}
      similarity_calculator {{ iou_similarity {{}} }}
      loss {{ localization_loss {{ weighted_smooth_l1 {{}} }} localization_weight: 20
        classification_loss {{ weighted_sigmoid_focal {{ alpha: 0.5 gamma: 1.5 }} }} }}
      post_processing {{ score_converter: SIGMOID batch_non_max_suppression {{
        score_threshold: 1e-8 iou_threshold: 0.5
        max_detections_per_class: 100 max_total_detections: 100 }} }}
    }} }}"""
    return text_format.Parse(text, pipeline_pb2.TrainEvalPipelineConfig())


def draw(rng):
    """A picture that is never square, and its (class, x, y, width, height) objects."""
    width, height = map(int, rng.permutation([240, rng.integers(150, 200)]))
    noise = rng.normal(rng.uniform(70, 180) + rng.uniform(-15, 15, 3), 8, (height, width, 3))
    image, objects = Image.fromarray(noise.clip(0, 255).astype(np.uint8)), []
    pen = ImageDraw.Draw(image)
    for _ in range(4):
        label, w, h = map(int, (rng.integers(3), *rng.integers(45, 95, 2)))
        x, y = int(rng.integers(width - w)), int(rng.integers(height - h))
        if any(x < a + c and a < x + w and y < b + d and b < y + h for _, a, b, c, d in objects):
            continue
        fill = tuple(int(c + rng.integers(-30, 30)) for c in list(COLOURS.values())[label])
        corners = [x, y, x + w, y + h] if label < 2 else [x, y + h, x + w // 2, y, x + w, y + h]
        (pen.rectangle, pen.ellipse, pen.polygon)[label](corners, fill=fill)
        objects.append((label, x, y, w, h))
    return image, objects


def write_images(out):
    (out / "images").mkdir(parents=True, exist_ok=True)
    rng, images, found = np.random.default_rng(1), [], []
    for index in range(1, 25):
        (image, objects), name = draw(rng), f"img_{index:02}.png"
        image.save(out / "images" / name)
        images.append({"id": index, "file_name": name, "width": image.width})
        images[-1]["height"] = image.height
        for label, *box in objects:
            found.append({"id": len(found) + 1, "image_id": index, "category_id": label + 1})
            found[-1] |= {"bbox": box, "area": box[2] * box[3], "iscrowd": 0}
    categories = [{"id": i, "name": name} for i, name in enumerate(COLOURS, 1)]
    coco = {"images": images, "annotations": found, "categories": categories}
    (out / "instances.json").write_text(json.dumps(coco))
    items = (f'item {{\n  id: {i}\n  name: "{name}"\n}}\n' for i, name in enumerate(COLOURS, 1))
    (out / "healthy").mkdir(exist_ok=True)
    (out / "healthy/label_map.pbtxt").write_text("".join(items))


def train(work):
    tf.keras.utils.set_random_seed(0)
    rng, model = np.random.default_rng(0), model_builder.build(configure(PADDED).model, True)
    model.predict(*model.preprocess(tf.zeros([1, SIZE, SIZE, 3])))
    for layer in model.feature_extractor.classification_backbone.submodules:
        if hasattr(layer, "momentum"):
            layer.momentum = 0.9  # the config does not reach the backbone, and 0.99 never settles
    rate = tf.keras.optimizers.schedules.CosineDecay(6e-3, STEPS)
    optimizer = tf.keras.optimizers.legacy.Adam(rate)

    def example(stretch):
        image, objects = draw(rng)
        x, y, w, h = np.float32(objects)[:, 1:].T
        frame = image.size[::-1] * 2 if stretch else max(image.size)
        image = image.resize((SIZE, SIZE)) if stretch else image
        pixels = model.preprocess(tf.constant(np.float32(image)[None]))[0][0]
        boxes = np.float32(np.stack([y, x, y + h, x + w], 1) / frame)
        return pixels, tf.constant(boxes), tf.one_hot([o[0] for o in objects], 3)

    specs = [[tf.TensorSpec(s)] * BATCH for s in ([SIZE, SIZE, 3], [None, 4], [None, 3])]

    @tf.function(input_signature=specs)
    def step(images, boxes, classes):
        model.provide_groundtruth(boxes, classes)
        with tf.GradientTape() as tape:
            loss = sum(model.loss(model.predict(tf.stack(images), None), None).values())
        weights = tape.watched_variables()
        pairs = zip(tape.gradient(loss, weights), weights, strict=True)
        optimizer.apply_gradients((g, w) for g, w in pairs if g is not None)
        return loss

    tf.keras.file_format.set_learning_phase(True)  # as the API's own loop does, for the backbone
    for index in range(1, STEPS + 1):
        # The SavedModel pads and the TFLite file is fed stretched pictures, so it learns both.
        loss = step(*map(list, zip(*(example(i % 2) for i in range(BATCH)), strict=True)))
        if index % 20 == 0:
            print(f"step {index}: loss {loss:.3f}", flush=True)
        if index in (STALE_STEP, STEPS):
            folder = work / ("final" if index == STEPS else "stale")
            tf.train.Checkpoint(model=model).save(str(folder / "ckpt"))
    tf.keras.file_format.set_learning_phase(False)


def convert(saved_model, target, half=False, normalize=None):
    def samples():
        rng = np.random.default_rng(2)
        for _ in range(24):
            yield [np.float32(normalize(np.float32(draw(rng)[0].resize((SIZE, SIZE)))[None]))]

    converter = tf.lite.TFLiteConverter.from_saved_model(str(saved_model))
    if half or normalize:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if half:
        converter.target_spec.supported_types = [tf.float16]
    if normalize:
        converter.representative_dataset = samples
        converter.inference_input_type = tf.uint8
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(converter.convert())


def imagenet(pixels):
    return (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]


def export_tflite(work, out):
    def graph(name, checkpoint="final", **changes):
        export_tflite_graph_lib_tf2.export_tflite_model(
            configure(FIXED, **changes), str(work / checkpoint), str(work / name), 10, False
        )
        return work / name / "saved_model"

    healthy, lite, faulty = graph("lite"), out / "healthy/tflite", out / "faulty"
    convert(healthy, lite / "model_float.tflite")
    convert(healthy, lite / "model_fp16.tflite", half=True)
    convert(healthy, lite / "model_uint8.tflite", normalize=imagenet)
    config_util.save_pipeline_config(configure(FIXED), str(lite))
    convert(healthy, faulty / "calibration_0_1/model.tflite", normalize=lambda x: x / 255)
    convert(graph("anchors", anchor_scale=3), faulty / "anchor_scale/model.tflite")
    convert(graph("scales", centre=10, extent=5), faulty / "box_scales/model.tflite")
    convert(graph("old", "stale"), faulty / "stale_checkpoint/model.tflite")


def export_server(work, out):
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"  # importing it would send an event
    os.environ["CI"] = "true"
    import openvino

    healthy = out / "healthy"
    exporter_lib_v2.export_inference_graph(
        "image_tensor", configure(PADDED), str(work / "final"), str(healthy)
    )
    source, onnx = str(healthy / "saved_model"), healthy / "onnx/model.onnx"
    command = [sys.executable, "-m", "tf2onnx.convert", "--saved-model", source, "--output", onnx]
    subprocess.run(command, check=True)
    openvino.save_model(openvino.convert_model(source), healthy / "openvino/model.xml")


def main(out):
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    write_images(out)
    # Tracing every Keras layer would take minutes an export, and no signature uses the traces.
    with tempfile.TemporaryDirectory() as work, keras_option_scope(save_traces=False):
        train(Path(work))
        export_tflite(Path(work), out)
        export_server(Path(work), out)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
