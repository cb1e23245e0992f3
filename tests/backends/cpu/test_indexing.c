// Gathers, scatters and the other layers whose positions come from data, on `cpu`.
#include "backends/cpu/harness.h"

#include <math.h>

static ulna_tensor_info draw_info(trial *t) {
    static const ulna_type types[] = {ULNA_INT8,  ULNA_INT32,   ULNA_FLOAT32, ULNA_INT64,
                                      ULNA_UINT8, ULNA_FLOAT64, ULNA_INT16};
    t->tolerance = 0;
    return (ulna_tensor_info){
        types[t->round % 7],
        *SHAPE(draw(t, 1, 3), draw_size(t, 6, 12), draw_size(t, 20, 20), draw_channels(t, 80))};
}

// Index i is into an axis of lengths[i % depth].
static const ulna_tensor *draw_indexes(trial *t, const ulna_shape *shape, const int64_t *lengths,
                                       size_t depth) {
    const ulna_tensor_info info = {draw_flag(t) ? ULNA_INT32 : ULNA_INT64, *shape};
    const ulna_tensor *indices = draw_input(t, &info);
    void *data = t->inputs[t->input_count - 1].data;
    for (size_t i = 0; i < (size_t)ulna_shape_count(shape); i++) {
        const int32_t index =
            draw(t, (int32_t)-lengths[i % depth], (int32_t)lengths[i % depth] - 1);
        if (info.type == ULNA_INT32) {
            ((int32_t *)data)[i] = index;
        } else {
            ((int64_t *)data)[i] = index;
        }
    }
    return indices;
}

// The leading axes of `x`, and then few indexes or more than a task takes.
static ulna_shape draw_list_shape(trial *t, const ulna_shape *x, int32_t batch_dims) {
    ulna_shape shape = *x;
    shape.rank = batch_dims + 1;
    shape.dims[batch_dims] = t->round % 5 == 4 ? 530 : draw_size(t, 20, 30);
    return shape;
}

static const ulna_tensor *gather(trial *t) {
    const ulna_tensor_info info = draw_info(t);
    ulna_gather_desc desc = {draw(t, 0, 3)};
    desc.batch_dims = draw_flag(t) ? 0 : draw(t, 0, desc.axis);
    const ulna_shape shape = draw_list_shape(t, &info.shape, desc.batch_dims);
    const ulna_tensor *x = draw_input(t, &info);
    return ulna_add_gather(t->network, NULL, x,
                           draw_indexes(t, &shape, &info.shape.dims[desc.axis], 1), &desc);
}

static const ulna_tensor *gather_scaled(trial *t) {
    static const ulna_type types[] = {ULNA_INT4, ULNA_UINT4, ULNA_INT8, ULNA_UINT8};
    enum { ROWS = 9, WIDEST = 150 };
    float scales[ROWS * WIDEST];
    int32_t zero_points[ROWS * WIDEST];
    ulna_tensor_info info = {types[t->round % 4], *SHAPE(ROWS, draw(t, 2, WIDEST))};
    const ulna_gather_desc desc = {t->round % 5 == 4};
    const int32_t block = draw_flag(t) ? 32 * draw(t, 0, 2) : draw(t, 2, 50);
    const int32_t axis = block ? t->round % 7 > 0 : desc.axis;
    const int64_t length = info.shape.dims[axis];
    const size_t count =
        (size_t)(block ? (length + block - 1) / block * info.shape.dims[1 - axis] : length);
    for (size_t i = 0; i < count; i++) {
        const ulna_quantization own = draw_quantization(t, info.type, 1);
        scales[i] = own.scale;
        zero_points[i] = own.zero_point;
    }
    info.quantization = (ulna_quantization){.count = count,
                                            .scales = scales,
                                            .zero_points = zero_points,
                                            .axis = axis,
                                            .block_size = block};
    t->tolerance = 0;
    const ulna_tensor *table = draw_constant(t, &info);
    const ulna_tensor *indices =
        draw_indexes(t, SHAPE(2, draw_size(t, 9, 300)), &info.shape.dims[desc.axis], 1);
    return ulna_add_gather(t->network, NULL, table, indices, &desc);
}

static const ulna_tensor *draw_tuples(trial *t, const ulna_shape *x, int32_t batch_dims,
                                      int32_t depth) {
    ulna_shape shape = draw_list_shape(t, x, batch_dims);
    shape.dims[shape.rank++] = depth;
    return draw_indexes(t, &shape, x->dims + batch_dims, (size_t)depth);
}

static const ulna_tensor *gather_nd(trial *t) {
    const ulna_tensor_info info = draw_info(t);
    const int32_t batch_dims = draw(t, 0, 2);
    const ulna_tensor *x = draw_input(t, &info);
    const ulna_tensor *indices =
        draw_tuples(t, &info.shape, batch_dims, draw(t, !batch_dims ? 2 : 1, 4 - batch_dims));
    return ulna_add_gather_nd(t->network, NULL, x, indices, batch_dims);
}

