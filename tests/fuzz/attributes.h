// Odd attributes for any operator, made from its table of fields.
#ifndef ULNA_TESTS_FUZZ_ATTRIBUTES_H
#define ULNA_TESTS_FUZZ_ATTRIBUTES_H

#include "fuzz/choices.h"
#include "graph/op.h"

// Changes a few, and fills in the functions and types that `desc` lacks. With `keeps_numbers`, its
// floats stay as they are, and so does its function. Returns false if a float became extreme.
bool make_odd(choices *c, const ulna_op_def *def, void *desc, bool keeps_numbers);

#endif
