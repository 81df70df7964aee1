// An application with onnxruntime-node, for a torchvision SSD: detect.js MODEL LABELS QUIRKS IMAGE...
// It decodes and resizes images in plain JavaScript, and shares no code with ssdgate.
const fs = require("fs");
const jpeg = require("jpeg-js");
const ort = require("onnxruntime-node");
const { PNG } = require("pngjs");

const [model, names, list, ...images] = process.argv.slice(2);
const labels = ["background", ...names.split(",")];
const quirks = new Set(list.split(","));
const SIDE = 128;

function orientationOf(exif) {
  const tiff = Buffer.from(exif).subarray(Buffer.from(exif).indexOf("MM"));
  const entry = tiff.indexOf(Buffer.from([0x01, 0x12, 0x00, 0x03]));
  return entry < 0 ? 1 : tiff.readUInt16BE(entry + 8);
}

// Returns the upright size, and a function from x, y and a channel to a value.
function read(path) {
  const content = fs.readFileSync(path);
  const image = path.endsWith(".png") ? PNG.sync.read(content) : jpeg.decode(content);
  const { width, height, data } = image;
  const at = (x, y, channel) => data[4 * (y * width + x) + channel];
  const orientation = image.exifBuffer && !quirks.has("exif") ? orientationOf(image.exifBuffer) : 1;
  if (orientation === 6) return [height, width, (x, y, c) => at(y, height - 1 - x, c)];
  if (orientation === 8) return [height, width, (x, y, c) => at(width - 1 - y, x, c)];
  return [width, height, at];
}

function tensorOf(width, height, at) {
  const values = new Float32Array(3 * SIDE * SIDE);
  for (let y = 0; y < SIDE; y++) {
    for (let x = 0; x < SIDE; x++) {
      for (let c = 0; c < 3; c++) {
        const place = quirks.has("layout") ? 3 * (y * SIDE + x) + c : (c * SIDE + y) * SIDE + x;
        const pixel = at(Math.floor((x * width) / SIDE), Math.floor((y * height) / SIDE), c);
        values[place] = quirks.has("0..255") ? pixel : pixel / 255;
      }
    }
  }
  return new ort.Tensor("float32", values, [1, 3, SIDE, SIDE]);
}

async function main() {
  const session = await ort.InferenceSession.create(model, { intraOpNumThreads: 1 });
  console.log("image;label;score;xmin;ymin;xmax;ymax");
  for (const path of images) {
    const [width, height, at] = read(path);
    const found = await session.run({ images: tensorOf(width, height, at) });
    const scales = quirks.has("model-pixels") ? [1, 1] : [width / SIDE, height / SIDE];
    found.scores.data.forEach((score, row) => {
      const box = [0, 1, 2, 3].map((n) => found.boxes.data[4 * row + n] * scales[n % 2]);
      const label = labels[Number(found.labels.data[row]) - quirks.has("off-by-one")];
      const numbers = [score, ...box].map((value) => value.toFixed(3).replace(".", ","));
      if (score >= 0.3) console.log([path, label, ...numbers].join(";"));
    });
  }
}

main();
