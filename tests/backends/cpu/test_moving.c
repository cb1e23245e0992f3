// Layers that move elements on `cpu`, at each size of element.
#include "backends/cpu/harness.h"

#include <string.h>

static ulna_tensor_info draw_info(trial *t) {
    static const ulna_type types[] = {ULNA_FLOAT32, ULNA_INT8, ULNA_INT32, ULNA_INT16, ULNA_INT64};
    ulna_tensor_info info = {types[t->large ? 0 : t->round % 5]};
    info.shape = *SHAPE(t->large ? 1 : draw(t, 1, 3), draw_size(t, 6, 56), draw_size(t, 20, 56),
                        draw_channels(t, 48));
    if (ulna_type_bits(info.type) == 8) {
        info.quantization = draw_quantization(t, info.type, 1);
    }
    t->tolerance = 0;
    return info;
}

static const ulna_tensor *draw_any(trial *t) {
    const ulna_tensor_info info = draw_info(t);
    return draw_input(t, &info);
}

static const ulna_tensor *draw_order(trial *t, int64_t order[4]) {
    memcpy(order, (const int64_t[]){0, 3, 1, 2}, 4 * sizeof *order);
    for (int32_t i = 3; i > 0 && !t->large; i--) {
        const int32_t other = draw(t, 0, i);
        const int64_t axis = order[i];
        order[i] = order[other];
        order[other] = axis;
    }
    return ulna_add_integers(t->network, order, 4);
}

static const ulna_tensor *transpose(trial *t) {
    int64_t order[4];
    const ulna_tensor *sources = draw_order(t, order);
    return ulna_add_transpose(t->network, NULL, draw_any(t), sources);
}

static const ulna_tensor *concat(trial *t) {
    ulna_tensor_info info = draw_info(t);
    const int32_t axis = t->large ? 3 : draw(t, 0, 3);
    const ulna_tensor *parts[3];
    for (int32_t i = 0; i < 3; i++) {
        parts[i] = draw_input(t, &info);
        info.shape.dims[axis] = draw(t, t->large ? 16 : 0, 20);
    }
    return ulna_add_concat(t->network, NULL, parts, 3, axis - 4);
}

static const ulna_tensor *split(trial *t) {
    const ulna_tensor *x = draw_any(t);
    const int32_t axis = draw(t, 0, 3);
    const ulna_tensor *parts[2];
    ulna_add_split(t->network, NULL, x,
                   INTEGERS(t->f, draw(t, 0, (int32_t)x->shape.dims[axis]), -1), axis, parts, 2);
    fixture_output(t->f, parts[0]);
    return parts[1];
}

static const ulna_tensor *slice(trial *t) {
    int64_t bounds[3][4];
    for (int32_t axis = 0; axis < 4; axis++) {
        const bool backwards = draw(t, 0, 3) == 0;
        bounds[0][axis] = backwards ? -1 : draw(t, 0, axis > 1);
        bounds[1][axis] = backwards ? INT32_MIN : INT32_MAX;
        bounds[2][axis] = (backwards ? -1 : 1) * draw(t, 1, 2);
    }
    return ulna_add_slice(t->network, NULL, draw_any(t),
                          ulna_add_integers(t->network, bounds[0], 4),
                          ulna_add_integers(t->network, bounds[1], 4), NULL,
                          ulna_add_integers(t->network, bounds[2], 4));
}

static const ulna_tensor *reverse(trial *t) {
    const ulna_tensor *x = draw_any(t);
    return ulna_add_reverse(t->network, NULL, x,
                            INTEGERS(t->f, (int64_t)t->round % 2, draw(t, -2, -1)));
}

