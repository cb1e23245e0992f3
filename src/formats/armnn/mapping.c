// Finding a layer's mapping, and reading the fields that descriptors share.
#include "formats/armnn/mapping.h"

static const ulna_armnn_mapping *const families[] = {ulna_armnn_matrix,    ulna_armnn_elementwise,
                                                     ulna_armnn_reducing,  ulna_armnn_moving,
                                                     ulna_armnn_selecting, ulna_armnn_recurrent};

const ulna_armnn_mapping *ulna_armnn_find_mapping(int code) {
    for (size_t i = 0; i < ULNA_COUNT_OF(families); i++) {
        for (const ulna_armnn_mapping *row = families[i]; row->code; row++) {
            if (row->code == code) {
                return row;
            }
        }
    }
    return NULL;
}

void ulna_armnn_list_layers(void (*each)(void *user, const char *name), void *user) {
    for (size_t i = 0; i < ULNA_COUNT_OF(families); i++) {
        for (const ulna_armnn_mapping *row = families[i]; row->code; row++) {
            each(user, row->name);
        }
    }
}

void ulna_armnn_check_fields(ulna_network *network, ulna_flat_table table, const char *what,
                             size_t count) {
    const size_t field = ulna_flat_next_field(table, count);
    if (field != SIZE_MAX) {
        ulna_graph_fail(network, ULNA_UNSUPPORTED,
                        "field %zu of its %s is newer than Arm NN 24.05's schema", field, what);
    }
}

size_t ulna_armnn_choice(ulna_armnn_op *op, size_t field, const char *what, size_t count) {
    const size_t value = (size_t)ulna_flat_byte(op->options, field, 0);
    if (value >= count) {
        REFUSE(op, "%s %zu is not supported", what, value);
        return 0;
    }
    return value;
}

ulna_layout ulna_armnn_layout(ulna_armnn_op *op, size_t field, int fallback) {
    const int layout = ulna_flat_byte(op->options, field, fallback);
    if (layout > NCDHW) {
        REFUSE(op, "dataLayout %d is not supported", layout);
    }
    return layout == NCHW || layout == NCDHW ? ULNA_CHANNELS_FIRST : ULNA_CHANNELS_LAST;
}

ulna_axes ulna_armnn_axes(ulna_armnn_op *op, ulna_flat_table table, size_t field) {
    const ulna_flat_vector list = ulna_flat_ints(table, field);
    ulna_axes axes = {0};
    if (list.count > ULNA_MAX_RANK) {
        REFUSE(op, "it lists %zu axes; the most is %d", list.count, ULNA_MAX_RANK);
        return axes;
    }
    for (; (size_t)axes.count < list.count; axes.count++) {
        axes.values[axes.count] = (int32_t)ulna_flat_int_at(list, (size_t)axes.count);
    }
    return axes;
}

const ulna_tensor *ulna_armnn_list(ulna_armnn_op *op, size_t field) {
    const ulna_flat_vector list = ulna_flat_ints(op->options, field);
    const ulna_tensor_info info = {ULNA_INT64, {1, {(int64_t)list.count}}};
    const ulna_tensor *constant = ulna_graph_new_constant(op->network, NULL, &info);
    for (size_t i = 0; constant && i < list.count; i++) {
        ulna_store_integer(constant, i, ulna_flat_int_at(list, i));
    }
    return constant;
}

ulna_flat_vector ulna_armnn_origins(ulna_armnn_op *op, ulna_flat_table table, size_t count) {
    enum { AXIS, VIEWS, RANK, ORIGINS, FIELDS };
    const ulna_flat_vector origins = ulna_flat_tables(table, ORIGINS);
    ulna_armnn_check_fields(op->network, table, "OriginsDescriptor", FIELDS);
    if (origins.count != count || (uint32_t)ulna_flat_int(table, VIEWS, 0) != count) {
        REJECT(op, "its numViews and viewOrigins are not for its %zu views", count);
    }
    for (size_t i = 0; i < count && ulna_graph_ok(op->network); i++) {
        if (ulna_armnn_view(op, origins, i).count != ulna_flat_int(table, RANK, 0)) {
            REJECT(op, "the origin of its view %zu does not have numDimensions entries", i);
        }
    }
    return origins;
}

ulna_axes ulna_armnn_view(ulna_armnn_op *op, ulna_flat_vector views, size_t index) {
    const ulna_flat_table view = ulna_flat_table_at(views, index);
    ulna_armnn_check_fields(op->network, view, "UintVector", 1);
    return ulna_armnn_axes(op, view, 0);
}

void ulna_armnn_spatial(ulna_armnn_op *op, size_t field, int32_t fallback, size_t rank,
                        int32_t *values) {
    for (size_t i = 0; i < rank; i++) {
        values[rank - 1 - i] = ulna_flat_int(op->options, field + i, fallback);
    }
}

ulna_window ulna_armnn_padding(ulna_armnn_op *op, size_t field, size_t rank) {
    ulna_window window = {0};
    for (size_t i = 0; i < rank; i++) {
        window.pads_before[rank - 1 - i] = int_option(op, field + (2 * i));
        window.pads_after[rank - 1 - i] = int_option(op, field + (2 * i) + 1);
    }
    return window;
}
