// Attention of floats.
#include "backends/opencl/kernels/attention.h"
#include "backends/opencl/fusion/views.h"
#include "backends/opencl/ops/sharing.h"
#include "backends/opencl/registry.h"

#include <math.h>
#include <ulna/ops/attention.h>

enum { QUERIES, KEYS, VALUES, MASK, OFFSET };
enum { SHORT_SLICE = 8, LONG_SLICE = 16 };

// A warp on the matrix units has 16 queries, and all their channels in registers. Fewer queries do
// better to share out the keys.
enum { FEWEST_TILED_QUERIES = 4, MOST_TILED_DEPTH = 128 };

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

// The sizes and strides of a tensor with heads, packed or not.
typedef struct head_layout {
    size_t heads, length, depth;
    head_strides strides;
} head_layout;

// `strides` are those of the tensor's axes.
static head_layout layout_of(const ulna_tensor *tensor, int32_t packed_heads,
                             const int64_t *strides) {
    const ulna_shape *shape = &tensor->shape;
    const bool is_packed = shape->rank == 3;
    const size_t heads = (size_t)(is_packed ? packed_heads : shape->dims[1]);
    const size_t length = (size_t)shape->dims[shape->rank - 2];
    const size_t depth = ulna_row_length(tensor) / (is_packed ? heads : 1);
    const int head_stride = is_packed ? (int)depth : (int)strides[1];
    // A size of 1 may stretch.
    return (head_layout){heads,
                         length,
                         depth,
                         {shape->dims[0] == 1 ? 0 : (int)strides[0], heads == 1 ? 0 : head_stride,
                          length == 1 ? 0 : (int)strides[shape->rank - 2]}};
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

// A layer at known shapes. The parameters lack the division of the work.
typedef struct problem {
    attention_parameters p;
    opencl_place places[VALUES + 1];
    size_t batch_heads;
    size_t alignment; // the depths, starts and strides of queries, keys and values, or-ed together
} problem;

static ulna_status read_problem(const opencl_planner *planner, problem *sized) {
    const ulna_layer *layer = planner->layer;
    const ulna_attention_desc *desc = layer->desc;
    head_layout operands[VALUES + 1];
    opencl_view view;
    for (size_t i = QUERIES; i <= VALUES; i++) {
        ULNA_TRY(ulna_opencl_view(planner, i, &view));
        operands[i] =
            layout_of(layer->inputs[i], i == QUERIES ? desc->query_heads : desc->key_value_heads,
                      view.strides);
        const head_strides strides = operands[i].strides;
        sized->places[i] = view.place;
        sized->alignment |= operands[i].depth | (size_t)view.start |
                            (size_t)(strides.batch | strides.head | strides.token);
    }
    const ulna_shape *shape = &layer->outputs[0]->shape;
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        view.strides[axis] = (int64_t)ulna_count_between(shape, axis + 1, shape->rank);
    }
    const head_layout output = layout_of(layer->outputs[0], desc->query_heads, view.strides);
    const size_t depth = operands[KEYS].depth;
    sized->batch_heads = (size_t)shape->dims[0] * output.heads;
    sized->p = (attention_parameters){
        .query_count = ulna_opencl_divisor(output.length),
        .heads = ulna_opencl_divisor(output.heads),
        .heads_per_key = ulna_opencl_divisor(
            output.heads / ulna_max_size(operands[KEYS].heads, operands[VALUES].heads)),
        .queries = operands[QUERIES].strides,
        .keys = operands[KEYS].strides,
        .values = operands[VALUES].strides,
        .output = output.strides,
        .key_count = (int)operands[VALUES].length,
        .depth = (int)depth,
        .value_depth = (int)operands[VALUES].depth,
        .scale = desc->scale != 0 ? desc->scale : 1 / sqrtf(fmaxf((float)depth, 1)),
        .softcap = desc->softcap,
    };
    describe_masking(layer, &sized->p);
    return ULNA_OK;
}

static void share_queries(const opencl_planner *planner, const problem *sized, int lanes,
                          attention_parameters *p, opencl_call *call) {
    const size_t vectors = (size_t)(p->value_depth / lanes);
    const bool has_room = lanes > 1 && !planner->model->device->is_mobile;
    const size_t slice = has_room && vectors > SHORT_SLICE ? LONG_SLICE : SHORT_SLICE;
    const size_t slices = ulna_divide_up(vectors, slice);
    const size_t tasks = sized->batch_heads * (size_t)p->query_count.value * slices;
    call->source = &ulna_opencl_attention_cl;
    // A part should have several keys, as it has a whole slice to combine.
    p->sharing = ulna_opencl_share(planner, call, tasks, (size_t)p->key_count / 2, false);
    p->slices = ulna_opencl_divisor(slices);
    ulna_opencl_define(call, "SLICE", (int64_t)slice);
}

