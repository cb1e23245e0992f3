// How far an array is from the one that was expected.
#ifndef CLI_DATA_DIFFERENCE_H
#define CLI_DATA_DIFFERENCE_H

#include "data/array.h"

#include <ulna/model.h>

// In real values. A NaN or an infinity equals its like, and is infinitely far from anything else.
typedef struct difference {
    double squared_error;
    double squared_size; // of the expected values that are finite
    double largest;      // of one element
} difference;

// The arrays have equally many numbers.
difference difference_between(const array *found, const array *expected);

// The relative L2 error allowed in a tensor of this type, unless a flag says otherwise.
double default_tolerance(ulna_type type, ulna_precision precision);

#endif
