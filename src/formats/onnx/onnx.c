#include "formats/format.h"

static bool recognize(ulna_bytes bytes) {
    (void)bytes;
    return false;
}

const ulna_format ulna_onnx_format = {"onnx", recognize, NULL, NULL};
