// Made-up values for an input that has no file.
#ifndef CLI_INPUTS_RANDOM_INPUT_H
#define CLI_INPUTS_RANDOM_INPUT_H

#include "data/array.h"

#include <ulna/network.h>

// Advances the seed. The caller frees the array's data.
ulna_status random_input(const ulna_port *port, uint64_t *seed, array *values, ulna_error *error);

#endif
