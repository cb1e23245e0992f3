// Reads numbers from a FlexBuffer map, the form that most custom operators' options take.
#ifndef ULNA_FORMATS_TFLITE_FLEXBUFFER_H
#define ULNA_FORMATS_TFLITE_FLEXBUFFER_H

#include <ulna/layer.h>

// Whatever lies outside the bytes, or is not of the kind wanted, marks the map as damaged, so that
// callers check once.
typedef struct ulna_flex_map {
    ulna_bytes bytes;
    size_t count;
    size_t keys, key_width;
    size_t values, value_width;
    bool is_damaged;
} ulna_flex_map;

ulna_flex_map ulna_flex_open(ulna_bytes bytes);

// An integer, a float or a bool; `fallback` if the key is absent or null.
double ulna_flex_number(ulna_flex_map *map, const char *key, double fallback);

#endif
