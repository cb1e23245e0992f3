// Single layers that move elements. Those that only relabel a tensor never reach a backend.
#include "conform/maker.h"

static const ulna_tensor *some_list(maker *m, int32_t count, int32_t low, int32_t high) {
    int64_t values[2 * ULNA_MAX_RANK] = {0};
    for (int32_t i = 0; i < count; i++) {
        values[i] = pick(m, low, high);
    }
    return ulna_add_integers(m->network, values, (size_t)count);
}

static const ulna_tensor *indexes(maker *m, ulna_shape shape, double length) {
    return plain_input(m, coin(m) ? ULNA_INT32 : ULNA_INT64, shape,
                       (value_range){-length, length - 1, true});
}

static const ulna_tensor *range(maker *m) {
    const ulna_type type = m->encoding->type;
    const ulna_tensor *start = plain_input(m, type, (ulna_shape){0}, (value_range){0, 3});
    const ulna_tensor *limit = plain_input(m, type, (ulna_shape){0}, (value_range){0, 40});
    return ulna_add_range(m->network, NULL, start, limit,
                          plain_input(m, type, (ulna_shape){0}, (value_range){2, 2}));
}

static const ulna_tensor *transpose(maker *m) {
    const ulna_shape shape = some_shape(m, 2, 5);
    int64_t sources[ULNA_MAX_RANK] = {0};
    for (int32_t axis = 0; axis < shape.rank; axis++) {
        const int32_t other = pick(m, 0, axis);
        sources[axis] = sources[other];
        sources[other] = axis;
    }
    return ulna_add_transpose(m->network, NULL, input(m, shape),
                              ulna_add_integers(m->network, sources, (size_t)shape.rank));
}

static const ulna_tensor *concat(maker *m) {
    ulna_shape shape = some_shape(m, 1, 4);
    const int32_t axis = some_axis(m, &shape);
    const ulna_tensor *parts[4] = {input(m, shape)};
    const size_t count = (size_t)pick(m, 2, 4);
    for (size_t i = 1; i < count; i++) {
        shape.dims[(axis + shape.rank) % shape.rank] = pick(m, 0, 9);
        parts[i] = input_like(m, parts[0], shape);
    }
    return ulna_add_concat(m->network, NULL, parts, count, axis);
}

static const ulna_tensor *split(maker *m) {
    const ulna_shape shape = some_shape(m, 1, 4);
    const ulna_tensor *x = input(m, shape);
    const ulna_tensor *sizes = coin(m) ? LIST(m, 1, -1, 0) : NULL;
    const ulna_tensor *parts[3];
    ulna_add_split(m->network, NULL, x, sizes, some_axis(m, &shape), parts, 3);
    return all_outputs(m, parts, 3);
}

static const ulna_tensor *slice(maker *m) {
    const ulna_tensor *x = input(m, some_shape(m, 2, 4));
    const int64_t step = m->variant % 2 ? -pick(m, 1, 2) : pick(m, 1, 3);
    const int64_t end = step > 0 ? pick(m, 2, 40) : INT64_MIN;
    return ulna_add_slice(m->network, NULL, x, LIST(m, 0, step > 0 ? 1 : -1), LIST(m, 2, end),
                          LIST(m, 0, -1), LIST(m, 1, step));
}

static const ulna_tensor *strided_slice(maker *m) {
    const ulna_strided_slice_desc desc = {pick(m, 0, 7), pick(m, 0, 7), coin(m), 2 * coin(m),
                                          4 * coin(m)};
    const ulna_tensor *x = input(m, some_shape(m, 3, 4));
    const ulna_tensor *begin = plain_input(m, ULNA_INT32, SHAPE(3), (value_range){-1, 0});
    return ulna_add_strided_slice(m->network, NULL, x, begin, LIST(m, 3, 3, 3),
                                  some_list(m, 3, 1, 2), &desc);
}

static const ulna_tensor *update_slice(maker *m) {
    const ulna_tensor *x = input(m, SHAPE(open_size(m, 2, 5), 9));
    const ulna_tensor *update = input_like(m, x, SHAPE(1, pick(m, 1, 9)));
    return ulna_add_update_slice(m->network, NULL, x, update,
                                 plain_input(m, ULNA_INT32, SHAPE(2), (value_range){-2, 9}));
}

