// How to make a layer that is likely to be valid, before its attributes are made odd.
#ifndef ULNA_TESTS_FUZZ_RECIPES_H
#define ULNA_TESTS_FUZZ_RECIPES_H

#include <ulna/ulna.h>

// Inputs are separated by spaces. Each is '-' if left out, or else a capital and its shape:
//
//   X  what the layer works on, often an earlier one's result    S  the same encoding as X
//   T  more data    W  weights    B  a bias    C  bool    F  positive floats
//   I  indexes    P  small constant integers    N  positive ones    A  different axes of X
//
// A shape has a digit or a letter for each dimension. Within a layer a letter keeps its size;
// 'r' is the rank of X and 'k' is at most that. '*' is the shape of X, and '~' broadcasts to it.
// After a '?' the input may be left out.
typedef struct recipe {
    ulna_op op;
    const char *inputs;
    const void *desc; // to start from; NULL for zeros
    // With floats, it takes rounding errors in and gives them out without making much more of them.
    bool is_gentle;
    size_t output_count; // 0 means 1
} recipe;

extern const recipe recipes[];
extern const size_t recipe_count;

#endif