static const ulna_tensor *pad(trial *t) {
    ulna_tensor_info info = draw_info(t);
    const ulna_tensor *x = draw_input(t, &info);
    int64_t pads[8];
    for (int32_t i = 0; i < 8; i++) {
        pads[i] = draw_flag(t) ? 0 : draw(t, x->shape.dims[i % 4] > 2 ? -1 : 0, 3);
    }
    info.shape.rank = 0;
    const ulna_tensor *value = draw_flag(t) ? draw_input(t, &info) : NULL;
    return ulna_add_pad(t->network, NULL, x, ulna_add_integers(t->network, pads, 8), value, NULL,
                        ULNA_PAD_CONSTANT);
}

// Some pads are several times as long as their axis.
static const ulna_tensor *mirror_pad(trial *t) {
    const ulna_tensor *x = draw_any(t);
    int64_t pads[8];
    for (int32_t i = 0; i < 8; i++) {
        pads[i] = draw(t, 0, 2) ? 0 : draw(t, x->shape.dims[i % 4] > 2 ? -1 : 0, t->large ? 1 : 7);
    }
    return ulna_add_pad(t->network, NULL, x, ulna_add_integers(t->network, pads, 8), NULL, NULL,
                        (ulna_pad_mode)(ULNA_PAD_REFLECT + (t->round % 4)));
}

static const ulna_tensor *repeats(trial *t) {
    ulna_tensor_info info = draw_info(t);
    const ulna_shape whole = info.shape;
    info.shape.dims[draw(t, 0, 3)] = 1;
    const ulna_tensor *x = draw_input(t, &info);
    if (draw_flag(t)) {
        return ulna_add_broadcast(
            t->network, NULL, x, INTEGERS(t->f, 2, 1, whole.dims[1], whole.dims[2], whole.dims[3]));
    }
    return ulna_add_tile(t->network, NULL, x,
                         INTEGERS(t->f, 1, 2, 1 + (int64_t)(t->round % 2), draw(t, 1, 3)));
}

static const ulna_tensor *channel_shuffle(trial *t) {
    ulna_tensor_info info = draw_info(t);
    const int32_t groups = t->large ? 2 : draw(t, 2, 4);
    const int32_t axis = t->round % 4 == 1 ? 1 : 3;
    info.shape.dims[axis] *= groups;
    return ulna_add_channel_shuffle(t->network, NULL, draw_input(t, &info), axis, groups);
}

static const ulna_tensor *depth_and_space(trial *t) {
    ulna_tensor_info info = draw_info(t);
    const ulna_depth_blocks_desc desc = {.block_size = draw(t, 2, 3),
                                         .channel_major = t->round / 2 % 2};
    const bool to_space = t->round % 2;
    info.shape.dims[to_space ? 3 : 1] *= desc.block_size;
    info.shape.dims[to_space ? 3 : 2] *= desc.block_size;
    int64_t order[4];
    const ulna_tensor *before = draw_flag(t) ? draw_order(t, order) : NULL;
    const ulna_shape shape = info.shape;
    for (size_t i = 0; before && i < 4; i++) {
        info.shape.dims[order[i]] = shape.dims[i];
    }
    const ulna_tensor *x = draw_input(t, &info);
    x = before ? ulna_add_transpose(t->network, NULL, x, before) : x;
    x = (to_space ? ulna_add_depth_to_space : ulna_add_space_to_depth)(t->network, NULL, x, &desc);
    return draw_flag(t) ? ulna_add_transpose(t->network, NULL, x, draw_order(t, order)) : x;
}

// The optimiser makes a Slice of one whose bounds are constants.
static const ulna_tensor *computed_strided_slice(trial *t) {
    const ulna_tensor *x = draw_any(t);
    const ulna_tensor *begin = draw_input(t, INFO(ULNA_INT32, 4));
    for (size_t i = 0; i < 4; i++) {
        ((int32_t *)t->inputs[1].data)[i] = draw(t, -1, 0);
    }
    const ulna_strided_slice_desc desc = {
        .end_mask = 15, .new_axis_mask = draw(t, 0, 3), .shrink_axis_mask = 4 * draw(t, 0, 1)};
    return ulna_add_strided_slice(t->network, NULL, x, begin, INTEGERS(t->f, 0, 0, 0, 0),
                                  INTEGERS(t->f, 1, -1, 1, draw_flag(t) ? -2 : 3), &desc);
}

