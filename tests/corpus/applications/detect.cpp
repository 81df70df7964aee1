// An application with OpenVINO's C API, for an IR that ends in DetectionOutput:
// detect MODEL LABELS QUIRKS IMAGE... It shares no code with ssdgate.
#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <string>
#include <vector>

#include <jpeglib.h>
#include <openvino/c/openvino.h>
#include <png.h>

constexpr int SIDE = 300, ROWS = 100;

struct Image {
  int width, height, orientation;
  std::vector<unsigned char> stored;  // RGB

  int shown_width() const { return orientation == 1 ? width : height; }
  int shown_height() const { return orientation == 1 ? height : width; }
  unsigned char at(int x, int y, int channel) const {
    int column = orientation == 6 ? y : orientation == 8 ? width - 1 - y : x;
    int row = orientation == 6 ? height - 1 - x : orientation == 8 ? x : y;
    return stored[3 * (row * width + column) + channel];
  }
};

Image read_png(const char* path) {
  png_image png{};
  png.version = PNG_IMAGE_VERSION;
  png_image_begin_read_from_file(&png, path);
  png.format = PNG_FORMAT_RGB;
  Image image{int(png.width), int(png.height), 1, std::vector<unsigned char>(PNG_IMAGE_SIZE(png))};
  png_image_finish_read(&png, nullptr, image.stored.data(), 0, nullptr);
  return image;
}

Image read_jpeg(const char* path) {
  jpeg_decompress_struct jpeg;
  jpeg_error_mgr errors;
  jpeg.err = jpeg_std_error(&errors);
  jpeg_create_decompress(&jpeg);
  FILE* file = fopen(path, "rb");
  jpeg_stdio_src(&jpeg, file);
  jpeg_save_markers(&jpeg, JPEG_APP0 + 1, 0xFFFF);
  jpeg_read_header(&jpeg, TRUE);
  jpeg.out_color_space = JCS_RGB;
  jpeg.dct_method = JDCT_IFAST;
  jpeg_start_decompress(&jpeg);
  Image image{int(jpeg.output_width), int(jpeg.output_height), 1, {}};
  if (auto marker = jpeg.marker_list) {
    std::string exif(reinterpret_cast<char*>(marker->data), marker->data_length);
    auto entry = exif.find(std::string("\x01\x12\x00\x03", 4));
    if (entry != exif.npos) image.orientation = exif[entry + 9];
  }
  image.stored.resize(3 * image.width * image.height);
  while (jpeg.output_scanline < jpeg.output_height) {
    JSAMPROW row = &image.stored[3 * image.width * jpeg.output_scanline];
    jpeg_read_scanlines(&jpeg, &row, 1);
  }
  jpeg_destroy_decompress(&jpeg);
  fclose(file);
  return image;
}

void require(ov_status_e status) {
  if (status == OK) return;
  fprintf(stderr, "%s\n", ov_get_last_err_msg());
  exit(1);
}

float* data_of(ov_tensor_t* tensor) {
  void* data;
  require(ov_tensor_data(tensor, &data));
  return static_cast<float*>(data);
}

int main(int count, char** arguments) {
  std::vector<std::string> labels{"background"};
  std::istringstream names(arguments[2]);
  for (std::string name; getline(names, name, ',');) labels.push_back(name);
  auto has = [&](const char* quirk) { return std::string(arguments[3]).find(quirk) != std::string::npos; };

  ov_core_t* core;
  ov_compiled_model_t* model;
  ov_infer_request_t* request;
  ov_tensor_t *input, *output;
  require(ov_core_create(&core));
  require(ov_core_compile_model_from_file(core, arguments[1], "CPU", 4, &model,
      ov_property_key_hint_inference_precision, "f32", ov_property_key_inference_num_threads, "1"));
  require(ov_compiled_model_create_infer_request(model, &request));
  require(ov_infer_request_get_input_tensor(request, &input));

  for (int n = 4; n < count; n++) {
    std::string path = arguments[n];
    Image image = path.substr(path.size() - 4) == ".png" ? read_png(arguments[n]) : read_jpeg(arguments[n]);
    int width = image.shown_width(), height = image.shown_height();
    float* values = data_of(input);
    for (int c = 0; c < 3; c++)
      for (int y = 0; y < SIDE; y++)
        for (int x = 0; x < SIDE; x++) {
          int column = (2 * x + 1) * width / (2 * SIDE), row = (2 * y + 1) * height / (2 * SIDE);
          unsigned char pixel = image.at(column, row, has("bgr") ? 2 - c : c);
          *values++ = has("signed") ? float(static_cast<signed char>(pixel)) : float(pixel);
        }
    require(ov_infer_request_infer(request));
    require(ov_infer_request_get_output_tensor(request, &output));
    const float* row = data_of(output);
    int x = has("xy"), y = 1 - x;
    for (int r = 0; r < ROWS && row[0] != -1; r++, row += 7)
      if (row[2] >= 0.5)
        printf("[INFO] %s,\"%s\",%.4f,%d,%d,%d,%d\n", arguments[n], labels.at(row[1]).c_str(), row[2],
               int(row[3 + x] * width), int(row[3 + y] * height), int(row[5 + x] * width), int(row[5 + y] * height));
  }
}