static const ulna_tensor *pad(maker *m) {
    const ulna_shape shape = some_shape(m, 1, 4);
    const ulna_tensor *x = input(m, shape);
    const ulna_tensor *pads = some_list(m, 2 * shape.rank, -!pick(m, 0, 3), 2);
    const ulna_tensor *value = coin(m) ? ulna_add_float(m->network, 1) : NULL;
    return ulna_add_pad(m->network, NULL, x, pads, value, NULL,
                        m->variant > ULNA_PAD_WRAP ? ULNA_PAD_CONSTANT : m->variant);
}

static const ulna_tensor *tile(maker *m) {
    const ulna_shape shape = some_shape(m, 1, 3);
    const ulna_tensor *x = input(m, shape);
    return ulna_add_tile(m->network, NULL, x, some_list(m, shape.rank, 1, 3));
}

static const ulna_tensor *broadcast(maker *m) {
    const ulna_tensor *x = input(m, SHAPE(1, open_size(m, 1, 5), 1));
    const int64_t width = pick(m, 1, 40);
    return ulna_add_broadcast(m->network, NULL, x, LIST(m, 2, 3, 1, width));
}

static const ulna_tensor *reverse(maker *m) {
    const ulna_shape shape = some_shape(m, 1, 4);
    const int64_t axis = some_axis(m, &shape);
    return ulna_add_reverse(m->network, NULL, input(m, shape), LIST(m, axis));
}

static const ulna_tensor *reverse_sequence(maker *m) {
    const bool batch_major = coin(m);
    const ulna_reverse_sequence_desc desc = {!batch_major, batch_major};
    const ulna_tensor *x = input(m, SHAPE(4, 4, open_size(m, 1, 9)));
    return ulna_add_reverse_sequence(
        m->network, NULL, x, plain_input(m, ULNA_INT32, SHAPE(4), (value_range){0, 4, true}),
        &desc);
}

static const ulna_tensor *triangle(maker *m) {
    const ulna_tensor *x = input(m, some_shape(m, 2, 3));
    return ulna_add_triangle(m->network, NULL, x, some_list(m, 1, -2, 2), m->variant);
}

static const ulna_tensor *channel_shuffle(maker *m) {
    const int32_t groups = pick(m, 2, 4);
    const ulna_tensor *x = input(m, SHAPE(open_size(m, 1, 3), 12, groups * pick(m, 1, 20)));
    return ulna_add_channel_shuffle(m->network, NULL, x, 1 + m->variant, groups);
}

static const ulna_tensor *margins(maker *m) {
    return ulna_add_reshape(m->network, NULL, LIST(m, 1, 1, 0, 3), LIST(m, 2, 2), NULL);
}

static const ulna_tensor *space_to_batch(maker *m) {
    const ulna_tensor *x = input(m, SHAPE(open_size(m, 1, 2), 4, 6, pick(m, 1, 20)));
    return ulna_add_space_to_batch(m->network, NULL, x, LIST(m, 2, 3), coin(m) ? margins(m) : NULL,
                                   ULNA_CHANNELS_LAST);
}

static const ulna_tensor *batch_to_space(maker *m) {
    const ulna_tensor *x = input(m, SHAPE(12, open_size(m, 2, 4), 3, pick(m, 1, 20)));
    return ulna_add_batch_to_space(m->network, NULL, x, LIST(m, 2, 3), coin(m) ? margins(m) : NULL,
                                   ULNA_CHANNELS_LAST);
}

static const ulna_tensor *space_to_depth(maker *m) {
    const ulna_depth_blocks_desc desc = {0, pick(m, 2, 3), m->variant};
    return ulna_add_space_to_depth(
        m->network, NULL, input(m, SHAPE(open_size(m, 1, 2), 6, 12, pick(m, 1, 9))), &desc);
}

static const ulna_tensor *depth_to_space(maker *m) {
    const ulna_depth_blocks_desc desc = {0, pick(m, 2, 3), m->variant};
    return ulna_add_depth_to_space(
        m->network, NULL, input(m, SHAPE(2, open_size(m, 1, 4), 3, 36 * pick(m, 1, 2))), &desc);
}

