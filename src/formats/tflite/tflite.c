#include "formats/format.h"

static bool recognize(ulna_bytes bytes) {
    (void)bytes;
    return false;
}

const ulna_format ulna_tflite_format = {"tflite", recognize, NULL, NULL};
