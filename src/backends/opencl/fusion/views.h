// Inputs that a kernel reads where they lie within a larger tensor, in place of the layers of its
// prologue that would have copied them out.
#ifndef ULNA_OPENCL_FUSION_VIEWS_H
#define ULNA_OPENCL_FUSION_VIEWS_H

#include "backends/opencl/implementation.h"

typedef struct opencl_view {
    opencl_place place; // at its first element
    int64_t start;      // of that, in the larger tensor
    int64_t strides[ULNA_MAX_RANK];
} opencl_view;

// Whether each of the layer's outputs is a part of its first input, dense along the last axis.
bool ulna_opencl_is_view(const ulna_layer *layer);

// Whether the layer only adds or drops axes of 1 before the last. One such may follow a view.
bool ulna_opencl_moves_unit_axes(const ulna_layer *layer);

// Of an input of the head, whether or not its prologue makes that.
ulna_status ulna_opencl_view(const opencl_planner *planner, size_t index, opencl_view *view);

#endif
