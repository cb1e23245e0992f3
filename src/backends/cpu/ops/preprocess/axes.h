// Following a picture's axes, and single elements, back through the layers that rearrange it.
#ifndef ULNA_CPU_OPS_PREPROCESS_AXES_H
#define ULNA_CPU_OPS_PREPROCESS_AXES_H

#include "backends/cpu/implementation.h"

enum { CPU_IMAGE, CPU_ROW, CPU_COLUMN, CPU_CHANNEL, CPU_ROLES };
#define CPU_NO_AXIS (-1)

// The axis of a tensor along which each of those changes. Before a Reshape, some may share one.
typedef struct cpu_picture_axes {
    int32_t of[CPU_ROLES];
} cpu_picture_axes;

// Of a Resize layer. False unless it changes only the rows and columns of pictures of few channels.
bool ulna_cpu_axes_at_resize(const ulna_layer *resize, cpu_picture_axes *axes);

// From those of a layer's output to those of its inputs. False for a Reshape that cuts an axis of
// its output in two. Layers other than reshapes and Transpose must leave the axes where they are.
bool ulna_cpu_axes_before(const ulna_layer *layer, cpu_picture_axes *axes);

// The other way, and not through a reshape.
void ulna_cpu_axes_after(const ulna_layer *layer, cpu_picture_axes *axes);

// It may be ULNA_UNKNOWN.
static inline int64_t cpu_size_along(const ulna_tensor *tensor, const cpu_picture_axes *axes,
                                     size_t role) {
    return axes->of[role] == CPU_NO_AXIS ? 1 : tensor->shape.dims[axes->of[role]];
}

static inline bool cpu_only_reshapes(const ulna_layer *layer) {
    return layer->op == ULNA_OP_RESHAPE || layer->op == ULNA_OP_SQUEEZE ||
           layer->op == ULNA_OP_UNSQUEEZE;
}

// Turns the position of an element of the output into that of the element which it copies, and
// returns the input that has it. `indexes` are a Gather's. A layer that moves nothing leaves `at`.
const ulna_tensor *ulna_cpu_trace_back(const ulna_layer *layer, const float *indexes,
                                       int64_t at[ULNA_MAX_RANK]);

// Counted through the elements.
int64_t ulna_cpu_offset_of(const ulna_shape *shape, const int64_t at[ULNA_MAX_RANK]);

#endif
