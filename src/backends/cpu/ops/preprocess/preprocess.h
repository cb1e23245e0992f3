// A bilinear Resize of a picture of plain bytes and the layers around it, as one pass:
//
//     moves of bytes -> [Cast -> work on pixels] -> Resize -> work on pixels, and a Pad
//
// The moves become tables of offsets, so only the four pixels around each output are read, and the
// work before the Resize is done on those alone. A task makes one row of the output, as a plane of
// floats for each channel. Where a tensor has 8 bits, the planes hold its stored numbers.
#ifndef ULNA_CPU_OPS_PREPROCESS_H
#define ULNA_CPU_OPS_PREPROCESS_H

#include "backends/cpu/ops/preprocess/axes.h"

#define CPU_MOST_PREPROCESSING 32 // layers
#define CPU_CORNERS 4

// What is packed for each layer: its constants that are not parameters, as floats.
typedef struct cpu_pixel_constants {
    float values[CPU_MOST_PLANES * CPU_MOST_PLANES], biases[CPU_MOST_PLANES];
} cpu_pixel_constants;

typedef enum cpu_pixel_work {
    CPU_PIXELS_UNARY,
    CPU_PIXELS_BINARY,
    CPU_PIXELS_MIX,
    CPU_PIXELS_REORDER,
    CPU_PIXELS_PAD,
    CPU_PIXELS_QUANTIZE, // these two write planes of bytes
    CPU_PIXELS_ROUND,
    CPU_PIXELS_WIDEN, // and this reads them
} cpu_pixel_work;

typedef struct cpu_pixel_op {
    cpu_pixel_work work;
    size_t channels; // that it works on; a REORDER makes that many
    union {
        const ulna_unary_desc *unary;
        struct {
            ulna_binary_function function;
            bool is_first; // the constant is
            float values[CPU_MOST_PLANES];
        } binary;
        cpu_mixing mixing;
        size_t order[CPU_MOST_PLANES];
        float fill;
        cpu_rounding_job rounding; // whose factor is the scale, for QUANTIZE
    };
} cpu_pixel_op;

typedef struct cpu_pixel_ops {
    cpu_pixel_op *items;
    size_t count;
} cpu_pixel_ops;

// Where one channel lies, in bytes: a pair of neighbours for each row that is sampled, through all
// the images, and a pair for each column. A pixel is at the sum of the two.
typedef struct cpu_channel_map {
    const ulna_tensor *tensor;
    ptrdiff_t *rows, *columns;
} cpu_channel_map;

// Channels that share windows, in the rows of the first of them.
typedef struct cpu_channel_group {
    const cpu_channel_map *first;
    ptrdiff_t *windows;
    uint8_t *picks[2];
} cpu_channel_group;

typedef struct cpu_preprocessing {
    size_t sizes[CPU_ROLES];      // of the output
    ptrdiff_t strides[CPU_ROLES]; // in elements
    size_t top, left, height;     // of the part that is sampled, whose width is in `blending`
    cpu_blending blending;
    float *downs; // for each of its rows

    size_t source_channels, sampled_channels, group_count;
    cpu_channel_map maps[CPU_MOST_PLANES];
    cpu_channel_group groups[CPU_MOST_PLANES];
    bool is_staged; // no windows fit, so the bytes are first copied into those of one group

    cpu_pixel_ops before, after;
    size_t first_border_op; // of `after`, for a row that is all padding
    cpu_pixel_store store;  // the last of them, which writes the output
    bool is_copied;         // unless that has another layout, and a copy must follow
    bool samples_three;     // that kernel can make the planes,
    bool is_direct;         // and the output, where it may spill into the next row

    size_t pitch, corner_pitch; // of planes
    size_t table_size;          // in outputs
    size_t bank; // floats; a thread's scratch is two banks of planes, and the staging
} cpu_preprocessing;

// The layers of a planned body.
typedef struct cpu_preprocess_body {
    const ulna_subgraph *graph;
    const cpu_pixel_constants *constants;
    size_t resize;         // its position; all those after it follow each other
    cpu_picture_axes axes; // there
} cpu_preprocess_body;

// The position of the layer that makes the tensor, or the count of layers for an input.
size_t ulna_cpu_position_of(const cpu_preprocess_body *body, const ulna_tensor *tensor);

// The input of a layer that is not its constant.
static inline const ulna_tensor *cpu_picture_input(const ulna_layer *layer) {
    const bool is_second = layer->op == ULNA_OP_BINARY && layer->inputs[0]->is_constant;
    return layer->inputs[is_second ? 1 : 0];
}

static inline cpu_pixel_op *cpu_last_op_if(const cpu_pixel_ops *ops, cpu_pixel_work work) {
    cpu_pixel_op *last = ops->count ? &ops->items[ops->count - 1] : NULL;
    return last && last->work == work ? last : NULL;
}

// The encoding in which a tensor's bytes are the numbers that it stores.
static inline cpu_rounding cpu_stored_numbers(const ulna_tensor *tensor) {
    return (cpu_rounding){cpu_flip(tensor), 0, UINT8_MAX, cpu_flip(tensor)};
}

// The stages of planning: what is done to pixels, where they are, and which kernels do it.
ulna_status ulna_cpu_plan_pixel_ops(const cpu_plan *plan, const cpu_preprocess_body *body,
                                    cpu_preprocessing *self);
ulna_status ulna_cpu_plan_pixel_maps(const cpu_plan *plan, const cpu_preprocess_body *body,
                                     cpu_preprocessing *self);
void ulna_cpu_plan_pixel_ends(cpu_preprocessing *self, const ulna_tensor *y);

static inline void *cpu_reserve_list(const cpu_plan *plan, size_t count, size_t size) {
    return plan->model->host->reserve_step(plan->step, ulna_size_mul(count + 1, size));
}

#endif
