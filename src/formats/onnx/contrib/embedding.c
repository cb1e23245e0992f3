// How tokens and their positions enter a transformer: BERT's tables, and rotary embedding.
#include "formats/onnx/encoding.h"
#include "formats/onnx/mapping.h"

enum { IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, SCALE, SHIFT, MASK, POSITION_IDS };
// QEmbedLayerNormalization has no position ids, but a scale for each input from WORDS to SHIFT, and
// then a zero point for each.
enum { FIRST_SCALE = MASK + 1, FIRST_ZERO_POINT = FIRST_SCALE + (MASK - WORDS) };
enum { FLOATS, QUANTIZED };

// An input in floats: the rows at `ids`, or all of it if that is NULL.
static const ulna_tensor *look_up(ulna_onnx_node *node, size_t input, const ulna_tensor *ids) {
    const ulna_tensor *table = node->inputs[input];
    const ulna_onnx_encoding encoding = {node->inputs[FIRST_SCALE + input - WORDS],
                                         node->inputs[FIRST_ZERO_POINT + input - WORDS]};
    if (!table || (node->variant == QUANTIZED && !encoding.scale)) {
        return REJECT(node, "input %zu%s is missing", input, table ? "'s scale" : "");
    }
    const ulna_tensor *rows = ids ? gather(node, table, ids, 0) : table;
    return node->variant == QUANTIZED ? ulna_onnx_dequantize(node, rows, &encoding, ULNA_FLOAT32)
                                      : rows;
}

// How many ones each row of the mask has; zeros if there is no mask.
static const ulna_tensor *count_tokens(ulna_onnx_node *node) {
    const ulna_tensor *mask = node->inputs[MASK];
    if (!mask) {
        return filled(node, ULNA_INT32, 0, length_list(node, node->inputs[IDS], 0));
    }
    const ulna_tensor *ones = cast(node, with_number(node, ULNA_EQUAL, mask, 1), ULNA_INT32);
    return reduce(node, ULNA_REDUCE_SUM, ones, INTEGERS(node, 1), false);
}

static const ulna_tensor *map_embed_layer_norm(ulna_onnx_node *node) {
    const ulna_tensor *const *inputs = node->inputs;
    const ulna_normalize_desc desc = {
        ULNA_NORM_MEAN_VARIANCE, {1, {-1}}, ulna_onnx_float(node, "epsilon", 1e-12F)};
    ulna_onnx_ignore(node, "mask_index_type"); // it says whether output 1 exists
    const ulna_tensor *positions = node->variant == FLOATS && inputs[POSITION_IDS]
                                       ? inputs[POSITION_IDS]
                                       : count_to(node, length_of(node, inputs[IDS], 1));
    const ulna_tensor *sum = look_up(node, WORDS, inputs[IDS]);
    sum = binary(node, ULNA_ADD, sum, look_up(node, POSITIONS, positions));
    if (inputs[SEGMENT_IDS]) {
        sum = binary(node, ULNA_ADD, sum, look_up(node, SEGMENTS, inputs[SEGMENT_IDS]));
    }
    node->outputs[1] = ulna_onnx_wants(node, 1) ? count_tokens(node) : NULL;
    node->outputs[2] = sum;
    const ulna_tensor *scale = look_up(node, SCALE, NULL);
    return ulna_add_normalize(node->network, NULL, sum, scale, look_up(node, SHIFT, NULL), &desc);
}

// ONNX Runtime takes a table's rows to be as wide as the part that turns, whatever its shape says.
static const ulna_tensor *as_pairs(ulna_onnx_node *node, const ulna_tensor *table, int32_t pairs) {
    if (!pairs || dim_of(table, 1) == pairs) {
        return table;
    }
    const ulna_tensor *used = with_number(node, ULNA_MUL, length_list(node, table, 0), pairs);
    const ulna_tensor *start =
        ulna_add_slice_by_size(node->network, NULL, as_list(node, table), INTEGERS(node, 0), used);
    return reshape(node, start, INTEGERS(node, -1, pairs));
}

// Without num_heads, each head of a packed input is as wide as the tables can turn. 0 if unknown.
static int32_t count_heads(const ulna_tensor *x, const ulna_tensor *table) {
    const int64_t width = dim_of(x, 2);
    const int64_t pairs = dim_of(table, 1);
    return pairs > 0 && width > 0 && width <= INT32_MAX ? (int32_t)(width / pairs / 2) : 0;
}

// The same for sizes that only a run knows, as [batch, heads, sequence, depth].
static const ulna_tensor *unpack_by_table(ulna_onnx_node *node, const ulna_tensor *x,
                                          const ulna_tensor *table) {
    const ulna_tensor *depth = with_number(node, ULNA_MUL, length_list(node, table, 1), 2);
    const ulna_tensor *shape = JOIN(node, dims_of(node, x, 0, 2), INTEGERS(node, -1), depth);
    return TRANSPOSE(node, reshape(node, x, shape), 0, 2, 1, 3);
}

static const ulna_tensor *map_rotary_embedding(ulna_onnx_node *node) {
    const ulna_tensor *x = node->inputs[0];
    const ulna_tensor *positions = node->inputs[1];
    ulna_rotary_embedding_desc desc = {ulna_onnx_int(node, "num_heads", 0),
                                       ulna_onnx_int(node, "interleaved", 0)};
    const int32_t turned = ulna_onnx_int(node, "rotary_embedding_dim", 0);
    ulna_onnx_ignore(node, "scale");              // as ONNX Runtime does
    ulna_onnx_ignore(node, "is_packed_batching"); // it only lifts a check on the length
    if (turned < 0 || turned % 2) {
        return REJECT(node, "rotary_embedding_dim is %d, which makes no pairs", turned);
    }
    if (need_rank(node, positions) < 2) { // that of the first token
        const ulna_tensor *offsets = count_to(node, length_of(node, x, -2));
        const ulna_tensor *first = as_scalar(node, cast(node, positions, ULNA_INT64));
        positions = UNSQUEEZE(node, binary(node, ULNA_ADD, first, offsets), 0);
    }
    const ulna_tensor *cosines = as_pairs(node, node->inputs[2], turned / 2);
    const ulna_tensor *sines = as_pairs(node, node->inputs[3], turned / 2);
    if (rank_of(x) == 4) { // its shape has the last word
        desc.heads = 0;
    } else if (!desc.heads && need_rank(node, x) == 3) {
        desc.heads = count_heads(x, cosines);
    }
    const bool is_unpacked = rank_of(x) == 3 && !desc.heads;
    const ulna_tensor *heads = is_unpacked ? unpack_by_table(node, x, cosines) : x;
    const ulna_tensor *y =
        ulna_add_rotary_embedding(node->network, NULL, heads, cosines, sines, positions, &desc);
    return is_unpacked ? reshape(node, TRANSPOSE(node, y, 0, 2, 1, 3), shape_of(node, x)) : y;
}

const ulna_onnx_mapping ulna_onnx_embedding[] = {
    {"com.microsoft:EmbedLayerNormalization", map_embed_layer_norm, 1, 9, FLOATS},
    {"com.microsoft:QEmbedLayerNormalization", map_embed_layer_norm, 1, 18, QUANTIZED},
    {"com.microsoft:RotaryEmbedding", map_rotary_embedding, 4, 4},
    {0},
};