static ulna_scatter_function draw_function(trial *t, ulna_type type) {
    return (ulna_scatter_function)(type == ULNA_INT16 ? 0 : draw(t, 0, ULNA_SCATTER_MAX));
}

// A step on each side lets the scatter work in place.
static const ulna_tensor *reversed_if(trial *t, bool reverses, const ulna_tensor *x) {
    return reverses ? ulna_add_reverse(t->network, NULL, x, INTEGERS(t->f, -1)) : x;
}

// Products of many updates stay far from the denormal numbers, which `cpu` flushes.
static const ulna_tensor *draw_updates(trial *t, const ulna_tensor_info *info) {
    const ulna_tensor *updates = draw_input(t, info);
    void *data = t->inputs[t->input_count - 1].data;
    for (size_t i = 0; ulna_type_is_float(info->type) && i < (size_t)ulna_shape_count(&info->shape);
         i++) {
        const float value = draw(t, 0, 999) ? exp2f(random_float(&t->seed)) : NAN;
        if (info->type == ULNA_FLOAT32) {
            ((float *)data)[i] = value;
        } else {
            ((double *)data)[i] = i % 2 ? -1.25 : 0.8;
        }
    }
    return updates;
}

static const ulna_tensor *scatter_nd(trial *t) {
    const ulna_tensor_info info = draw_info(t);
    const int32_t depth = t->large ? 2 : draw(t, 2, 4);
    const ulna_tensor *indices = draw_tuples(t, &info.shape, 0, depth);
    ulna_tensor_info listed = {info.type, {1, {indices->shape.dims[0]}}};
    for (int32_t axis = depth; axis < 4; axis++) {
        listed.shape.dims[listed.shape.rank++] = info.shape.dims[axis];
    }
    const ulna_tensor *updates = draw_updates(t, &listed);
    const ulna_scatter_function function = draw_function(t, info.type);
    if (t->round % 4 == 3) {
        return ulna_add_scatter_nd_into_zeros(t->network, NULL,
                                              ulna_add_integers(t->network, info.shape.dims, 4),
                                              indices, updates, function);
    }
    const ulna_tensor *x = reversed_if(t, t->round % 2, draw_input(t, &info));
    return reversed_if(t, t->round % 2,
                       ulna_add_scatter_nd(t->network, NULL, x, indices, updates, function));
}

static const ulna_tensor *scatter_transposed(trial *t) {
    enum { PLACES = 90, MOST = 3 * 70 };
    ulna_tensor_info info = draw_info(t);
    info.shape = *SHAPE(2, draw_channels(t, 80), 3, draw(t, 2, MOST / 3));
    const int64_t *dims = info.shape.dims;
    int32_t places[MOST];
    for (size_t i = 0; i < MOST; i++) {
        places[i] = draw(t, -PLACES, PLACES - 1);
    }
    const ulna_tensor *updates =
        ulna_add_transpose(t->network, NULL, draw_updates(t, &info), INTEGERS(t->f, 2, 3, 0, 1));
    t->steps = 1;
    return ulna_add_scatter_nd_into_zeros(
        t->network, NULL, INTEGERS(t->f, PLACES, dims[0], dims[1]),
        fixture_constant(t->f, INFO(ULNA_INT32, dims[2], dims[3], 1), places), updates,
        draw_function(t, info.type));
}

// In some rounds they are broadcast, along any axes.
static const ulna_tensor *draw_element_indexes(trial *t, const ulna_shape *x, int32_t axis,
                                               bool broadcasts) {
    ulna_shape shape = *x;
    shape.dims[draw(t, 0, 3)] /= 2;
    shape.dims[axis] = t->round % 5 == 4 ? 530 : draw_size(t, 9, 9);
    ulna_shape own = shape;
    for (int32_t i = 0; broadcasts && i < 4; i++) {
        own.dims[i] = draw(t, 0, 4) < i + t->large ? 1 : own.dims[i];
    }
    const ulna_tensor *indices = draw_indexes(t, &own, &x->dims[axis], 1);
    return broadcasts ? ulna_add_broadcast(t->network, NULL, indices,
                                           ulna_add_integers(t->network, shape.dims, 4))
                      : indices;
}

static const ulna_tensor *gather_any_elements(trial *t, bool broadcasts) {
    const ulna_tensor_info info = draw_info(t);
    const int32_t axis = draw(t, 0, 3);
    const ulna_tensor *x = draw_input(t, &info);
    t->steps = 1;
    return ulna_add_gather_elements(t->network, NULL, x,
                                    draw_element_indexes(t, &info.shape, axis, broadcasts), axis);
}