// The first choice is the portable kernel. The others are for matrix units.
static const struct tile {
    size_t warps, keys, splits;
} tiles[] = {{0}, {4, 64, 1}, {4, 32, 1}, {4, 16, 1}, {8, 32, 1}, {4, 32, 2}, {4, 16, 2}};

static size_t pack_of(const opencl_planner *planner) {
    return planner->layer->inputs[QUERIES]->type == ULNA_FLOAT16 ? 8 : 4;
}

static size_t padded_packs(const opencl_planner *planner, int depth) {
    return ulna_round_up((size_t)depth / pack_of(planner), 4);
}

static void tile_queries(const opencl_planner *planner, const problem *sized, struct tile tile,
                         attention_parameters *p, opencl_call *call) {
    const size_t slices =
        ulna_divide_up((size_t)p->query_count.value, 16 * tile.warps / tile.splits);
    p->slices = ulna_opencl_divisor(slices);
    call->source = &ulna_opencl_nvidia_attention_cl;
    call->groups = sized->batch_heads * slices;
    call->group_size = 32 * tile.warps;
    call->needs_whole_group = true;
    ulna_opencl_define(call, "WARPS", (int64_t)tile.warps);
    ulna_opencl_define(call, "SPLITS", (int64_t)tile.splits);
    ulna_opencl_define(call, "KEYS", (int64_t)tile.keys);
    ulna_opencl_define(call, "KEY_PACKS", (int64_t)padded_packs(planner, p->depth));
    ulna_opencl_define(call, "VALUE_PACKS", (int64_t)padded_packs(planner, p->value_depth));
    ulna_opencl_define(call, "WEIGHT_SIZE", (int64_t)(16 / pack_of(planner)));
    ulna_opencl_define(call, "ADJUSTED", p->has_mask || p->softcap != 0);
}

static void describe(const opencl_planner *planner, const void *described, size_t choice,
                     opencl_call *call) {
    const problem *sized = described;
    const ulna_tensor *const *inputs = planner->layer->inputs;
    const int lanes = ulna_opencl_lanes(planner, sized->alignment, 4);
    attention_parameters p = sized->p;
    call->stores_last = true;
    if (choice) {
        tile_queries(planner, sized, tiles[choice], &p, call);
    } else {
        share_queries(planner, sized, lanes, &p, call);
    }
    ulna_opencl_define_type(call, "INPUT", inputs[QUERIES]->type);
    ulna_opencl_define_type(call, "MASK", inputs[inputs[MASK] ? MASK : QUERIES]->type);
    ulna_opencl_set_parameters(call, &p, sizeof p);
    for (size_t input = QUERIES; input <= OFFSET; input++) {
        opencl_pass(call, input <= VALUES ? sized->places[input]
                                          : ulna_opencl_input(planner, planner->layer, input));
    }
    ulna_opencl_add_epilogue(planner, call, lanes);
}

// Less than the portable kernel's 1 for any tile that can be used.
static double tile_cost(const opencl_planner *planner, const problem *sized, struct tile tile) {
    const attention_parameters *p = &sized->p;
    const size_t pack = pack_of(planner);
    const size_t line = padded_packs(planner, p->depth) + padded_packs(planner, p->value_depth) + 2;
    const bool fits =
        planner->model->matrix_units && p->query_count.value >= FEWEST_TILED_QUERIES &&
        p->depth > 0 && ulna_max_int(p->depth, p->value_depth) <= MOST_TILED_DEPTH &&
        sized->alignment % pack == 0 && ulna_opencl_lanes(planner, sized->alignment, 4) == 4 &&
        tile.keys >= 4 * pack &&
        2 * tile.keys * tile.splits * line * 16 <= planner->model->device->local_memory;
    if (!fits) {
        return INFINITY;
    }
    // As timed on Hopper: while compute units are idle, it is best to split the keys. Once all are
    // full, halves do best to share a step between many warps, and float32 to save registers. In
    // between, long steps wait least often.
    const size_t queries = (size_t)p->query_count.value;
    const size_t groups = sized->batch_heads * ulna_divide_up(queries, 64);
    const size_t units = planner->model->device->units;
    if (tile.splits > 1) {
        return 2 * groups <= units ? 0 : 0.5;
    }
    const bool suits_full = pack == 8 ? tile.warps == 8 && queries > 64 : tile.keys == 16;
    return groups > 4 * units && suits_full ? 0 : (double)tile.warps / (double)tile.keys;
}

static ulna_status plan(opencl_planner *planner) {
    problem sized = {0};
    ULNA_TRY(read_problem(planner, &sized));
    opencl_choices choices = {describe, &sized, ULNA_COUNT_OF(tiles), {1}};
    for (size_t i = 1; i < choices.count; i++) {
        choices.costs[i] = tile_cost(planner, &sized, tiles[i]);
    }
    return ulna_opencl_launch_best(planner, &choices);
}

const opencl_implementation ulna_opencl_attention = {
    .name = "attention",
    .op = ULNA_OP_ATTENTION,
    .has_epilogue = true,
    .supports = supports,
    .plan = plan,
};
