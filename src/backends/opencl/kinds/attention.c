// Attention of floats.
#include "backends/opencl/kernels/attention.h"
#include "backends/opencl/kinds/kinds.h"
#include "backends/opencl/kinds/sharing.h"

#include <math.h>
#include <ulna/ops/attention.h>

enum { QUERIES, KEYS, VALUES, MASK, OFFSET };
enum { SHORT_SLICE = 8, LONG_SLICE = 16 };

static ulna_status supports(const opencl_model *model, const ulna_layer *layer,
                            ulna_error *reason) {
    (void)model;
    const ulna_tensor *const *inputs = layer->inputs;
    if (!opencl_maps_floats(layer)) {
        return ULNA_UNSUPPORTED;
    }
    if (inputs[KEYS]->type != inputs[QUERIES]->type ||
        inputs[VALUES]->type != inputs[QUERIES]->type) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "its queries, keys and values differ in type");
    }
    if (inputs[MASK] && inputs[MASK]->type != ULNA_BOOL && !opencl_is_float(inputs[MASK])) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "its mask is not bool, float32 or float16");
    }
    return ULNA_OK;
}

typedef struct headed {
    size_t heads, length, depth;
    head_strides strides;
} headed;

static headed headed_of(const ulna_tensor *tensor, int32_t packed_heads) {
    const ulna_shape *shape = &tensor->shape;
    const bool is_packed = shape->rank == 3;
    const size_t heads = (size_t)(is_packed ? packed_heads : shape->dims[1]);
    const size_t length = (size_t)shape->dims[shape->rank - 2];
    const size_t row = ulna_row_length(tensor);
    const size_t depth = is_packed ? row / heads : row;
    const size_t head_stride = is_packed ? depth : length * depth;
    // A size of 1 may stretch.
    const head_strides strides = {shape->dims[0] == 1 ? 0 : (int)(heads * length * depth),
                                  heads == 1 ? 0 : (int)head_stride, length == 1 ? 0 : (int)row};
    return (headed){heads, length, depth, strides};
}

static void describe_masking(const ulna_layer *layer, attention_parameters *p) {
    const ulna_tensor *mask = layer->inputs[MASK];
    const ulna_tensor *offset = layer->inputs[OFFSET];
    int *const strides[] = {&p->mask_key_stride, &p->mask.token, &p->mask.head, &p->mask.batch};
    size_t stride = 1;
    for (int32_t back = 0; mask && back < mask->shape.rank; back++) {
        const size_t dim = (size_t)mask->shape.dims[mask->shape.rank - 1 - back];
        *strides[back] = dim == 1 ? 0 : (int)stride;
        stride *= dim;
    }
    const float hidden_score = ((const ulna_attention_desc *)layer->desc)->hidden_score;
    p->hidden_score = hidden_score != 0 ? hidden_score : -INFINITY;
    p->has_mask = mask != NULL;
    p->is_mask_bool = mask && mask->type == ULNA_BOOL;
    p->is_causal = ((const ulna_attention_desc *)layer->desc)->causal;
    p->offset_size = offset ? (int)ulna_type_bits(offset->type) / 8 : 0;
    p->offset_stride = offset && ulna_tensor_count(offset) > 1;
}

static ulna_status plan(opencl_planner *planner) {
    const ulna_layer *layer = planner->layer;
    const ulna_attention_desc *desc = layer->desc;
    const ulna_tensor *const *inputs = layer->inputs;
    const headed queries = headed_of(inputs[QUERIES], desc->query_heads);
    const headed keys = headed_of(inputs[KEYS], desc->key_value_heads);
    const headed values = headed_of(inputs[VALUES], desc->key_value_heads);
    const headed output = headed_of(layer->outputs[0], desc->query_heads);
    const int lanes = ulna_opencl_lanes(planner, keys.depth | values.depth, 4);
    const size_t vectors = values.depth / (size_t)lanes;
    const size_t slice = lanes > 1 && vectors > SHORT_SLICE ? LONG_SLICE : SHORT_SLICE;
    const size_t slices = ulna_divide_up(vectors, slice);
    const size_t tasks = ulna_tensor_count(layer->outputs[0]) / values.depth * slices;
    opencl_call call = {&ulna_opencl_attention_cl};
    attention_parameters p = {
        // A part should have a few blocks of keys, as it has a whole slice to combine.
        .sharing = ulna_opencl_share(planner, &call, tasks, values.length / 2, false),
        .query_count = ulna_opencl_divisor(output.length),
        .slices = ulna_opencl_divisor(slices),
        .heads = ulna_opencl_divisor(output.heads),
        .heads_per_key =
            ulna_opencl_divisor(output.heads / ulna_max_size(keys.heads, values.heads)),
        .queries = queries.strides,
        .keys = keys.strides,
        .values = values.strides,
        .output = output.strides,
        .key_count = (int)values.length,
        .depth = (int)keys.depth,
        .value_depth = (int)values.depth,
        .scale = desc->scale != 0 ? desc->scale : 1 / sqrtf(fmaxf((float)keys.depth, 1)),
        .softcap = desc->softcap,
    };
    describe_masking(layer, &p);
    ulna_opencl_define(&call, "SLICE", (int64_t)slice);
    ulna_opencl_define_type(&call, "INPUT", inputs[QUERIES]->type);
    ulna_opencl_define_type(&call, "MASK", inputs[inputs[MASK] ? MASK : QUERIES]->type);
    ulna_opencl_set_parameters(&call, &p, sizeof p);
    for (size_t input = QUERIES; input <= OFFSET; input++) {
        opencl_pass(&call, ulna_opencl_input(planner, layer, input));
    }
    ulna_opencl_add_epilogue(planner, &call, lanes);
    return ulna_opencl_launch(planner, &call);
}

const opencl_kind ulna_opencl_attention = {"attention", ULNA_OP_ATTENTION, true,
                                           .supports = supports, .plan = plan};
