#include "semantics/strided_copy.h"

#include "base/memory.h"
#include "base/sizes.h"
#include "semantics/axes.h"
#include "semantics/slicing.h"

#include <string.h>
#include <ulna/ops/blocks.h>

// The tensor, seen with these dimensions.
static ulna_strided_view dense_view(const ulna_tensor *tensor, int32_t rank, const int64_t *dims) {
    ulna_strided_view side = {tensor};
    for (int64_t axis = rank - 1, stride = 1; axis >= 0;
         stride = ulna_int_mul(stride, dims[axis--])) {
        side.strides[axis] = stride;
    }
    return side;
}

ulna_strided_copy ulna_copy_of(const ulna_shape *shape, const ulna_tensor *to,
                               const ulna_tensor *from) {
    ulna_strided_copy copy = {shape->rank, .to = dense_view(to, shape->rank, to->shape.dims),
                              .from = dense_view(from, shape->rank, from->shape.dims)};
    memcpy(copy.lengths, shape->dims, sizeof shape->dims);
    return copy;
}

static void add(ulna_copy_visitor visitor, const ulna_strided_copy *copy) {
    for (int32_t axis = 0; axis < copy->rank; axis++) {
        if (copy->lengths[axis] == 0) {
            return;
        }
    }
    visitor.visit(visitor.user, copy);
}

// Sees the input as `dims`, and gives output axis i the input's axis order[i].
static void add_permuted(ulna_copy_visitor visitor, const ulna_layer *layer, int32_t rank,
                         const int64_t *dims, const int32_t *order) {
    const ulna_strided_view input = dense_view(layer->inputs[0], rank, dims);
    ulna_strided_copy copy = {rank, .from = input};
    for (int32_t axis = 0; axis < rank; axis++) {
        copy.lengths[axis] = dims[order[axis]];
        copy.from.strides[axis] = input.strides[order[axis]];
    }
    copy.to = dense_view(layer->outputs[0], rank, copy.lengths);
    add(visitor, &copy);
}

int32_t ulna_transpose_source(const ulna_layer *layer, int32_t axis) {
    const ulna_tensor *given = layer->inputs[1];
    return ulna_axis_index(&layer->inputs[0]->shape,
                           given ? ulna_parameter_at(given, (size_t)axis) : -1 - axis);
}

static void transpose(const ulna_layer *layer, ulna_copy_visitor visitor) {
    const ulna_shape *shape = &layer->inputs[0]->shape;
    int32_t order[ULNA_MAX_RANK];
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        order[axis] = ulna_transpose_source(layer, axis);
    }
    add_permuted(visitor, layer, shape->rank, shape->dims, order);
}

static void channel_shuffle(const ulna_layer *layer, ulna_copy_visitor visitor) {
    const ulna_channel_shuffle_desc *desc = layer->desc;
    const ulna_shape *shape = &layer->inputs[0]->shape;
    const int32_t axis = ulna_axis_index(shape, desc->axis);
    const int64_t dims[] = {(int64_t)ulna_count_between(shape, 0, axis), desc->groups,
                            shape->dims[axis] / desc->groups, ulna_stride(shape, axis)};
    add_permuted(visitor, layer, 4, dims, (const int32_t[]){0, 2, 1, 3});
}

// Puts the axes in the order in which the target has them.
static ulna_strided_copy in_target_order(const ulna_strided_copy *copy) {
    ulna_strided_copy sorted = *copy;
    for (int32_t axis = 0; axis < copy->rank; axis++) {
        int32_t place = 0;
        for (int32_t other = 0; other < copy->rank; other++) {
            const int64_t difference = copy->to.strides[other] - copy->to.strides[axis];
            place += difference > 0 || (difference == 0 && other < axis);
        }
        sorted.lengths[place] = copy->lengths[axis];
        sorted.to.strides[place] = copy->to.strides[axis];
        sorted.from.strides[place] = copy->from.strides[axis];
    }
    return sorted;
}

