// How much of the schema this reader knows: that of LiteRT 2.4. Anything newer may change what a
// model means, so it is refused.
#include "formats/tflite/reader.h"
#include "formats/tflite/schema.h"

#include <string.h>

// The members of BuiltinOptions2 are counted on from here, so that one number names any table.
#define OPTIONS_2 256
#define LAST_OPTIONS 126
#define LAST_OPTIONS_2 (OPTIONS_2 + 23)

typedef struct known_operator {
    const char *name;
    uint8_t newest_version;
    uint16_t options; // its table, as a member of the union
    uint8_t option_count;
} known_operator;

// Any other operator has one version, and no options.
// clang-format off
static const known_operator operators[] = {
    {"ABS", 5}, {"ADD", 6, 11, 2}, {"ARG_MAX", 3, 40, 1}, {"ARG_MIN", 3, 57, 1},
    {"AVERAGE_POOL_2D", 3, 5, 6}, {"BATCH_MATMUL", 5, 101, 3}, {"BATCH_TO_SPACE_ND", 4},
    {"BIDIRECTIONAL_SEQUENCE_LSTM", 3, 69, 6}, {"BIDIRECTIONAL_SEQUENCE_RNN", 3, 70, 4},
    {"BROADCAST_TO", 5}, {"BUCKETIZE", 1, 115, 1}, {"CALL_ONCE", 1, 103, 1}, {"CAST", 10, 37, 2},
    {"CONCATENATION", 7, 10, 2}, {"CONV_2D", 8, 1, 7}, {"CONV_3D", 1, 106, 8},
    {"CONV_3D_TRANSPOSE", 1, 106, 8}, {"COS", 2}, {"CUMSUM", 1, 102, 2},
    {"DEPTHWISE_CONV_2D", 7, 2, 7}, {"DEPTH_TO_SPACE", 2, 94, 1}, {"DEQUANTIZE", 10},
    {"DIV", 2, 29, 1}, {"DYNAMIC_UPDATE_SLICE", 6}, {"EMBEDDING_LOOKUP", 6}, {"EQUAL", 5},
    {"EXP", 2}, {"FAKE_QUANT", 2, 58, 4}, {"FILL", 5}, {"FLOOR_DIV", 3}, {"FLOOR_MOD", 2},
    {"FULLY_CONNECTED", 17, 8, 6}, {"GATHER", 8, 23, 2}, {"GATHER_ND", 6}, {"GELU", 3, 116, 1},
    {"GREATER", 3}, {"GREATER_EQUAL", 3}, {"IF", 1, 92, 2}, {"L2_NORMALIZATION", 2, 12, 1},
    {"L2_POOL_2D", 1, 5, 6}, {"LEAKY_RELU", 2, 75, 1}, {"LESS", 3}, {"LESS_EQUAL", 2},
    {"LOCAL_RESPONSE_NORMALIZATION", 1, 13, 4}, {"LOG", 2}, {"LOGISTIC", 3}, {"LOG_SOFTMAX", 2},
    {"LSTM", 4, 14, 5}, {"MAXIMUM", 4}, {"MAX_POOL_2D", 3, 5, 6}, {"MEAN", 3, 27, 1},
    {"MINIMUM", 4}, {"MIRROR_PAD", 3, 77, 1}, {"MUL", 8, 21, 1}, {"MULTINOMIAL", 1, 114, 2},
    {"NOT_EQUAL", 4}, {"ONE_HOT", 1, 61, 1}, {"PACK", 5, 59, 2}, {"PAD", 6}, {"PADV2", 6},
    {"QUANTIZE", 6}, {"RANDOM_STANDARD_NORMAL", 1, 114, 2}, {"RANDOM_UNIFORM", 1, 114, 2},
    {"RANGE", 2}, {"REDUCE_ALL", 1, 27, 1}, {"REDUCE_ANY", 1, 27, 1}, {"REDUCE_MAX", 3, 27, 1},
    {"REDUCE_MIN", 3, 27, 1}, {"REDUCE_PROD", 2, 27, 1}, {"RELU", 3}, {"RELU6", 3},
    {"RESHAPE", 1, 17, 1}, {"RESIZE_BILINEAR", 4, 15, 4}, {"RESIZE_NEAREST_NEIGHBOR", 4, 74, 2},
    {"REVERSE_SEQUENCE", 1, 87, 2}, {"REVERSE_V2", 4}, {"RNN", 3, 7, 2}, {"RSQRT", 3},
    {"SELECT", 4}, {"SELECT_V2", 2}, {"SHAPE", 1, 55, 1}, {"SIGN", 2}, {"SIN", 2}, {"SLICE", 8},
    {"SOFTMAX", 4, 9, 1}, {"SPACE_TO_BATCH_ND", 4}, {"SPACE_TO_DEPTH", 2, 19, 1},
    {"SPARSE_TO_DENSE", 3, 50, 1}, {"SPLIT", 5, 35, 1}, {"SPLIT_V", 3, 79, 1}, {"SQRT", 2},
    {"SQUARED_DIFFERENCE", 2}, {"SQUEEZE", 2, 30, 1}, {"STABLEHLO_COMPOSITE", 1, OPTIONS_2 + 21, 5},
    {"STRIDED_SLICE", 8, 32, 6}, {"SUB", 5, 28, 2}, {"SUM", 2, 27, 1}, {"SVDF", 4, 6, 3},
    {"TANH", 3}, {"TILE", 3}, {"TOPK_V2", 3}, {"TRANSPOSE", 9}, {"TRANSPOSE_CONV", 5, 49, 5},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", 4, 71, 6}, {"UNIDIRECTIONAL_SEQUENCE_RNN", 3, 31, 3},
    {"UNIQUE", 1, 80, 1}, {"UNPACK", 6, 64, 2}, {"VAR_HANDLE", 1, 111, 2}, {"WHERE", 2},
    {"WHILE", 1, 93, 2},
};
// clang-format on