static const ulna_tensor *batch_and_space(trial *t) {
    ulna_tensor_info info = draw_info(t);
    const int64_t block[] = {draw(t, 1, 3), 2};
    const bool to_space = t->round % 2;
    int64_t margins[4] = {0};
    for (size_t i = 0; i < 2; i++) {
        margins[2 * i] = draw(t, 0, (int32_t)block[i] - 1);
        margins[(2 * i) + 1] =
            to_space ? 0 : block[i] - ((info.shape.dims[1 + i] + margins[2 * i]) % block[i]);
        info.shape.dims[0] *= to_space ? block[i] : 1;
    }
    return (to_space ? ulna_add_batch_to_space : ulna_add_space_to_batch)(
        t->network, NULL, draw_input(t, &info), ulna_add_integers(t->network, block, 2),
        fixture_constant(t->f, INFO(ULNA_INT64, 2, 2), margins), ULNA_CHANNELS_LAST);
}

// A step before it gives some rounds a tensor that they may overwrite.
static const ulna_tensor *draw_overwritable(trial *t, const ulna_tensor_info *info) {
    const ulna_tensor *x = draw_input(t, info);
    return draw_flag(t) ? x : ulna_add_reverse(t->network, NULL, x, INTEGERS(t->f, -1));
}

static const ulna_tensor *update_slice(trial *t) {
    ulna_tensor_info info = draw_info(t);
    const ulna_tensor *x = draw_overwritable(t, &info);
    const ulna_tensor *starts = draw_input(t, INFO(ULNA_INT64, 4));
    for (size_t i = 0; i < 4; i++) {
        ((int64_t *)t->inputs[1].data)[i] = draw(t, -2, 9);
        info.shape.dims[i] =
            draw_flag(t) ? info.shape.dims[i] : draw(t, 1, (int32_t)info.shape.dims[i]);
    }
    const ulna_tensor *y = ulna_add_update_slice(t->network, NULL, x, draw_input(t, &info), starts);
    return ulna_add_reverse(t->network, NULL, y, INTEGERS(t->f, 1));
}

static const ulna_tensor *triangle(trial *t) {
    const ulna_tensor_info info = draw_info(t);
    const ulna_tensor *x = draw_overwritable(t, &info);
    const ulna_tensor *diagonal = draw_input(t, INFO(ULNA_INT32, 1));
    *(int32_t *)t->inputs[1].data = draw(t, -12, 12);
    const ulna_tensor *y = ulna_add_triangle(t->network, NULL, x, diagonal, t->round % 2);
    return ulna_add_reverse(t->network, NULL, y, INTEGERS(t->f, 1));
}

static const ulna_tensor *reverse_sequence(trial *t) {
    const ulna_tensor *x = draw_any(t);
    ulna_reverse_sequence_desc desc = {draw(t, 0, 3)};
    desc.sequence_axis = (desc.batch_axis + draw(t, 1, 3)) % 4;
    const ulna_tensor *lengths = draw_input(t, INFO(ULNA_INT64, x->shape.dims[desc.batch_axis]));
    for (size_t i = 0; i < ulna_tensor_count(lengths); i++) {
        ((int64_t *)t->inputs[1].data)[i] = draw(t, 0, (int32_t)x->shape.dims[desc.sequence_axis]);
    }
    return ulna_add_reverse_sequence(t->network, NULL, x, lengths, &desc);
}

// A picture's few channels, or a matrix, between first and last.
static const ulna_tensor *transpose_matrix(trial *t) {
    ulna_tensor_info info = draw_info(t);
    const int32_t width = draw_flag(t) ? draw(t, 2, 4) : draw(t, 5, 70);
    info.shape = *SHAPE(2, width, width);
    info.shape.dims[draw(t, 1, 2)] = draw(t, 16, 300);
    return ulna_add_transpose(t->network, NULL, draw_input(t, &info), INTEGERS(t->f, 0, 2, 1));
}

