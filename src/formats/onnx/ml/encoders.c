// The operators of ai.onnx.ml that look numbers up in a list.
#include "formats/onnx/lookup.h"
#include "formats/onnx/ml/scores.h"

// The keys or the values, from whichever of their attributes the node has.
static const ulna_tensor *read_side(ulna_onnx_node *node, const char *side) {
    static const char *const forms[] = {"int64s", "floats", "tensor"};
    for (size_t i = 0; i < ULNA_COUNT_OF(forms); i++) {
        char name[32];
        (void)snprintf(name, sizeof name, "%s_%s", side, forms[i]);
        const ulna_tensor *list = ulna_onnx_constant(node, name);
        if (has_values(list) && rank_of(list) == 1) {
            return list;
        }
    }
    return REFUSE(node, "its %s are not a list of numbers; strings are not supported", side);
}

static const ulna_tensor *read_default(ulna_onnx_node *node, ulna_type type) {
    const ulna_tensor *as_integer = integer(node, ulna_onnx_int64(node, "default_int64", -1));
    const ulna_tensor *as_real = scalar(node, type, ulna_onnx_float(node, "default_float", -0.0F));
    const ulna_tensor *given = ulna_onnx_constant(node, "default_tensor");
    ulna_onnx_ignore(node, "default_string");
    const ulna_tensor *by_type = ulna_type_is_float(type) ? as_real : as_integer;
    return reshape(node, cast(node, given ? given : by_type, type), INTEGERS(node, 1));
}

static const ulna_tensor *map_label_encoder(ulna_onnx_node *node) {
    const ulna_onnx_lookup among = {read_side(node, "keys"), .matches_nan = node->opset >= 4};
    const ulna_tensor *values = read_side(node, "values");
    if (!ulna_onnx_need_length(node, values, "values_*", list_length(among.keys))) {
        return NULL;
    }
    const ulna_tensor *table = JOIN(node, values, read_default(node, values->type));
    return gather(node, table, ulna_onnx_look_up(node, node->inputs[0], &among), 0);
}

// Float32 rows, with a 1 in the column that has each position's number, if one does.
static const ulna_tensor *one_hot(ulna_onnx_node *node, const ulna_tensor *positions,
                                  const ulna_tensor *columns) {
    return cast(node, binary(node, ULNA_EQUAL, UNSQUEEZE(node, positions, -1), columns),
                ULNA_FLOAT32);
}

static const ulna_tensor *positions_up_to(ulna_onnx_node *node, int64_t end) {
    return cast(node, count_to(node, integer(node, end)), ULNA_INT32);
}

// Short rows are copied from a table. Without `zeros`, an unknown category must fail the run, and
// does so as an index past the end of a list.
static const ulna_tensor *map_one_hot_encoder(ulna_onnx_node *node) {
    enum { LONGEST_COPIED = 128 };
    const ulna_onnx_lookup among = {ulna_onnx_integer_attribute(node, "cats_int64s"),
                                    .last_wins = true};
    const int64_t count = (int64_t)list_length(among.keys);
    if (!count) {
        return REFUSE(node, "it has no integer categories; strings are not supported");
    }
    const ulna_tensor *allowed = positions_up_to(node, count + !!ulna_onnx_int(node, "zeros", 1));
    const ulna_tensor *columns = positions_up_to(node, count);
    const ulna_tensor *found =
        ulna_onnx_look_up(node, cast(node, node->inputs[0], ULNA_INT64), &among);
    return count <= LONGEST_COPIED ? gather(node, one_hot(node, allowed, columns), found, 0)
                                   : one_hot(node, gather(node, allowed, found, 0), columns);
}

const ulna_onnx_mapping ulna_onnx_ml_encoders[] = {
    {"ai.onnx.ml:LabelEncoder", map_label_encoder, 1, 1},
    {"ai.onnx.ml:OneHotEncoder", map_one_hot_encoder, 1, 1},
    {0},
};
