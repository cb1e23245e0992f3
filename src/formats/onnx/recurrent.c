#include "formats/onnx/mapping.h"

const ulna_onnx_mapping ulna_onnx_recurrent[] = {{0}};
