// The boxes that each moving layer copies, for elements of any whole number of bytes.
#include "backends/cpu/general/boxes.h"
#include "backends/cpu/general/kinds.h"

#include <ulna/ops/blocks.h>
#include <ulna/ops/moving.h>

// Sees the input as `dims`, and gives output axis i the input's axis order[i].
static void add_permuted(cpu_boxes *boxes, const ulna_layer *layer, int32_t rank,
                         const int64_t *dims, const int32_t *order) {
    const cpu_box_side input = ulna_cpu_dense_side(layer->inputs[0], rank, dims);
    cpu_box box = {rank, .from = input};
    for (int32_t axis = 0; axis < rank; axis++) {
        box.lengths[axis] = dims[order[axis]];
        box.from.strides[axis] = input.strides[order[axis]];
    }
    box.to = ulna_cpu_dense_side(layer->outputs[0], rank, box.lengths);
    ulna_cpu_add_box(boxes, &box);
}

static void transpose(const ulna_layer *layer, cpu_boxes *boxes) {
    const ulna_shape *shape = &layer->inputs[0]->shape;
    const ulna_tensor *given = layer->inputs[1];
    int32_t order[ULNA_MAX_RANK];
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        order[axis] = cpu_axis(shape, given ? ulna_parameter_at(given, (size_t)axis) : -1 - axis);
    }
    add_permuted(boxes, layer, shape->rank, shape->dims, order);
}

static void channel_shuffle(const ulna_layer *layer, cpu_boxes *boxes) {
    const ulna_channel_shuffle_desc *desc = layer->desc;
    const ulna_shape *shape = &layer->inputs[0]->shape;
    const cpu_lines lines = cpu_lines_along(shape, desc->axis);
    const int64_t dims[] = {(int64_t)lines.outer, desc->groups,
                            (int64_t)lines.length / desc->groups, (int64_t)lines.inner};
    add_permuted(boxes, layer, 4, dims, (const int32_t[]){0, 2, 1, 3});
}

static void space_to_depth(const ulna_layer *layer, cpu_boxes *boxes) {
    const ulna_depth_blocks_desc *desc = layer->desc;
    const int64_t *x = layer->inputs[0]->shape.dims;
    const int64_t side = desc->block_size;
    const int64_t dims[] = {x[0] * (x[1] / side), side, x[2] / side, side, x[3]};
    const int32_t orders[2][5] = {{0, 2, 1, 3, 4}, {0, 2, 4, 1, 3}};
    add_permuted(boxes, layer, 5, dims, orders[desc->channel_major]);
}

static void depth_to_space(const ulna_layer *layer, cpu_boxes *boxes) {
    const ulna_depth_blocks_desc *desc = layer->desc;
    const int64_t *x = layer->inputs[0]->shape.dims;
    const int64_t side = desc->block_size;
    const int64_t channels = x[3] / side / side;
    const int64_t dims[2][5] = {{x[0] * x[1], x[2], side, side, channels},
                                {x[0] * x[1], x[2], channels, side, side}};
    const int32_t orders[2][5] = {{0, 2, 1, 3, 4}, {0, 3, 1, 4, 2}};
    add_permuted(boxes, layer, 5, dims[desc->channel_major], orders[desc->channel_major]);
}

// Concat and Split, which differ only in direction.
static void parts(const ulna_layer *layer, cpu_boxes *boxes) {
    const bool joins = layer->op == ULNA_OP_CONCAT;
    const ulna_tensor *whole = joins ? layer->outputs[0] : layer->inputs[0];
    const int32_t axis = cpu_axis(&whole->shape, ((const ulna_axis_desc *)layer->desc)->axis);
    int64_t position = 0;
    for (size_t i = 0; i < (joins ? layer->input_count : layer->output_count); i++) {
        const ulna_tensor *part = joins ? layer->inputs[i] : layer->outputs[i];
        if (ulna_tensor_count(part)) {
            cpu_box box = ulna_cpu_box(&part->shape, joins ? whole : part, joins ? part : whole);
            cpu_box_side *side = joins ? &box.to : &box.from;
            side->start = position * side->strides[axis];
            ulna_cpu_add_box(boxes, &box);
            position += part->shape.dims[axis];
        }
    }
}

static void slice(const ulna_layer *layer, cpu_boxes *boxes) {
    cpu_box box = ulna_cpu_box(&layer->outputs[0]->shape, layer->outputs[0], layer->inputs[0]);
    for (int32_t axis = 0; axis < box.rank; axis++) {
        const ulna_span span = ulna_slice_span(layer->desc, layer->inputs, axis);
        box.from.start += span.first * box.from.strides[axis];
        box.from.strides[axis] *= span.step;
    }
    ulna_cpu_add_box(boxes, &box);
}