static const ulna_tensor *channels_from(trial *t, const ulna_tensor *x, int64_t first, int64_t end,
                                        int64_t step) {
    return ulna_add_slice(t->network, NULL, x, INTEGERS(t->f, first), INTEGERS(t->f, end),
                          INTEGERS(t->f, -1), INTEGERS(t->f, step));
}

// Odd cuts keep their own layers.
static const ulna_tensor *interleave(trial *t) {
    const ulna_tensor_info info = {ULNA_FLOAT32, draw_info(t).shape};
    const int32_t channels = 2 * (int32_t)info.shape.dims[3];
    const int32_t cut = draw(t, 1, channels - 1);
    const ulna_tensor *parts[] = {draw_input(t, &info), draw_input(t, &info)};
    const ulna_tensor *y = ulna_add_channel_shuffle(
        t->network, NULL, ulna_add_concat(t->network, NULL, parts, 2, 3), -1, 2);
    t->steps = cut % 2 ? 0 : 1;
    if (t->round % 3 == 0) {
        return y;
    }
    if (t->round % 3 == 1) {
        ulna_add_split(t->network, NULL, y, INTEGERS(t->f, cut, -1), 3, parts, 2);
    } else {
        parts[0] = channels_from(t, y, 0, cut, 1);
        parts[1] = channels_from(t, y, cut, channels, 1);
    }
    if (draw(t, 0, 3)) {
        fixture_output(t->f, parts[0]);
    }
    return parts[1];
}

static const ulna_tensor *either_way(trial *t, ulna_binary_function function, const ulna_tensor *a,
                                     const ulna_tensor *b) {
    const bool swaps = draw_flag(t);
    return ulna_add_binary(t->network, NULL, function, swaps ? b : a, swaps ? a : b);
}

// It broadcasts with [2, heads, tokens, width], and may be a constant.
static const ulna_tensor *draw_rotary_operand(trial *t, int32_t heads, int32_t tokens,
                                              int32_t width, bool may_be_constant) {
    const int32_t batch = draw(t, 1, 2);
    const int32_t rows = draw(t, 0, 3) ? tokens : 1;
    const ulna_tensor_info info = {ULNA_FLOAT32, draw(t, 0, 3) ? *SHAPE(batch, heads, rows, width)
                                                               : *SHAPE(rows, width)};
    return may_be_constant && draw_flag(t) ? draw_constant(t, &info) : draw_input(t, &info);
}

// Both spellings, with tables whose halves differ and which may stretch `x`.
static const ulna_tensor *rotate_half(trial *t) {
    const int32_t heads = 1 + draw_size(t, 3, 8);
    const int32_t tokens = 1 + draw_size(t, 9, 256);
    const int32_t pairs = draw_channels(t, 32);
    const int32_t width = t->round % 2 ? pairs : 2 * pairs;
    const ulna_tensor *x =
        draw_flag(t)
            ? draw_rotary_operand(t, heads, tokens, 2 * pairs, false)
            : ulna_add_transpose(t->network, NULL,
                                 draw_input(t, INFO(ULNA_FLOAT32, 2, tokens, heads, 2 * pairs)),
                                 INTEGERS(t->f, 0, 2, 1, 3));
    const ulna_tensor *cosines =
        draw_rotary_operand(t, draw_flag(t) ? heads : 1, tokens, width, true);
    const ulna_tensor *sines = draw_rotary_operand(t, 1, tokens, width, true);
    const ulna_tensor *halves[2];
    if (draw_flag(t)) {
        ulna_add_split(t->network, NULL, x, NULL, -1, halves, 2);
    } else {
        halves[0] = channels_from(t, x, 0, pairs, 1);
        halves[1] = channels_from(t, x, pairs, INT64_MAX, 1);
    }
    t->steps = 1;
    const ulna_tensor *parts[2];
    if (width == pairs) {
        const ulna_tensor *straight = either_way(t, ULNA_MUL, halves[0], cosines);
        parts[0] = ulna_add_binary(t->network, NULL, ULNA_SUB, straight,
                                   either_way(t, ULNA_MUL, halves[1], sines));
        straight = either_way(t, ULNA_MUL, halves[1], cosines);
        parts[1] = either_way(t, ULNA_ADD, straight, either_way(t, ULNA_MUL, halves[0], sines));
        return ulna_add_concat(t->network, NULL, parts, 2, -1);
    }
    parts[0] = ulna_add_unary(t->network, NULL, halves[1], &(ulna_unary_desc){ULNA_NEG});
    parts[1] = halves[0];
    const ulna_tensor *turned =
        either_way(t, ULNA_MUL, ulna_add_concat(t->network, NULL, parts, 2, -1), sines);
    return either_way(t, ULNA_ADD, either_way(t, ULNA_MUL, x, cosines), turned);
}

