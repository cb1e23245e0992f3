// A TensorProto in a file of its own, as in the test data that comes with ONNX models.
#ifndef CLI_DATA_ONNX_TENSOR_H
#define CLI_DATA_ONNX_TENSOR_H

#include "data/array.h"
#include "data/files.h"

// The format has no magic number, so this reads through its fields.
bool is_onnx_tensor(const file_content *file);

// The caller frees the array's data.
ulna_status onnx_tensor_parse(const file_content *file, uint64_t max_bytes, array *values,
                              ulna_error *error);

#endif