// The copy has six axes: the batch, the block's row, the row within it, the block's column, the
// column within it, and the channel.
ulna_strided_copy ulna_copy_depth_blocks(const ulna_layer *layer, const ulna_strided_view *to,
                                         const ulna_strided_view *from) {
    const ulna_depth_blocks_desc *desc = layer->desc;
    const bool to_space = layer->op == ULNA_OP_DEPTH_TO_SPACE;
    const ulna_strided_view *spread = to_space ? to : from;
    const ulna_strided_view *deep = to_space ? from : to;
    const int64_t *dims = (to_space ? layer->inputs[0] : layer->outputs[0])->shape.dims;
    const int64_t side = desc->block_size;
    const int64_t channels = dims[3] / side / side;
    const int64_t *s = spread->strides;
    const int64_t *d = deep->strides;
    const int64_t pixel_stride = d[3] * (desc->channel_major ? 1 : channels);
    const int64_t channel_stride = d[3] * (desc->channel_major ? side * side : 1);
    const ulna_strided_view space = {.tensor = spread->tensor,
                                     .strides = {s[0], s[1] * side, s[1], s[2] * side, s[2], s[3]}};
    const ulna_strided_view depth = {
        .tensor = deep->tensor,
        .strides = {d[0], d[1], pixel_stride * side, d[2], pixel_stride, channel_stride}};
    const ulna_strided_copy copy = {.rank = 6,
                                    .lengths = {dims[0], dims[1], side, dims[2], side, channels},
                                    .to = to_space ? space : depth,
                                    .from = to_space ? depth : space};
    return in_target_order(&copy);
}

static void depth_blocks(const ulna_layer *layer, ulna_copy_visitor visitor) {
    const ulna_strided_view to = dense_view(layer->outputs[0], 4, layer->outputs[0]->shape.dims);
    const ulna_strided_view from = dense_view(layer->inputs[0], 4, layer->inputs[0]->shape.dims);
    const ulna_strided_copy copy = ulna_copy_depth_blocks(layer, &to, &from);
    add(visitor, &copy);
}

// Concat and Split, which differ only in direction.
static void parts(const ulna_layer *layer, ulna_copy_visitor visitor) {
    const bool joins = layer->op == ULNA_OP_CONCAT;
    const ulna_tensor *whole = joins ? layer->outputs[0] : layer->inputs[0];
    const int32_t axis =
        ulna_axis_index(&whole->shape, ((const ulna_axis_desc *)layer->desc)->axis);
    int64_t position = 0;
    for (size_t i = 0; i < (joins ? layer->input_count : layer->output_count); i++) {
        const ulna_tensor *part = joins ? layer->inputs[i] : layer->outputs[i];
        if (ulna_tensor_count(part)) {
            ulna_strided_copy copy =
                ulna_copy_of(&part->shape, joins ? whole : part, joins ? part : whole);
            ulna_strided_view *side = joins ? &copy.to : &copy.from;
            side->start = position * side->strides[axis];
            add(visitor, &copy);
            position += part->shape.dims[axis];
        }
    }
}

static void slice(const ulna_layer *layer, ulna_copy_visitor visitor) {
    ulna_strided_copy copy =
        ulna_copy_of(&layer->outputs[0]->shape, layer->outputs[0], layer->inputs[0]);
    for (int32_t axis = 0; axis < copy.rank; axis++) {
        ulna_take_span(&copy, axis, ulna_slice_span(layer->desc, layer->inputs, axis));
    }
    add(visitor, &copy);
}

static void strided_slice(const ulna_layer *layer, ulna_copy_visitor visitor) {
    const ulna_tensor *x = layer->inputs[0];
    ulna_slicing slicing;
    // It cannot fail, since the shape rule has passed.
    (void)ulna_find_slicing(layer->desc, layer->inputs, &slicing, NULL);
    ulna_strided_copy copy = {x->shape.rank, .from = dense_view(x, x->shape.rank, x->shape.dims)};
    for (int32_t axis = 0; axis < copy.rank; axis++) {
        const ulna_span span = ulna_span_of_bounds(slicing.bounds[axis], x->shape.dims[axis]);
        copy.lengths[axis] = span.count;
        ulna_take_span(&copy, axis, span);
    }
    copy.to = dense_view(layer->outputs[0], copy.rank, copy.lengths);
    add(visitor, &copy);
}

static void reverse(const ulna_layer *layer, ulna_copy_visitor visitor) {
    const ulna_tensor *x = layer->inputs[0];
    const unsigned reversed = ulna_listed_axes(&x->shape, layer->inputs[1]);
    ulna_strided_copy copy = ulna_copy_of(&x->shape, layer->outputs[0], x);
    for (int32_t axis = 0; axis < copy.rank; axis++) {
        if (reversed >> axis & 1) {
            ulna_take_span(&copy, axis, (ulna_span){.first = copy.lengths[axis] - 1, .step = -1});
        }
    }
    add(visitor, &copy);
}