// Computed parts are written in place, unless something else reads them too.
static const ulna_tensor *concat_in_place(trial *t) {
    ulna_tensor_info info = draw_info(t);
    const ulna_resize_desc desc = {{2, {1, 2}}, ULNA_SAMPLE_NEAREST};
    const int64_t height = info.shape.dims[1] * 2;
    const int64_t width = info.shape.dims[2] + 1;
    const ulna_tensor *parts[4];
    t->hides_batch = draw_flag(t);
    for (size_t i = 0; i < 4; i++) {
        const bool is_resized = draw(t, 0, 3);
        info.shape.dims[1] = is_resized ? height / 2 : height;
        info.shape.dims[2] = is_resized ? width - 1 : width;
        info.shape.dims[3] = draw_channels(t, 16);
        parts[i] = draw_input(t, &info);
        if (is_resized) {
            parts[i] = ulna_add_resize(t->network, NULL, parts[i], INTEGERS(t->f, height, width),
                                       NULL, NULL, &desc);
        }
        if (draw(t, 0, 3) == 0) {
            parts[i] = channels_from(t, parts[i], draw(t, 0, 1), INT32_MAX, draw(t, 1, 2));
        } else if (i > 0 && draw(t, 0, 3) == 0) {
            const ulna_tensor *pair[] = {parts[i], parts[i - 1]};
            parts[i] = ulna_add_concat(t->network, NULL, pair, 2, 3);
        }
        if (is_resized && draw(t, 0, 4) == 0) {
            fixture_output(t->f, parts[i]);
        }
    }
    parts[3] = draw(t, 0, 4) ? parts[3] : parts[0];
    const ulna_tensor *whole = ulna_add_concat(t->network, NULL, parts, 4, -1);
    return draw_flag(t) ? whole : ulna_add_transpose(t->network, NULL, whole, NULL);
}

int main(int argc, char **argv) {
    static const kernel_case cases[] = {
        {"transpose", transpose, 60},
        KERNEL_CASE(concat),
        {"concat_in_place", concat_in_place, 40},
        KERNEL_CASE(split),
        KERNEL_CASE(slice),
        {"reverse", reverse, 10},
        KERNEL_CASE(pad),
        {"mirror_pad", mirror_pad, 40},
        KERNEL_CASE(repeats),
        KERNEL_CASE(channel_shuffle),
        {"interleave", interleave, 36},
        {"depth_and_space", depth_and_space, 48},
        {"rotate_half", rotate_half, 48},
        KERNEL_CASE(batch_and_space),
        {"computed_strided_slice", computed_strided_slice, 12},
        KERNEL_CASE(update_slice),
        {"triangle", triangle, 12},
        KERNEL_CASE(reverse_sequence),
        {"transpose_matrix", transpose_matrix, 60},
    };
    return run_kernel_cases(argc, argv, cases, sizeof cases / sizeof *cases);
}
