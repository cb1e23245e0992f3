// Showing each layer's outputs: to the caller's `on_layer_output`, and as .npy files.
#include "ops/elements.h"
#include "os/file.h"
#include "runtime/session.h"

#include <string.h>

// NULL for the types that NumPy lacks.
static const char *npy_type(ulna_type type) {
    static const char *const codes[] = {
        [ULNA_FLOAT32] = "<f4",  [ULNA_FLOAT16] = "<f2", [ULNA_FLOAT64] = "<f8",
        [ULNA_BOOL] = "|b1",     [ULNA_INT8] = "|i1",    [ULNA_UINT8] = "|u1",
        [ULNA_INT16] = "<i2",    [ULNA_UINT16] = "<u2",  [ULNA_INT32] = "<i4",
        [ULNA_UINT32] = "<u4",   [ULNA_INT64] = "<i8",   [ULNA_UINT64] = "<u8",
        [ULNA_COMPLEX64] = "<c8"};
    return codes[type];
}

static ulna_status write_npy(const char *path, const ulna_tensor *tensor, ulna_error *error) {
    enum { PREFIX = 10, SIZE = 320 };
    char header[SIZE] = "\x93NUMPY\x01";
    header[8] = (char)((SIZE - PREFIX) & 0xFF);
    header[9] = (char)((SIZE - PREFIX) >> 8);
    int length =
        PREFIX + sprintf(header + PREFIX, "{'descr': '%s', 'fortran_order': False, 'shape': (",
                         npy_type(tensor->type));
    for (int32_t axis = 0; axis < tensor->shape.rank; axis++) {
        length += sprintf(header + length, "%lld,", (long long)tensor->shape.dims[axis]);
    }
    length += sprintf(header + length, ")}");
    memset(header + length, ' ', (size_t)(SIZE - length));
    header[SIZE - 1] = '\n';
    const ulna_bytes parts[] = {{header, SIZE}, {tensor->data, ulna_tensor_bytes(tensor)}};
    return ulna_write_file(path, parts, 2, false, error);
}

// The file is named by the layer's place in the report, the output's number, and what is safe of
// the layer's name. Types that NumPy lacks are written as their float32 values.
static ulna_status save(const ulna_session *session, const ulna_node *node, size_t index,
                        const ulna_tensor *tensor, ulna_error *error) {
    char name[101] = {0};
    for (size_t i = 0; i + 1 < sizeof name && node->layer.name[i]; i++) {
        const char c = node->layer.name[i];
        const bool is_safe =
            (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '-';
        name[i] = (char)(is_safe ? c : '_');
    }
    char path[ULNA_PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%04zu.%zu.%s.npy", session->model->debug_folder,
                   ulna_assignment_of(node)->position, index, name);
    if (npy_type(tensor->type)) {
        return write_npy(path, tensor, error);
    }
    ulna_tensor floats = {.type = ULNA_FLOAT32, .shape = tensor->shape};
    floats.data = ulna_allocate(session->allocator, ulna_tensor_bytes(&floats));
    ULNA_NEED_MEMORY(floats.data, error);
    ulna_load_floats(tensor, floats.data);
    const ulna_status status = write_npy(path, &floats, error);
    ulna_release(session->allocator, floats.data);
    return status;
}

ulna_status ulna_show_outputs(ulna_session *session, const ulna_action *action, ulna_error *error) {
    const ulna_model *model = session->model;
    for (size_t i = 0; action->kind != ULNA_ACTION_COPY && i < action->layer.output_count; i++) {
        const ulna_tensor *output = action->layer.outputs[i];
        if (ulna_is_dead(output)) {
            continue;
        }
        ulna_tensor shown = *output;
        if (!shown.data) {
            ULNA_TRY(
                ulna_block_reserve(session, &session->shown, 0, ulna_tensor_bytes(output), error));
            shown.data = session->shown.data;
            shown.storage = (ulna_storage){0};
            ULNA_TRY(ulna_copy_tensor(session, &shown, output, error));
        }
        if (model->on_layer_output) {
            model->on_layer_output(model->user, &action->node->layer, &shown);
        }
        if (model->debug_folder) {
            ULNA_TRY(save(session, action->node, i, &shown, error));
        }
    }
    return ULNA_OK;
}