static const ulna_tensor *gather(maker *m) {
    const ulna_gather_desc desc = {m->variant, m->variant > 0 && coin(m)};
    const ulna_tensor *x = operand(m, SHAPE(5, 5, pick(m, 5, 40)));
    const ulna_shape shape =
        desc.batch_dims || coin(m) ? SHAPE(5, open_size(m, 1, 3)) : (ulna_shape){0};
    return ulna_add_gather(m->network, NULL, x, indexes(m, shape, 5), &desc);
}

static const ulna_tensor *gather_nd(maker *m) {
    const ulna_tensor *x = input(m, SHAPE(3, 4, 4, pick(m, 1, 9)));
    return ulna_add_gather_nd(m->network, NULL, x, indexes(m, SHAPE(3, open_size(m, 1, 4), 2), 3),
                              m->variant);
}

static const ulna_tensor *gather_elements(maker *m) {
    const ulna_tensor *x = input(m, SHAPE(4, 6));
    return ulna_add_gather_elements(m->network, NULL, x, indexes(m, SHAPE(3, 5), 4), m->variant);
}

static const ulna_tensor *scatter_nd(maker *m) {
    const int64_t count = open_size(m, 1, 5);
    const ulna_tensor *x = input(m, SHAPE(6, 7));
    const ulna_tensor *updates = input_like(m, x, SHAPE(count, 7));
    const ulna_tensor *at = indexes(m, SHAPE(count, 1), 6);
    return coin(m) ? ulna_add_scatter_nd(m->network, NULL, x, at, updates, m->variant)
                   : ulna_add_scatter_nd_into_zeros(m->network, NULL, LIST(m, 6, 7), at, updates,
                                                    m->variant);
}

static const ulna_tensor *scatter_elements(maker *m) {
    const ulna_scatter_elements_desc desc = {coin(m), m->variant};
    const ulna_tensor *x = input(m, SHAPE(4, 6));
    const ulna_tensor *updates = input_like(m, x, SHAPE(3, 5));
    return ulna_add_scatter_elements(m->network, NULL, x, indexes(m, SHAPE(3, 5), 4), updates,
                                     &desc);
}

static const ulna_tensor *one_hot(maker *m) {
    const ulna_one_hot_desc desc = {pick(m, -1, 1), coin(m)};
    const ulna_tensor *on = input(m, (ulna_shape){0});
    const ulna_tensor *off = input_like(m, on, (ulna_shape){0});
    return ulna_add_one_hot(m->network, NULL, indexes(m, some_shape(m, 1, 2), 6), LIST(m, 5), on,
                            off, &desc);
}

static const ulna_tensor *non_zero(maker *m) {
    return ulna_add_non_zero(m->network, NULL, input(m, some_shape(m, 1, 3)));
}

static const ulna_tensor *unique(maker *m) {
    const ulna_unique_desc desc = {coin(m), m->variant, 0};
    const ulna_tensor *outputs[4];
    ulna_add_unique(m->network, NULL, input(m, some_shape(m, 1, 2)), &desc, outputs);
    return all_outputs(m, outputs, 4);
}

const test_case movement_cases[] = {
    {"range", range, 1},
    {"transpose", transpose, 4},
    {"concat", concat, 4},
    {"split", split, 2},
    {"slice", slice, 4},
    {"strided_slice", strided_slice, 2},
    {"update_slice", update_slice, 1},
    {"pad", pad, 8},
    {"tile", tile, 1},
    {"broadcast", broadcast, 1},
    {"reverse", reverse, 1},
    {"reverse_sequence", reverse_sequence, 1},
    {"triangle", triangle, 2},
    {"channel_shuffle", channel_shuffle, 2},
    {"space_to_batch", space_to_batch, 1},
    {"batch_to_space", batch_to_space, 1},
    {"space_to_depth", space_to_depth, 2},
    {"depth_to_space", depth_to_space, 2},
    {"gather", gather, 3},
    {"gather_nd", gather_nd, 2},
    {"gather_elements", gather_elements, 2},
    {"scatter_nd", scatter_nd, ULNA_SCATTER_MAX + 1},
    {"scatter_elements", scatter_elements, ULNA_SCATTER_MAX + 1},
    {"one_hot", one_hot, 1},
    {"non_zero", non_zero, 1},
    {"unique", unique, 2},
    {0},
};