static known_operator find_operator(const char *name) {
    for (size_t i = 0; i < ULNA_COUNT_OF(operators); i++) {
        if (strcmp(operators[i].name, name) == 0) {
            return operators[i];
        }
    }
    return (known_operator){.name = name, .newest_version = 1};
}

static size_t option_count_of(int options) {
    for (size_t i = 0; i < ULNA_COUNT_OF(operators); i++) {
        if (operators[i].options == options) {
            return operators[i].option_count;
        }
    }
    return 0;
}

const char *ulna_tflite_unknown_field(ulna_tflite_reader *reader, ulna_flat_table table,
                                      const char *table_name, size_t known) {
    const size_t field = ulna_flat_next_field(table, known);
    if (field == SIZE_MAX) {
        return NULL;
    }
    const char *text = ulna_arena_format(
        &reader->arena, "has field %zu of %s, which Ulna does not know", field, table_name);
    return ulna_graph_check(reader->root, (void *)text);
}

void ulna_tflite_check_fields(ulna_tflite_reader *reader, ulna_flat_table table,
                              const char *table_name, size_t known) {
    const char *unknown = ulna_tflite_unknown_field(reader, table, table_name, known);
    if (unknown) {
        ulna_graph_fail(reader->root, ULNA_UNSUPPORTED, "the file %s", unknown);
    }
}

// As in LiteRT, a table that belongs to another operator counts as none.
static void read_options(ulna_tflite_op *op, const known_operator *known, bool is_second) {
    const size_t field = is_second ? OPERATOR_NEWER_OPTIONS : OPERATOR_OPTIONS;
    const int member = ulna_flat_byte(op->table, field - 1, 0);
    if (member == 0) {
        return;
    }
    const int options = is_second ? OPTIONS_2 + member : member;
    const ulna_flat_table table = ulna_flat_child(op->table, field);
    if (options > (is_second ? LAST_OPTIONS_2 : LAST_OPTIONS)) {
        REFUSE(op, "it has table %d of %s, which Ulna does not know", member,
               is_second ? "BuiltinOptions2" : "BuiltinOptions");
    }
    ulna_tflite_check_fields(op->scope->reader, table, "the operator's options",
                             option_count_of(options));
    if (options == known->options) {
        op->options = table;
    }
}

void ulna_tflite_read_options(ulna_tflite_op *op, const char *name, ulna_flat_table code) {
    const known_operator known = find_operator(name);
    const int32_t version = ulna_flat_int(code, CODE_VERSION, 1);
    if (version < 1 || version > known.newest_version) {
        REFUSE(op, "it has version %d, and the newest that Ulna knows is %d", (int)version,
               known.newest_version);
    }
    const int format = ulna_flat_byte(op->table, OPERATOR_CUSTOM_OPTIONS_FORMAT, 0);
    if (format != 0) {
        REFUSE(op, "it has custom_options_format %d, which Ulna does not know", format);
    }
    ulna_tflite_check_fields(op->scope->reader, code, "OperatorCode", CODE_FIELDS);
    ulna_tflite_check_fields(op->scope->reader, op->table, "Operator", OPERATOR_FIELDS);
    op->options = (ulna_flat_table){op->table.file};
    read_options(op, &known, false);
    read_options(op, &known, true);
}
