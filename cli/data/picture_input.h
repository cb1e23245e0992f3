// A picture as a model's input: resized, laid out and scaled.
#ifndef CLI_DATA_PICTURE_INPUT_H
#define CLI_DATA_PICTURE_INPUT_H

#include "arguments.h"
#include "data/array.h"
#include "data/files.h"

#include <ulna/network.h>

// Says on standard error what it did. The caller frees the array's data.
ulna_status picture_to_input(const file_content *file, const ulna_port *port,
                             const arguments *given, array *values, ulna_error *error);

#endif