// Tile and Broadcast: each axis is some repeats of the input's.
static void repeats(const ulna_layer *layer, ulna_copy_visitor visitor) {
    const ulna_shape *input = &layer->inputs[0]->shape;
    const ulna_shape *output = &layer->outputs[0]->shape;
    ulna_strided_copy copy = {2 * output->rank, .from = {layer->inputs[0]}};
    int64_t stride = 1;
    for (int32_t back = 1; back <= output->rank; back++) {
        const int64_t length = ulna_dim_from_end(input, back);
        const int32_t axis = copy.rank - (2 * back);
        copy.lengths[axis] = output->dims[output->rank - back] / length;
        copy.lengths[axis + 1] = length;
        copy.from.strides[axis + 1] = stride;
        stride *= length;
    }
    copy.to = dense_view(layer->outputs[0], copy.rank, copy.lengths);
    add(visitor, &copy);
}

ulna_padded_axis ulna_padded_axis_of(const ulna_tensor *const *inputs, int32_t axis) {
    const int64_t length = inputs[0]->shape.dims[axis];
    const int64_t before = ulna_pad_amount(inputs, axis, 0);
    const int64_t after = ulna_pad_amount(inputs, axis, 1);
    const int64_t first = -ulna_clamp_int(before, -length, 0);
    const int64_t kept = length - first + ulna_clamp_int(after, first - length, 0);
    return (ulna_padded_axis){first, kept, kept > 0 ? ulna_max_int(before, 0) : 0};
}

// Peels the two borders of each axis off the output, and copies the input to what remains.
static void pad(const ulna_layer *layer, ulna_copy_visitor visitor) {
    ulna_strided_copy inside =
        ulna_copy_of(&layer->outputs[0]->shape, layer->outputs[0], layer->inputs[0]);
    for (int32_t axis = 0; axis < inside.rank; axis++) {
        const ulna_padded_axis along = ulna_padded_axis_of(layer->inputs, axis);
        ulna_strided_copy border = inside;
        border.from = (ulna_strided_view){layer->inputs[2]};
        border.lengths[axis] = along.before;
        add(visitor, &border);
        border.to.start += (along.before + along.kept) * border.to.strides[axis];
        border.lengths[axis] = inside.lengths[axis] - along.before - along.kept;
        add(visitor, &border);
        inside.lengths[axis] = along.kept;
        inside.to.start += along.before * inside.to.strides[axis];
        inside.from.start += along.first * inside.from.strides[axis];
    }
    add(visitor, &inside);
}

// `copy` leads from the batched tensor to the spatial one. Its axes are the batch, then a block and
// a position in it for each spatial axis, then the rest. Each spatial axis from this one on is cut
// in up to three: the end of a block, whole blocks, and the start of one.
static void add_blocks(ulna_copy_visitor visitor, const ulna_layer *layer,
                       const ulna_strided_copy *copy, size_t spatial_axis) {
    if (spatial_axis == ulna_tensor_count(layer->inputs[1])) {
        const bool to_space = layer->op == ULNA_OP_BATCH_TO_SPACE;
        ulna_strided_copy directed = *copy;
        directed.to = to_space ? copy->to : copy->from;
        directed.from = to_space ? copy->from : copy->to;
        add(visitor, &directed);
        return;
    }
    const size_t blocks = 1 + (2 * spatial_axis);
    const size_t positions = blocks + 1;
    const int64_t side = ulna_parameter_at(layer->inputs[1], spatial_axis);
    const int64_t length = copy->to.tensor->shape.dims[1 + spatial_axis];
    const int64_t margin =
        layer->inputs[2] ? ulna_parameter_at(layer->inputs[2], 2 * spatial_axis) : 0;
    for (int64_t at = 0; at < length;) {
        const int64_t position = (margin + at) % side;
        ulna_strided_copy part = *copy;
        part.lengths[blocks] = position ? 1 : ulna_max_int((length - at) / side, 1);
        part.lengths[positions] = ulna_min_int(side - position, length - at);
        part.to.start += at * part.to.strides[positions];
        part.from.start += ((margin + at) / side * part.from.strides[blocks]) +
                           (position * part.from.strides[positions]);
        add_blocks(visitor, layer, &part, spatial_axis + 1);
        at += part.lengths[blocks] * part.lengths[positions];
    }
}

