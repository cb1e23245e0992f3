// A tensor of LiteRT's that a partition writes: sized before a run if it can be, and else after.
#ifndef ULNA_DELEGATE_OUTPUT_H
#define ULNA_DELEGATE_OUTPUT_H

#include "partition.h"

typedef struct output_tensor {
    int index;
    ulna_shape shape; // for the inputs as they are; open if only a run will tell
    bool is_in_place; // in this run
    // LiteRT's Python interface refuses an empty tensor that has memory, as a dynamic one always
    // does. So while it is empty its memory, which only LiteRT may free, waits here.
    void *idle_memory;
} output_tensor;

// Tells LiteRT the type and the shape, or makes the tensor dynamic.
ulna_status output_declare(output_tensor *self, litert_context *context, ulna_type type,
                           ulna_error *error);

// The memory that the next run can write it to, or NULL.
void *output_place(output_tensor *self, const litert_context *context, tensor_list inputs);

// Copies a run's result, unless it was written in place.
ulna_status output_deliver(output_tensor *self, litert_context *context, const ulna_tensor *result,
                           ulna_error *error);

void output_release(output_tensor *self, litert_context *context);

// Copies into a tensor that has the same size.
ulna_status tensor_fill(litert_tensor *to, const ulna_tensor *from, ulna_error *error);

#endif
