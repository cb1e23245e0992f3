#include "formats/onnx/mapping.h"

const ulna_onnx_mapping ulna_onnx_detection[] = {{0}};
