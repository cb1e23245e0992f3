#include "formats/tflite/mapping.h"

const ulna_tflite_mapping ulna_tflite_signal[] = {{0}};
