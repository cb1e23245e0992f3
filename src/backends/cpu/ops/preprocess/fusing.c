// Finds the layers of preprocess.h around a Resize. Planning relies on all that is proved here.
#include "backends/cpu/ops/preprocess/preprocess.h"
#include "backends/cpu/registry.h"

#include <ulna/ops.h>

typedef struct growth {
    const cpu_fuser *fuser;
    const ulna_layer *layers[CPU_MOST_PREPROCESSING];
    size_t count;
} growth;

static bool is_pixel_bytes(const ulna_tensor *tensor) {
    return tensor->type == ULNA_UINT8 && !ulna_is_quantized(tensor);
}

static bool fits_planes(const ulna_tensor *tensor) {
    const bool has_bytes =
        cpu_is_8_bits(tensor) && (!ulna_is_quantized(tensor) ||
                                  (cpu_has_one_scale(tensor) && cpu_has_moderate_scale(tensor)));
    return (has_bytes || tensor->type == ULNA_FLOAT32) && tensor->shape.rank > 0;
}

// Whether it is free, and reads only pictures and constants.
static bool is_candidate(const growth *g, const ulna_layer *layer) {
    bool is = g->count < CPU_MOST_PREPROCESSING && ulna_cpu_is_free(g->fuser, layer) &&
              layer->output_count == 1 && layer->input_count > 0 && layer->inputs[0] &&
              fits_planes(layer->outputs[0]);
    for (size_t i = 0; is && i < layer->input_count; i++) {
        const ulna_tensor *input = layer->inputs[i];
        const bool is_picture = layer->op == ULNA_OP_CONCAT || input == cpu_picture_input(layer);
        is = is_picture ? !input->is_constant && fits_planes(input) &&
                              input->shape.rank == cpu_picture_input(layer)->shape.rank
                        : !input || input->is_constant;
    }
    return is;
}

static bool has_few_channels(const ulna_tensor *tensor, const cpu_picture_axes *axes) {
    const int64_t channels = cpu_size_along(tensor, axes, CPU_CHANNEL);
    return channels >= 1 && channels <= CPU_MOST_PLANES;
}

// Whether the position along it is the same for every pixel.
static bool is_fixed_axis(const ulna_layer *layer, const cpu_picture_axes *axes, int32_t listed) {
    const int32_t axis = ulna_axis_index(&layer->outputs[0]->shape, listed);
    return axis != axes->of[CPU_IMAGE] && axis != axes->of[CPU_ROW] && axis != axes->of[CPU_COLUMN];
}

static bool gathers_channels(const ulna_layer *layer, const cpu_picture_axes *axes) {
    const ulna_gather_desc *desc = layer->desc;
    const ulna_shape *shape = &layer->inputs[0]->shape;
    const ulna_tensor *indexes = layer->inputs[1];
    const int64_t length = shape->dims[ulna_axis_index(shape, desc->axis)];
    bool does = !desc->batch_dims && indexes->shape.rank == 1 && length <= CPU_MOST_PLANES &&
                (indexes->type == ULNA_INT32 || indexes->type == ULNA_INT64) &&
                indexes->shape.dims[0] <= CPU_MOST_PLANES && is_fixed_axis(layer, axes, desc->axis);
    for (size_t i = 0; does && i < ulna_tensor_count(indexes); i++) {
        does = ulna_parameter_at(indexes, i) >= -length && ulna_parameter_at(indexes, i) < length;
    }
    return does;
}

static bool picks_elements(const ulna_layer *layer, const cpu_picture_axes *axes) {
    return layer->op == ULNA_OP_SLICE || layer->op == ULNA_OP_REVERSE ||
           layer->op == ULNA_OP_TRANSPOSE ||
           (layer->op == ULNA_OP_GATHER && gathers_channels(layer, axes));
}