// Tile and Broadcast: each axis is some repeats of the input's.
static void repeats(const ulna_layer *layer, cpu_boxes *boxes) {
    const ulna_shape *input = &layer->inputs[0]->shape;
    const ulna_shape *output = &layer->outputs[0]->shape;
    cpu_box box = {2 * output->rank, .from = {layer->inputs[0]}};
    int64_t stride = 1;
    for (int32_t back = 1; back <= output->rank; back++) {
        const int64_t length = back <= input->rank ? input->dims[input->rank - back] : 1;
        const int32_t axis = box.rank - (2 * back);
        box.lengths[axis] = output->dims[output->rank - back] / length;
        box.lengths[axis + 1] = length;
        box.from.strides[axis + 1] = stride;
        stride *= length;
    }
    box.to = ulna_cpu_dense_side(layer->outputs[0], box.rank, box.lengths);
    ulna_cpu_add_box(boxes, &box);
}

// Peels the two borders of each axis off the output, and copies the input to what remains.
static void pad(const ulna_layer *layer, cpu_boxes *boxes) {
    const ulna_tensor *x = layer->inputs[0];
    cpu_box inside = ulna_cpu_box(&layer->outputs[0]->shape, layer->outputs[0], x);
    for (int32_t axis = 0; axis < inside.rank; axis++) {
        const int64_t length = inside.lengths[axis];
        const int64_t amount = ulna_pad_amount(layer->inputs, axis, 0);
        const int64_t before = ulna_clamp_int(amount, 0, length);
        const int64_t cropped = -ulna_clamp_int(amount, -x->shape.dims[axis], 0);
        const int64_t kept = ulna_min_int(x->shape.dims[axis] - cropped, length - before);
        cpu_box border = inside;
        border.from = (cpu_box_side){layer->inputs[2]};
        border.lengths[axis] = before;
        ulna_cpu_add_box(boxes, &border);
        border.to.start += (before + kept) * border.to.strides[axis];
        border.lengths[axis] = length - before - kept;
        ulna_cpu_add_box(boxes, &border);
        inside.lengths[axis] = kept;
        inside.to.start += before * inside.to.strides[axis];
        inside.from.start += cropped * inside.from.strides[axis];
    }
    ulna_cpu_add_box(boxes, &inside);
}

static ulna_status supports_pad(const cpu_model *model, const ulna_layer *layer,
                                ulna_error *reason) {
    const ulna_tensor *value = layer->inputs[2];
    if (((const ulna_pad_desc *)layer->desc)->mode != ULNA_PAD_CONSTANT) {
        return ULNA_UNSUPPORTED;
    }
    if (value && !ulna_same_encoding(value, layer->inputs[0])) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "its constant is not encoded as its input is");
    }
    return ulna_cpu_supports_moving(model, layer, reason);
}

static ulna_status plan(const cpu_model *model, ulna_step *step, cpu_plan *plan,
                        ulna_error *error) {
    static void (*const describers[])(const ulna_layer *, cpu_boxes *) = {
        [ULNA_OP_TRANSPOSE] = transpose,
        [ULNA_OP_CONCAT] = parts,
        [ULNA_OP_SPLIT] = parts,
        [ULNA_OP_SLICE] = slice,
        [ULNA_OP_PAD] = pad,
        [ULNA_OP_TILE] = repeats,
        [ULNA_OP_BROADCAST] = repeats,
        [ULNA_OP_CHANNEL_SHUFFLE] = channel_shuffle,
        [ULNA_OP_SPACE_TO_DEPTH] = space_to_depth,
        [ULNA_OP_DEPTH_TO_SPACE] = depth_to_space,
    };
    return ulna_cpu_plan_boxes(model, step, plan, describers[step->layer->op], error);
}

#define MOVING(name, op, supports)                                                                 \
    const cpu_kind ulna_cpu_##name = {#name, op, supports, .plan = plan, .run = ulna_cpu_run_boxes}

MOVING(transpose, ULNA_OP_TRANSPOSE, ulna_cpu_supports_moving);
MOVING(concat, ULNA_OP_CONCAT, ulna_cpu_supports_moving);
MOVING(split, ULNA_OP_SPLIT, ulna_cpu_supports_moving);
MOVING(slice, ULNA_OP_SLICE, ulna_cpu_supports_moving);
MOVING(pad, ULNA_OP_PAD, supports_pad);
MOVING(tile, ULNA_OP_TILE, ulna_cpu_supports_moving);
MOVING(broadcast, ULNA_OP_BROADCAST, ulna_cpu_supports_moving);
MOVING(channel_shuffle, ULNA_OP_CHANNEL_SHUFFLE, ulna_cpu_supports_moving);
MOVING(space_to_depth, ULNA_OP_SPACE_TO_DEPTH, ulna_cpu_supports_moving);
MOVING(depth_to_space, ULNA_OP_DEPTH_TO_SPACE, ulna_cpu_supports_moving);
