// A moving layer as strided copies between its tensors, and the stages that plan and run those.
#ifndef ULNA_CPU_GENERAL_BOXES_H
#define ULNA_CPU_GENERAL_BOXES_H

#include "backends/cpu/general/walk.h"

// Offsets and strides count elements.
typedef struct cpu_box_side {
    const ulna_tensor *tensor;
    int64_t start;
    int64_t strides[CPU_WALK_AXES];
} cpu_box_side;

// Axes are outermost first. With no tensor to copy from, a box is filled with real zeros.
typedef struct cpu_box {
    int32_t rank;
    int64_t lengths[CPU_WALK_AXES];
    cpu_box_side to, from;
} cpu_box;

// The tensor, seen with these dimensions.
cpu_box_side ulna_cpu_dense_side(const ulna_tensor *tensor, int32_t rank, const int64_t *dims);

// A box of that shape, at the start of two tensors of its rank. `from` may be NULL.
cpu_box ulna_cpu_box(const ulna_shape *shape, const ulna_tensor *to, const ulna_tensor *from);

typedef struct cpu_boxes cpu_boxes;
void ulna_cpu_add_box(cpu_boxes *boxes, const cpu_box *box);

// `describe` is called twice: to count the boxes, and to keep them.
ulna_status ulna_cpu_plan_boxes(const cpu_model *model, ulna_step *step, cpu_plan *plan,
                                void (*describe)(const ulna_layer *, cpu_boxes *),
                                ulna_error *error);
void ulna_cpu_run_boxes(const cpu_tasks *tasks);

// For any layer whose output is a rearrangement of its first input's bytes.
ulna_status ulna_cpu_supports_moving(const cpu_model *model, const ulna_layer *layer,
                                     ulna_error *reason);

#endif