static const ulna_tensor *scatter_any_elements(trial *t, bool broadcasts) {
    const ulna_tensor_info info = draw_info(t);
    ulna_scatter_elements_desc desc = {t->large ? 1 : draw(t, 0, 3)};
    desc.function = draw_function(t, info.type);
    const ulna_tensor *x = reversed_if(t, t->round % 2, draw_input(t, &info));
    const ulna_tensor *indices = draw_element_indexes(t, &info.shape, desc.axis, broadcasts);
    const ulna_tensor *updates = draw_updates(t, &(ulna_tensor_info){info.type, indices->shape});
    return reversed_if(t, t->round % 2,
                       ulna_add_scatter_elements(t->network, NULL, x, indices, updates, &desc));
}

static const ulna_tensor *gather_elements(trial *t) {
    return gather_any_elements(t, false);
}

static const ulna_tensor *gather_broadcast(trial *t) {
    return gather_any_elements(t, true);
}

static const ulna_tensor *scatter_elements(trial *t) {
    return scatter_any_elements(t, false);
}

static const ulna_tensor *scatter_broadcast(trial *t) {
    return scatter_any_elements(t, true);
}

static const ulna_tensor *one_hot(trial *t) {
    ulna_tensor_info info = draw_info(t);
    const int64_t depth = draw(t, 1, 9);
    const ulna_one_hot_desc desc = {draw(t, -1, 3), t->round % 2};
    const ulna_tensor *indices = draw_indexes(t, &info.shape, &(int64_t){depth + 2}, 1);
    info.shape.rank = 0;
    const ulna_tensor *on = draw_input(t, &info);
    return ulna_add_one_hot(t->network, NULL, indices, INTEGERS(t->f, depth), on,
                            draw_input(t, &info), &desc);
}

// Some floats are -0, and some denormal.
static const ulna_tensor *non_zero(trial *t) {
    ulna_tensor_info info = draw_info(t);
    info.shape.rank = t->large ? 4 : draw(t, 0, 4);
    const ulna_tensor *x = draw_input(t, &info);
    const size_t size = t->inputs[0].size / (size_t)ulna_shape_count(&info.shape);
    const int32_t rarity = draw_flag(t) ? 1 : 50;
    uint8_t *bytes = t->inputs[0].data;
    for (size_t i = 0; i < t->inputs[0].size; i++) {
        bytes[i] = i % size == 0 ? draw(t, 0, rarity) == 0 : 0;
        bytes[i] |= i % size == size - 1 && draw(t, 0, rarity) == 0 ? 0x80 : 0;
    }
    return ulna_add_non_zero(t->network, NULL, x);
}

// Boxes and scores are few steps apart, so that there are ties, and overlaps at the threshold.
static const ulna_tensor *non_max_suppression(trial *t) {
    const ulna_non_max_suppression_desc desc = {t->round % 2, t->round / 2 % 2, t->round % 3 == 0};
    const int32_t count = draw_size(t, 200, 600);
    const ulna_tensor *inputs[6] = {0};
    inputs[0] =
        draw_input(t, desc.padded ? INFO(ULNA_FLOAT32, count, 4) : INFO(ULNA_FLOAT32, 2, count, 4));
    inputs[1] =
        draw_input(t, desc.padded ? INFO(ULNA_FLOAT32, count) : INFO(ULNA_FLOAT32, 2, 3, count));
    for (size_t input = 0; input < 2; input++) {
        float *values = t->inputs[input].data;
        for (size_t i = 0; i < t->inputs[input].size / sizeof(float); i++) {
            values[i] = draw(t, 0, 99) ? rintf(values[i] * 8) : NAN;
        }
    }
    const float numbers[] = {0.25F * (float)draw(t, 0, 3), (float)draw(t, -8, 8), 0.5F};
    inputs[2] = INTEGERS(t->f, draw(t, 1, 2 * count));
    for (size_t i = 0, given = t->round % 5 ? (size_t)draw(t, 1, 2) : 3; i < given; i++) {
        inputs[3 + i] = fixture_constant(t->f, INFO(ULNA_FLOAT32, 1), &numbers[i]);
    }
    const ulna_tensor *outputs[3];
    ulna_add_layer(
        t->network,
        &(ulna_layer_spec){ULNA_OP_NON_MAX_SUPPRESSION, NULL, &desc, sizeof desc, inputs, 6, 3},
        outputs);
    fixture_output(t->f, outputs[1]);
    fixture_output(t->f, outputs[2]);
    t->tolerance = 0;
    return outputs[0];
}

int main(int argc, char **argv) {
    static const kernel_case cases[] = {
        KERNEL_CASE(gather),
        KERNEL_CASE(gather_scaled),
        KERNEL_CASE(gather_nd),
        {"scatter_nd", scatter_nd, 42},
        {"scatter_transposed", scatter_transposed, 14},
        {"gather_elements", gather_elements, 14},
        KERNEL_CASE(gather_broadcast),
        KERNEL_CASE(scatter_elements),
        KERNEL_CASE(scatter_broadcast),
        {"one_hot", one_hot, 14},
        KERNEL_CASE(non_zero),
        KERNEL_CASE(non_max_suppression),
    };
    return run_kernel_cases(argc, argv, cases, sizeof cases / sizeof *cases);
}
