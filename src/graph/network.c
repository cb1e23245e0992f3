// A network's life, its error, its metadata, and walking its layers.
#include "graph/context.h"
#include "graph/signatures.h"
#include "graph/values.h"

#include <inttypes.h>
#include <string.h>

void ulna_graph_fail(ulna_network *network, ulna_status status, const char *format, ...) {
    if (ulna_graph_ok(network)) {
        ulna_error *error = &network->family->error;
        va_list arguments;
        va_start(arguments, format);
        error->status = status;
        (void)vsnprintf(error->message, sizeof error->message, format, arguments);
        va_end(arguments);
    }
}

void ulna_graph_lack_rank(ulna_network *network) {
    if (ulna_graph_ok(network)) {
        network->family->lacks_rank = true;
        ulna_graph_fail(network, ULNA_UNSUPPORTED, "it needs a known rank, and an input has none");
    }
}

void *ulna_graph_check(ulna_network *network, void *allocated) {
    if (!allocated && ulna_graph_ok(network)) {
        ulna_out_of_memory(&network->family->error);
    }
    return allocated;
}

void *ulna_graph_copy(ulna_network *network, const void *data, size_t size) {
    return ulna_graph_check(network, ulna_arena_copy(ulna_graph_arena(network), data, size));
}

char *ulna_graph_text(ulna_network *network, const char *text) {
    return ulna_graph_check(network, ulna_arena_text(ulna_graph_arena(network), text));
}

bool ulna_graph_append_in(ulna_network *network, ulna_arena *arena, ulna_list *list,
                          const void *item) {
    return ulna_graph_check(network, item && ulna_list_append(list, arena, item) ? list : NULL);
}

bool ulna_graph_append(ulna_network *network, ulna_list *list, const void *item) {
    return ulna_graph_append_in(network, ulna_graph_arena(network), list, item);
}

void ulna_graph_remember(ulna_network *network, ulna_map *map, ulna_bytes key, const void *value) {
    ulna_graph_check(network, value && ulna_map_set(map, key, value) ? map : NULL);
}

const char *ulna_graph_name(ulna_network *network, const char *name) {
    enum { LONGEST = 1024, LONGEST_CHARACTER = 4 };
    size_t length = name ? strnlen(name, LONGEST) : 0;
    while (length > LONGEST - LONGEST_CHARACTER && ((unsigned char)name[length] & 0xC0) == 0x80) {
        length--;
    }
    const char *own = length ? ulna_graph_copy(network, name, length) : NULL;
    return own ? own : "";
}

static ulna_network *add_network(ulna_family *family, size_t depth) {
    ulna_network *network = ULNA_NEW(&family->arena, ulna_network, 1);
    if (!network || !ulna_list_append(&family->networks, &family->arena, network)) {
        return NULL;
    }
    network->family = family;
    network->depth = depth;
    return network;
}

static bool keep_options(ulna_family *family, const ulna_network_options *options) {
    const size_t count = options->backend_option_count;
    ulna_option *own = ULNA_NEW(&family->arena, ulna_option, count);
    family->options = *options;
    family->options.backend_options = own;
    bool kept = own != NULL;
    for (size_t i = 0; kept && i < count; i++) {
        own[i] = options->backend_options[i];
        own[i].name = ulna_arena_text(&family->arena, own[i].name);
        kept = own[i].name != NULL;
        if (kept && own[i].type == ULNA_OPTION_TEXT) {
            own[i].value.text = ulna_arena_text(&family->arena, own[i].value.text);
            kept = own[i].value.text != NULL;
        }
    }
    return kept;
}

void ulna_runtime_free(ulna_runtime *runtime) {
    ulna_context *context = ulna_runtime_context(runtime);
    if (context && atomic_fetch_sub_explicit(&context->owners, 1, memory_order_acq_rel) == 1) {
        context->destroy(runtime);
    }
}

void ulna_release_blobs(ulna_list *blobs) {
    while (blobs->count) {
        ulna_blob_release(blobs->items[--blobs->count]);
    }
}

static void free_family(ulna_family *family) {
    for (size_t i = 1; i < family->signatures.count; i++) {
        ulna_network_free(((ulna_signature *)family->signatures.items[i])->network);
    }
    for (size_t i = 0; i < family->networks.count; i++) {
        const ulna_list *values = &((ulna_network *)family->networks.items[i])->values;
        for (size_t j = 0; j < values->count; j++) {
            ulna_blob_release(((ulna_value *)values->items[j])->blob);
        }
    }
    ulna_release_blobs(&family->files);
    ulna_release_blobs(&family->blobs);
    ulna_arena_free(&family->scratch);
    ulna_arena_free(&family->arena);
    ulna_runtime *runtime = family->runtime;
    ulna_quota_close(family->quota);
    ulna_release(ulna_runtime_allocator(runtime), family);
    ulna_runtime_free(runtime);
}

static ulna_status start_family(ulna_family *family, const ulna_network_options *options,
                                ulna_network **root, ulna_error *error) {
    const ulna_runtime_options *limits = ulna_runtime_limits(family->runtime);
    if (!family->quota) {
        family->quota =
            ulna_quota_open(&limits->allocator, limits->max_model_bytes, "max_model_bytes");
    }
    ULNA_NEED_MEMORY(family->quota, error);
    family->arena.allocator = family->scratch.allocator = ulna_quota_allocator(family->quota);
    *root = keep_options(family, options) ? add_network(family, 0) : NULL;
    return *root ? ULNA_OK : ulna_quota_explain(family->quota, ulna_out_of_memory(error), error);
}

