// Files of elements alone, which take their type and shape from the input: raw bytes, or numbers
// as text. The caller frees the array's data.
#ifndef CLI_INPUTS_FLAT_INPUT_H
#define CLI_INPUTS_FLAT_INPUT_H

#include "data/array.h"
#include "data/files.h"

#include <ulna/network.h>

// Whether the input's shape is known, and the file has exactly its bytes.
bool has_size_of(const file_content *file, const ulna_port *port);

bool is_text(const file_content *file);

ulna_status raw_to_input(const file_content *file, const ulna_port *port, array *values,
                         ulna_error *error);
ulna_status text_to_input(const file_content *file, const ulna_port *port, array *values,
                          ulna_error *error);

#endif