// A byte's offset must stay the sum of one for its row and one for its column.
static bool moves_bytes(const ulna_layer *layer, const cpu_picture_axes *axes) {
    const int32_t column = axes->of[CPU_COLUMN];
    if (layer->op == ULNA_OP_RESIZE) {
        const ulna_resize_desc *desc = layer->desc;
        return desc->interpolation == ULNA_SAMPLE_NEAREST && desc->coordinates != ULNA_CROP &&
               (column == CPU_NO_AXIS ||
                (column != axes->of[CPU_ROW] && column != axes->of[CPU_IMAGE]));
    }
    if (layer->op == ULNA_OP_CONCAT) {
        return is_fixed_axis(layer, axes, ((const ulna_axis_desc *)layer->desc)->axis);
    }
    return cpu_only_reshapes(layer) || picks_elements(layer, axes);
}

// Whether a constant has one value, or one for each channel, and enlarges nothing.
static bool is_for_channels(const ulna_tensor *constant, const ulna_tensor *x,
                            const cpu_picture_axes *axes) {
    const int32_t missing = x->shape.rank - constant->shape.rank;
    bool is = missing >= 0;
    for (int32_t axis = 0; is && axis < constant->shape.rank; axis++) {
        const int64_t size = constant->shape.dims[axis];
        is = size == 1 ||
             (axis + missing == axes->of[CPU_CHANNEL] && size == x->shape.dims[axis + missing]);
    }
    return is;
}

static bool mixes_channels(const ulna_layer *layer, const cpu_picture_axes *axes) {
    const ulna_matmul_desc *desc = layer->desc;
    const ulna_tensor *weights = layer->inputs[1];
    const ulna_tensor *bias = layer->inputs[2];
    return cpu_is_float32(layer, 1) && !desc->transpose_a && weights->shape.rank == 2 &&
           ulna_type_is_float(weights->type) &&
           (!bias || (ulna_type_is_float(bias->type) &&
                      ulna_shape_count(&bias->shape) == ulna_last_dim(layer->outputs[0]))) &&
           axes->of[CPU_CHANNEL] == layer->inputs[0]->shape.rank - 1;
}

static bool works_on_pixels(const growth *g, const ulna_layer *layer,
                            const cpu_picture_axes *axes) {
    const ulna_tensor *x = cpu_picture_input(layer);
    const ulna_tensor *y = layer->outputs[0];
    switch (layer->op) {
    case ULNA_OP_UNARY:
        return cpu_is_float32(layer, 1);
    case ULNA_OP_BINARY:
        return cpu_is_float32(layer, 2) &&
               is_for_channels(layer->inputs[x == layer->inputs[0] ? 1 : 0], x, axes) &&
               g->fuser->model->kernels.binary(((const ulna_binary_desc *)layer->desc)->function,
                                               &(cpu_pairs){0});
    case ULNA_OP_MATMUL:
        return mixes_channels(layer, axes);
    case ULNA_OP_CAST:
        return x->type == ULNA_FLOAT32 || y->type == ULNA_FLOAT32;
    case ULNA_OP_BITCAST:
        return x->type == y->type;
    default:
        return layer->op == ULNA_OP_CONVERT;
    }
}

static bool pads_borders(const ulna_layer *layer, const cpu_picture_axes *axes) {
    const ulna_tensor *x = layer->inputs[0];
    bool does = layer->op == ULNA_OP_PAD &&
                ((const ulna_pad_desc *)layer->desc)->mode == ULNA_PAD_CONSTANT &&
                !ulna_is_quantized(x) &&
                (!layer->inputs[2] || ulna_same_encoding(x, layer->inputs[2]));
    for (int32_t i = 0; does && i < 2 * x->shape.rank; i++) {
        const int64_t amount = ulna_pad_amount(layer->inputs, i / 2, (size_t)i % 2);
        does = !amount ||
               (amount > 0 && (i / 2 == axes->of[CPU_ROW] || i / 2 == axes->of[CPU_COLUMN]));
    }
    return does;
}

static void take_moves(growth *g, const ulna_tensor *bytes, cpu_picture_axes axes) {
    const ulna_layer *layer = bytes->producer;
    if (bytes->reader_count != 1 || !is_candidate(g, layer) || !moves_bytes(layer, &axes) ||
        !is_pixel_bytes(layer->inputs[0]) || !ulna_cpu_axes_before(layer, &axes)) {
        return;
    }
    g->layers[g->count++] = layer;
    for (size_t i = 0; i < (layer->op == ULNA_OP_CONCAT ? layer->input_count : 1); i++) {
        take_moves(g, layer->inputs[i], axes);
    }
}

