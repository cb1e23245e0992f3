// Finds the working memory of custom operators. Compilers such as Vela list it among an operator's
// inputs, as a tensor that has no data and that nothing writes.
#include "formats/tflite/reader.h"
#include "formats/tflite/schema.h"

static void mark(bool *is_scratch, size_t count, ulna_flat_vector tensors, bool value) {
    for (size_t i = 0; i < tensors.count; i++) {
        const int64_t index = ulna_flat_int_at(tensors, i);
        if ((uint64_t)index < count) {
            is_scratch[index] = value;
        }
    }
}

static bool lacks_data(ulna_tflite_scope *scope, size_t index) {
    const ulna_tflite_tensor tensor = ulna_tflite_describe(scope, (int64_t)index);
    return !ulna_tflite_data(scope->reader, tensor.table).size &&
           !ulna_flat_child(tensor.table, TENSOR_SPARSITY).start &&
           ulna_shape_count(&tensor.stored_shape) > 0;
}

const bool *ulna_tflite_find_scratch(ulna_tflite_scope *scope) {
    const size_t count = scope->tensors.count;
    bool *is_scratch = ULNA_TFLITE_NEW(scope->reader, bool, count);
    bool has_foreign = false;
    for (size_t i = 0; i < scope->operators.count && ulna_tflite_ok(scope->reader); i++) {
        const ulna_flat_table entry = ulna_flat_table_at(scope->operators, i);
        if (ulna_tflite_is_foreign(scope, entry)) {
            has_foreign = true;
            mark(is_scratch, count, ulna_flat_ints(entry, OPERATOR_INPUTS), true);
        }
    }
    if (!has_foreign) {
        return is_scratch;
    }
    mark(is_scratch, count, scope->inputs, false);
    mark(is_scratch, count, scope->outputs, false);
    for (size_t i = 0; i < scope->operators.count && ulna_tflite_ok(scope->reader); i++) {
        const ulna_flat_table entry = ulna_flat_table_at(scope->operators, i);
        mark(is_scratch, count, ulna_flat_ints(entry, OPERATOR_OUTPUTS), false);
        if (!ulna_tflite_is_foreign(scope, entry)) {
            mark(is_scratch, count, ulna_flat_ints(entry, OPERATOR_INPUTS), false);
        }
    }
    for (size_t i = 0; i < count && ulna_tflite_ok(scope->reader); i++) {
        is_scratch[i] = is_scratch[i] && lacks_data(scope, i);
    }
    return is_scratch;
}
