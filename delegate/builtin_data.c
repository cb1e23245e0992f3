// From the structs into which LiteRT parsed operators' options back to the schema's tables.
//
// Three members are not passed on, as they only repeat a tensor's type: `quantized_bias_type` and
// CAST's two. Those that choose an output's type are checked against it.
#include "litert_builtins.h"
#include "partition.h"

#include <string.h>

typedef enum member_kind {
    ABSENT, // the schema's field has no member
    WORD,   // an int, a float, or an enum that is numbered as in the schema
    FLAG,
    CHOICE,       // an enum that has "unknown" in front of the schema's values
    INLINE_LIST,  // an array of words
    POINTED_LIST, // a pointer to words
} member_kind;

typedef struct member {
    uint8_t kind, offset;
    uint8_t count_offset; // of a list's length
} member;

#define MAX_FIELDS 8

typedef struct options_layout {
    uint8_t code;
    uint8_t table;             // its number in the union BuiltinOptions; 0 if none is written
    member fields[MAX_FIELDS]; // in the schema's order
} options_layout;

// clang-format off
#define AT(params, name) offsetof(litert_##params##_params, name)
#define W(params, name) {WORD, AT(params, name)}
#define F(params, name) {FLAG, AT(params, name)}
#define WINDOW(params) {CHOICE, AT(params, padding)}, W(params, stride_width), W(params, stride_height)
#define DILATIONS(params) W(params, dilation_width_factor), W(params, dilation_height_factor)
#define CELL(params) W(params, activation), W(params, cell_clip), W(params, proj_clip)
#define ASYMMETRIC(params) F(params, asymmetric_quantize_inputs)
#define POOL 5, {WINDOW(pool), W(pool, filter_width), W(pool, filter_height), W(pool, activation)}
#define REDUCER 27, {F(reducer, keep_dims)}
#define VOLUME 106, {{CHOICE, AT(conv_3d, padding)}, W(conv_3d, stride_depth),                     \
                     W(conv_3d, stride_width), W(conv_3d, stride_height), W(conv_3d, activation),  \
                     W(conv_3d, dilation_depth_factor), DILATIONS(conv_3d)}