// Back to the bytes, if the channels have an axis to themselves all the way. Else NULL.
static const ulna_tensor *take_earlier(growth *g, const ulna_tensor *x, cpu_picture_axes *axes) {
    while (x->type == ULNA_FLOAT32) {
        const ulna_layer *layer = x->producer;
        if (x->reader_count != 1 || !is_candidate(g, layer) ||
            !(works_on_pixels(g, layer, axes) || picks_elements(layer, axes) ||
              cpu_only_reshapes(layer))) {
            return NULL;
        }
        const int64_t channels = cpu_size_along(x, axes, CPU_CHANNEL);
        x = cpu_picture_input(layer);
        if (!ulna_cpu_axes_before(layer, axes) || !has_few_channels(x, axes) ||
            (cpu_only_reshapes(layer) && cpu_size_along(x, axes, CPU_CHANNEL) != channels)) {
            return NULL;
        }
        g->layers[g->count++] = layer;
    }
    return is_pixel_bytes(x) ? x : NULL;
}

static void take_later(growth *g, const ulna_tensor *y, cpu_picture_axes axes) {
    for (bool is_padded = false;; y = y->reader->outputs[0]) {
        const ulna_layer *layer = ulna_cpu_sole_reader(g->fuser, y);
        if (!is_candidate(g, layer) || cpu_picture_input(layer) != y) {
            return;
        }
        const bool pads = !is_padded && pads_borders(layer, &axes);
        const bool moves =
            is_padded ? layer->op == ULNA_OP_TRANSPOSE : picks_elements(layer, &axes);
        if (!pads && !moves && !works_on_pixels(g, layer, &axes)) {
            return;
        }
        ulna_cpu_axes_after(layer, &axes);
        if (!has_few_channels(layer->outputs[0], &axes)) {
            return;
        }
        is_padded |= pads;
        g->layers[g->count++] = layer;
    }
}

// Where a picture grows, `resize` is several times as fast, since it blends each row of the input
// only once. It takes a Cast before the layer, and two layers after it. Only the kernel for three
// interleaved channels makes up for that by the passes that it saves.
static bool is_worthwhile(const ulna_layer *resize, size_t earlier, size_t later) {
    const ulna_tensor *x = resize->inputs[0];
    const int64_t count = ulna_shape_count(&x->typical_shape);
    const bool grows = count >= 0 && ulna_shape_count(&resize->outputs[0]->typical_shape) > count;
    return !grows || earlier > (x->type == ULNA_FLOAT32) || (ulna_last_dim(x) == 3 && later > 2);
}

void ulna_cpu_fuse_preprocessing(cpu_fuser *fuser, const ulna_layer *layer) {
    const ulna_resize_desc *desc = layer->desc;
    growth g = {fuser, {layer}, 1};
    cpu_picture_axes axes;
    if (layer->op != ULNA_OP_RESIZE || desc->interpolation != ULNA_SAMPLE_LINEAR ||
        desc->antialias || desc->coordinates == ULNA_CROP || !is_candidate(&g, layer) ||
        !ulna_same_encoding(layer->inputs[0], layer->outputs[0]) ||
        !ulna_cpu_axes_at_resize(layer, &axes) || !has_few_channels(layer->inputs[0], &axes)) {
        return;
    }
    cpu_picture_axes source_axes = axes;
    const ulna_tensor *bytes = take_earlier(&g, layer->inputs[0], &source_axes);
    if (!bytes) {
        return;
    }
    take_moves(&g, bytes, source_axes);
    const size_t up_to_resize = g.count;
    take_later(&g, layer->outputs[0], axes);
    if (is_worthwhile(layer, up_to_resize - 1, g.count - up_to_resize)) {
        ulna_cpu_fuse(fuser, g.layers, g.count, &ulna_cpu_preprocess);
    }
}
