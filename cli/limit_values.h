// The limits that --limit sets: the library's, and the command's own.
#ifndef CLI_LIMIT_VALUES_H
#define CLI_LIMIT_VALUES_H

#include <ulna/runtime.h>

// A limit that was not given is zero.
typedef struct limit_values {
    ulna_runtime_options runtime;
    uint64_t max_picture_pixels, max_sound_samples, max_array_bytes;
} limit_values;

// Takes "NAME=VALUE". Returns NULL, or what it needs instead.
const char *limit_values_set(limit_values *limits, const char *text);

// The command's own, with their defaults filled in.
uint64_t max_picture_pixels(const limit_values *limits);
uint64_t max_sound_samples(const limit_values *limits);
uint64_t max_array_bytes(const limit_values *limits);

#endif