static const options_layout layouts[] = {
    {LITERT_BUILTIN_ADD, 11, {W(add, activation), F(add, pot_scale_int16)}},
    {LITERT_BUILTIN_ARG_MAX},
    {LITERT_BUILTIN_ARG_MIN},
    {LITERT_BUILTIN_AVERAGE_POOL_2D, POOL},
    {LITERT_BUILTIN_BATCH_MATMUL, 101,
     {F(batch_mat_mul, adj_x), F(batch_mat_mul, adj_y), ASYMMETRIC(batch_mat_mul)}},
    {LITERT_BUILTIN_BIDIRECTIONAL_SEQUENCE_LSTM, 69,
     {CELL(bidirectional_sequence_lstm), F(bidirectional_sequence_lstm, merge_outputs),
      F(bidirectional_sequence_lstm, time_major), ASYMMETRIC(bidirectional_sequence_lstm)}},
    {LITERT_BUILTIN_BIDIRECTIONAL_SEQUENCE_RNN, 70,
     {F(bidirectional_sequence_rnn, time_major), W(bidirectional_sequence_rnn, activation),
      F(bidirectional_sequence_rnn, merge_outputs), ASYMMETRIC(bidirectional_sequence_rnn)}},
    {LITERT_BUILTIN_BUCKETIZE, 115,
     {{POINTED_LIST, AT(bucketize, boundaries), AT(bucketize, num_boundaries)}}},
    {LITERT_BUILTIN_CAST},
    {LITERT_BUILTIN_CONCATENATION, 10, {W(concatenation, axis), W(concatenation, activation)}},
    {LITERT_BUILTIN_CONV_2D, 1, {WINDOW(conv), W(conv, activation), DILATIONS(conv)}},
    {LITERT_BUILTIN_CONV_3D, VOLUME},
    {LITERT_BUILTIN_CONV_3D_TRANSPOSE, VOLUME},
    {LITERT_BUILTIN_CUMSUM, 102, {F(cumsum, exclusive), F(cumsum, reverse)}},
    {LITERT_BUILTIN_DEPTHWISE_CONV_2D, 2,
     {WINDOW(depthwise_conv), W(depthwise_conv, depth_multiplier), W(depthwise_conv, activation),
      DILATIONS(depthwise_conv)}},
    {LITERT_BUILTIN_DEPTH_TO_SPACE, 94, {W(depth_to_space, block_size)}},
    {LITERT_BUILTIN_DIV, 29, {W(div, activation)}},
    {LITERT_BUILTIN_FAKE_QUANT, 58,
     {W(fake_quant, min), W(fake_quant, max), W(fake_quant, num_bits), F(fake_quant, narrow_range)}},
    {LITERT_BUILTIN_FULLY_CONNECTED, 8,
     {W(fully_connected, activation), W(fully_connected, weights_format),
      F(fully_connected, keep_num_dims), ASYMMETRIC(fully_connected)}},
    {LITERT_BUILTIN_GATHER, 23, {W(gather, axis), W(gather, batch_dims)}},
    {LITERT_BUILTIN_GELU, 116, {F(gelu, approximate)}},
    {LITERT_BUILTIN_L2_NORMALIZATION, 12, {W(l2_norm, activation)}},
    {LITERT_BUILTIN_L2_POOL_2D, POOL},
    {LITERT_BUILTIN_LEAKY_RELU, 75, {W(leaky_relu, alpha)}},
    {LITERT_BUILTIN_LOCAL_RESPONSE_NORMALIZATION, 13,
     {W(local_response_norm, radius), W(local_response_norm, bias), W(local_response_norm, alpha),
      W(local_response_norm, beta)}},
    {LITERT_BUILTIN_LSTM, 14, {CELL(lstm), W(lstm, kernel_type), ASYMMETRIC(lstm)}},
    {LITERT_BUILTIN_MAX_POOL_2D, POOL},
    {LITERT_BUILTIN_MEAN, REDUCER},
    {LITERT_BUILTIN_MIRROR_PAD, 77, {{CHOICE, AT(mirror_padding, mode)}}},
    {LITERT_BUILTIN_MUL, 21, {W(mul, activation)}},
    {LITERT_BUILTIN_ONE_HOT, 61, {W(one_hot, axis)}},
    {LITERT_BUILTIN_PACK, 59, {W(pack, values_count), W(pack, axis)}},
    {LITERT_BUILTIN_REDUCE_ALL, REDUCER},
    {LITERT_BUILTIN_REDUCE_ANY, REDUCER},
    {LITERT_BUILTIN_REDUCE_MAX, REDUCER},
    {LITERT_BUILTIN_REDUCE_MIN, REDUCER},
    {LITERT_BUILTIN_REDUCE_PROD, REDUCER},
    {LITERT_BUILTIN_RESHAPE, 17, {{INLINE_LIST, AT(reshape, shape), AT(reshape, num_dimensions)}}},
    {LITERT_BUILTIN_RESIZE_BILINEAR, 15,
     {{ABSENT}, {ABSENT}, F(resize_bilinear, align_corners), F(resize_bilinear, half_pixel_centers)}},
    {LITERT_BUILTIN_RESIZE_NEAREST_NEIGHBOR, 74,
     {F(resize_nearest_neighbor, align_corners), F(resize_nearest_neighbor, half_pixel_centers)}},
    {LITERT_BUILTIN_REVERSE_SEQUENCE, 87,
     {W(reverse_sequence, seq_dim), W(reverse_sequence, batch_dim)}},
    {LITERT_BUILTIN_RNN, 7, {W(rnn, activation), ASYMMETRIC(rnn)}},
    {LITERT_BUILTIN_SHAPE},
    {LITERT_BUILTIN_SOFTMAX, 9, {W(softmax, beta)}},
    {LITERT_BUILTIN_SPACE_TO_DEPTH, 19, {W(space_to_depth, block_size)}},
    {LITERT_BUILTIN_SPARSE_TO_DENSE, 50, {F(sparse_to_dense, validate_indices)}},
    {LITERT_BUILTIN_SPLIT, 35, {W(split, num_splits)}},
    {LITERT_BUILTIN_SPLIT_V, 79, {W(split_v, num_splits)}},
    {LITERT_BUILTIN_SQUEEZE, 30,
     {{INLINE_LIST, AT(squeeze, squeeze_dims), AT(squeeze, num_squeeze_dims)}}},
    {LITERT_BUILTIN_STRIDED_SLICE, 32,
     {W(strided_slice, begin_mask), W(strided_slice, end_mask), W(strided_slice, ellipsis_mask),
      W(strided_slice, new_axis_mask), W(strided_slice, shrink_axis_mask), F(strided_slice, offset)}},
    {LITERT_BUILTIN_SUB, 28, {W(sub, activation), F(sub, pot_scale_int16)}},
    {LITERT_BUILTIN_SUM, REDUCER},
    {LITERT_BUILTIN_SVDF, 6, {W(svdf, rank), W(svdf, activation), ASYMMETRIC(svdf)}},
    {LITERT_BUILTIN_TRANSPOSE_CONV, 49, {WINDOW(transpose_conv), W(transpose_conv, activation)}},
    {LITERT_BUILTIN_UNIDIRECTIONAL_SEQUENCE_LSTM, 71,
     {CELL(unidirectional_sequence_lstm), F(unidirectional_sequence_lstm, time_major),
      ASYMMETRIC(unidirectional_sequence_lstm),
      F(unidirectional_sequence_lstm, diagonal_recurrent_tensors)}},
    {LITERT_BUILTIN_UNIDIRECTIONAL_SEQUENCE_RNN, 31,
     {F(sequence_rnn, time_major), W(sequence_rnn, activation), ASYMMETRIC(sequence_rnn)}},
    {LITERT_BUILTIN_UNIQUE},
    {LITERT_BUILTIN_UNPACK, 64, {W(unpack, num), W(unpack, axis)}},
};
// clang-format on

