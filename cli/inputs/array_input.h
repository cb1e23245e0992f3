// An array from a file as a model's input: checked against its shape, and converted to its type.
#ifndef CLI_INPUTS_ARRAY_INPUT_H
#define CLI_INPUTS_ARRAY_INPUT_H

#include "data/array.h"
#include "data/files.h"

#include <ulna/network.h>

// It may replace the array's data, which the caller frees either way.
ulna_status array_to_input(const file_content *file, const ulna_port *port, array *values,
                           ulna_error *error);

#endif