static ulna_status create_family(ulna_runtime *runtime, const ulna_network_options *options,
                                 ulna_quota *shared, ulna_network **root, ulna_error *error) {
    *root = NULL;
    const ulna_allocator *allocator = ulna_runtime_allocator(runtime);
    ulna_family *family = ulna_allocate_zeroed(allocator, 1, sizeof *family);
    ULNA_NEED_MEMORY(family, error);
    family->runtime = runtime;
    family->quota = shared ? ulna_quota_share(shared) : NULL;
    atomic_fetch_add_explicit(&ulna_runtime_context(runtime)->owners, 1, memory_order_relaxed);
    const ulna_status status = start_family(family, options, root, error);
    if (status != ULNA_OK) {
        free_family(family);
    }
    return status;
}

ulna_status ulna_network_create_sized(ulna_runtime *runtime, const ulna_network_options *options,
                                      size_t size, ulna_network **network, ulna_error *error) {
    *network = NULL;
    ulna_network_options given;
    ULNA_TRY(ulna_read_struct(&given, sizeof given, options, size, error));
    if (!runtime) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "a network needs a runtime");
    }
    return create_family(runtime, &given, NULL, network, error);
}

ulna_status ulna_network_create_like(const ulna_family *like, ulna_quota *quota,
                                     ulna_network **network, ulna_error *error) {
    ULNA_TRY(create_family(like->runtime, &like->options, quota, network, error));
    ulna_network *made = *network;
    ULNA_NEED_MEMORY(made, error);
    ulna_family *own = made->family;
    own->format = like->format;
    own->may_lack_outputs = like->may_lack_outputs;
    own->annotation = like->annotation;
    own->annotation.data = ulna_graph_copy(made, like->annotation.data, like->annotation.size);
    for (size_t i = 0; i < like->files.count; i++) {
        if (ulna_graph_append(made, &own->files, like->files.items[i])) {
            ulna_blob_retain(like->files.items[i]);
        }
    }
    for (size_t i = 0; i < like->data_files.count; i++) {
        ulna_graph_append(made, &own->data_files, ulna_graph_text(made, like->data_files.items[i]));
    }
    return ULNA_OK;
}

void ulna_network_free(ulna_network *network) {
    if (network && network == network->family->networks.items[0]) {
        free_family(network->family);
    }
}

ulna_network *ulna_network_create_body(ulna_network *parent) {
    if (!ulna_graph_ok(parent)) {
        return NULL;
    }
    ulna_family *family = parent->family;
    const ulna_runtime_options *limits = ulna_runtime_limits(family->runtime);
    if (parent->depth >= limits->max_nesting || family->networks.count > limits->max_layers) {
        ulna_graph_fail(parent, ULNA_LIMIT_EXCEEDED,
                        "bodies are past the limit of %" PRIu64 " deep (max_nesting) or %" PRIu64
                        " in all (max_layers)",
                        limits->max_nesting, limits->max_layers);
        return NULL;
    }
    ulna_network *body = ulna_graph_check(parent, add_network(family, parent->depth + 1));
    if (body) {
        body->origins = parent->origins;
        body->next_name = parent->next_name;
    }
    return body;
}

ulna_status ulna_network_status(const ulna_network *network, ulna_error *error) {
    if (!network) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "the network is NULL");
    }
    const ulna_error *stuck = &network->family->error;
    if (error && error != stuck && stuck->status != ULNA_OK) {
        *error = *stuck;
    }
    return ulna_quota_explain(network->family->quota, stuck->status, error);
}

void ulna_add_metadata(ulna_network *network, const char *key, const void *value, size_t size) {
    if (!ulna_graph_ok(network)) {
        return;
    }
    const ulna_metadata entry = {ulna_graph_text(network, key),
                                 {ulna_graph_copy(network, value, size), size}};
    if (ulna_graph_ok(network)) {
        ulna_graph_append(network, &network->family->metadata,
                          ulna_graph_copy(network, &entry, sizeof entry));
    }
}

const ulna_metadata *ulna_network_metadata(const ulna_network *network, size_t index) {
    return ulna_list_at(&network->family->metadata, index);
}

const ulna_tensor *ulna_network_find_tensor(const ulna_network *network, const char *name) {
    for (size_t i = 0; i < network->values.count; i++) {
        const ulna_tensor *tensor = network->values.items[i];
        const bool is_erased = tensor->producer && !ulna_node_of(tensor->producer)->network;
        if (!is_erased && strcmp(tensor->name, name) == 0) {
            return tensor;
        }
    }
    return NULL;
}

static bool walk(const ulna_network *network, ulna_visitor *visit, void *user, size_t depth) {
    bool going = true;
    for (const ulna_node *node = network->first; going && node; node = node->next) {
        going = visit(user, &node->layer, depth);
        for (const ulna_network *body = ulna_node_body(node, 0); going && body; body = body->next) {
            going = walk(body, visit, user, depth + 1);
        }
    }
    return going;
}

void ulna_network_visit(const ulna_network *network, ulna_visitor *visit, void *user) {
    walk(network, visit, user, 0);
}