static const options_layout *find_layout(int code) {
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        if (layouts[i].code == code) {
            return &layouts[i];
        }
    }
    return NULL;
}

static int32_t word_at(const operation *op, size_t offset) {
    int32_t word = 0;
    memcpy(&word, (const char *)op->node.builtin_data + offset, sizeof word);
    return word;
}

static void write_member(const operation *op, member from, flat_table options, size_t field) {
    const void *place = (const char *)op->node.builtin_data + from.offset;
    switch (from.kind) {
    case WORD:
    case CHOICE:
        flat_set(options, field, word_at(op, from.offset) - (from.kind == CHOICE));
        break;
    case FLAG:
        flat_set(options, field, *(const uint8_t *)place != 0);
        break;
    case INLINE_LIST:
    case POINTED_LIST:
        flat_set_vector(options, field,
                        from.kind == INLINE_LIST ? place : *(const void *const *)place,
                        (size_t)word_at(op, from.count_offset), sizeof(int32_t));
        break;
    default:
        break;
    }
}

void write_builtin_options(const operation *op, flat_table parent, size_t field) {
    const options_layout *layout = op->node.builtin_data ? find_layout(op->code) : NULL;
    if (!layout || !layout->table) {
        return;
    }
    flat_set(parent, field, layout->table);
    const flat_table options = flat_set_table(parent, field + 1, MAX_FIELDS);
    for (size_t i = 0; i < MAX_FIELDS; i++) {
        write_member(op, layout->fields[i], options, i);
    }
}

// ---- What stays with LiteRT

static const char *unless_last_output_is(int type, const litert_context *context,
                                         const operation *op) {
    const litert_int_array *outputs = op->node.outputs;
    const int last = outputs->size ? outputs->data[outputs->size - 1] : LITERT_OPTIONAL_TENSOR;
    const bool agrees = last >= 0 && context->tensors[last].type == type;
    return agrees ? NULL : "its options give its output another type than the file does";
}

// A struct grows with its operator's version. Where the version is too low for a member, an old
// release has other bytes in its place.
static const char *unless_in_version(int version, bool is_set, const operation *op) {
    return is_set && op->version < version ? "it has an option that is newer than its version"
                                           : NULL;
}

static const char *options_objection(const litert_context *context, const operation *op) {
    const void *data = op->node.builtin_data;
    switch (op->code) {
    case LITERT_BUILTIN_ARG_MAX:
        return unless_last_output_is(word_at(op, AT(arg_max, output_type)), context, op);
    case LITERT_BUILTIN_ARG_MIN:
        return unless_last_output_is(word_at(op, AT(arg_min, output_type)), context, op);
    case LITERT_BUILTIN_SHAPE:
        return unless_last_output_is(word_at(op, AT(shape, out_type)), context, op);
    case LITERT_BUILTIN_UNIQUE:
        return unless_last_output_is(word_at(op, AT(unique, index_out_type)), context, op);
    case LITERT_BUILTIN_TRANSPOSE_CONV:
        return unless_in_version(4, word_at(op, AT(transpose_conv, activation)), op);
    case LITERT_BUILTIN_STRIDED_SLICE:
        return unless_in_version(8, ((const uint8_t *)data)[AT(strided_slice, offset)], op);
    case LITERT_BUILTIN_FULLY_CONNECTED:
        return op->version >= 15 && ((const litert_fully_connected_params *)data)->quant_spec
                   ? "quant_spec, which changes what the weights mean, is not supported"
                   : NULL;
    case LITERT_BUILTIN_LSTM:
        return word_at(op, AT(lstm, kernel_type)) ? "the basic kernel writes to its inputs" : NULL;
    default:
        return find_layout(op->code) ? NULL : "Ulna does not know its options";
    }
}

const char *operation_objection(const litert_context *context, const operation *op) {
    switch (op->code) {
    case LITERT_BUILTIN_IF:
    case LITERT_BUILTIN_WHILE:
    case LITERT_BUILTIN_CALL_ONCE:
    case LITERT_BUILTIN_STABLEHLO_COMPOSITE:
        return "LiteRT calls subgraphs, and offers each to the delegate by itself";
    case LITERT_BUILTIN_VAR_HANDLE:
    case LITERT_BUILTIN_READ_VARIABLE:
    case LITERT_BUILTIN_ASSIGN_VARIABLE:
        return "LiteRT keeps the variables that its subgraphs share";
    case LITERT_BUILTIN_RANDOM_UNIFORM:
    case LITERT_BUILTIN_RANDOM_STANDARD_NORMAL:
    case LITERT_BUILTIN_MULTINOMIAL:
        return "LiteRT keeps the state of its random numbers";
    default:
        return op->node.builtin_data ? options_objection(context, op) : NULL;
    }
}