static void batch_blocks(const ulna_layer *layer, ulna_copy_visitor visitor) {
    const bool to_space = layer->op == ULNA_OP_BATCH_TO_SPACE;
    const ulna_tensor *spatial = to_space ? layer->outputs[0] : layer->inputs[0];
    const ulna_tensor *batched = to_space ? layer->inputs[0] : layer->outputs[0];
    const int64_t count = (int64_t)ulna_tensor_count(batched);
    if (!to_space && ulna_tensor_count(spatial) < (size_t)count) {
        const ulna_strided_copy zeros = {
            .rank = 1, .lengths = {count}, .to = {.tensor = batched, .strides = {1}}};
        add(visitor, &zeros);
    }
    if (!ulna_tensor_count(spatial)) {
        return;
    }
    const int32_t last = (int32_t)ulna_tensor_count(layer->inputs[1]);
    const ulna_strided_copy whole = ulna_copy_of(&spatial->shape, spatial, batched);
    ulna_strided_copy copy = whole;
    copy.rank = (2 * last) + 2;
    copy.lengths[copy.rank - 1] = whole.to.strides[last];
    copy.to.strides[copy.rank - 1] = copy.from.strides[copy.rank - 1] = 1;
    int64_t position_stride = whole.lengths[0] * whole.from.strides[0];
    for (size_t axis = (size_t)last; axis > 0; axis--) {
        const int64_t side = ulna_parameter_at(layer->inputs[1], axis - 1);
        copy.to.strides[2 * axis] = whole.to.strides[axis];
        copy.to.strides[(2 * axis) - 1] = whole.to.strides[axis] * side;
        copy.from.strides[2 * axis] = position_stride;
        copy.from.strides[(2 * axis) - 1] = whole.from.strides[axis];
        position_stride *= side;
    }
    add_blocks(visitor, layer, &copy, 0);
}

static void (*const describers[])(const ulna_layer *, ulna_copy_visitor) = {
    [ULNA_OP_TRANSPOSE] = transpose,
    [ULNA_OP_CONCAT] = parts,
    [ULNA_OP_SPLIT] = parts,
    [ULNA_OP_SLICE] = slice,
    [ULNA_OP_STRIDED_SLICE] = strided_slice,
    [ULNA_OP_PAD] = pad,
    [ULNA_OP_TILE] = repeats,
    [ULNA_OP_BROADCAST] = repeats,
    [ULNA_OP_REVERSE] = reverse,
    [ULNA_OP_CHANNEL_SHUFFLE] = channel_shuffle,
    [ULNA_OP_SPACE_TO_BATCH] = batch_blocks,
    [ULNA_OP_BATCH_TO_SPACE] = batch_blocks,
    [ULNA_OP_SPACE_TO_DEPTH] = depth_blocks,
    [ULNA_OP_DEPTH_TO_SPACE] = depth_blocks,
};

bool ulna_is_strided_copy(const ulna_layer *layer) {
    if (layer->op == ULNA_OP_PAD) {
        return ((const ulna_pad_desc *)layer->desc)->mode == ULNA_PAD_CONSTANT;
    }
    return (size_t)layer->op < ULNA_COUNT_OF(describers) && describers[layer->op];
}

void ulna_visit_copies(const ulna_layer *layer, ulna_copy_visitor visitor) {
    describers[layer->op](layer, visitor);
}

ulna_status ulna_check_movable(const ulna_layer *layer, ulna_error *reason) {
    const ulna_tensor *x = layer->inputs[0];
    if (ulna_type_bits(x->type) % 8 || x->quantization.count ||
        !ulna_same_encoding(x, layer->outputs[0])) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "its elements cannot be moved as whole bytes");
    }
    return ULNA_OK;
}

int64_t ulna_update_start(const ulna_tensor *const *inputs) {
    const ulna_shape *whole = &inputs[0]->shape;
    int64_t start = 0;
    for (int32_t axis = 0; axis < whole->rank; axis++) {
        const int64_t room = whole->dims[axis] - inputs[1]->shape.dims[axis];
        start = (start * whole->dims[axis]) +
                ulna_clamp_int(ulna_parameter_at(inputs[2], (size_t)axis), 0, room);
    }
    return start;
}

ulna_span ulna_triangle_row(const ulna_triangle_desc *desc, const ulna_tensor *const *inputs,
                            int64_t row) {
    const int64_t diagonal = inputs[1] ? ulna_parameter_at(inputs[1], 0) : 0;
    const int64_t width = ulna_last_dim(inputs[0]);
    const int64_t own = row % ulna_dim_from_end(&inputs[0]->shape, 2);
    const int64_t cut = ulna_clamp_int(ulna_int_add(own + !desc->upper, diagonal), 0, width);
    return (ulna_span){
        .first = desc->upper ? cut : 0, .step = 1, .count = desc->upper ? width - cut : cut};
}
