#include "optimize/placement/views.h"

#include "base/errors.h"
#include "graph/shapes.h"
#include "graph/subgraph.h"
#include "graph/values.h"
#include "optimize/placement/cache.h"

void ulna_views_reject(const ulna_views *views, const char *format, ...) {
    char rule[ULNA_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(rule, sizeof rule, format, arguments);
    va_end(arguments);
    ulna_graph_fail(views->network, ULNA_BACKEND_ERROR, "backend '%s' gave an invalid rewrite: %s",
                    views->provider->table->name, rule);
}

static bool are_its_own(const ulna_views *views, const ulna_layer *const *layers, size_t count) {
    const ulna_subgraph *partition = views->partition;
    if (!count) {
        ulna_views_reject(views, "a list of layers is empty");
    }
    for (size_t i = 0; i < count && ulna_graph_ok(views->network); i++) {
        const ulna_layer *layer = layers[i];
        if (!layer || layer->index >= partition->layer_count ||
            partition->layers[layer->index] != layer) {
            ulna_views_reject(views, "layer '%s' is not in its subgraph", layer ? layer->name : "");
        }
    }
    return ulna_graph_ok(views->network);
}

static bool list_once(ulna_views *views, const ulna_layer *const *layers, size_t count) {
    for (size_t i = 0; i < count && ulna_graph_ok(views->network); i++) {
        if (views->is_listed[layers[i]->index]) {
            ulna_views_reject(views, "layer '%s' is listed twice", layers[i]->name);
        }
        views->is_listed[layers[i]->index] = true;
    }
    return ulna_graph_ok(views->network);
}

static const ulna_subgraph *view(ulna_views *views, const ulna_layer *const *layers, size_t count) {
    return are_its_own(views, layers, count)
               ? ulna_subgraph_of(views->network, &views->optimizer->scratch, layers, count)
               : NULL;
}

// The boundary is worked out again, so that a backend cannot misstate it.
static ulna_change *add_change(ulna_views *views, ulna_change_kind kind,
                               const ulna_layer *const *layers, size_t count, const char *text) {
    ulna_arena *scratch = &views->optimizer->scratch;
    const ulna_change change = {kind, view(views, layers, count), ulna_arena_text(scratch, text)};
    if (!change.old || !list_once(views, layers, count)) {
        return NULL;
    }
    ulna_change *kept = change.text ? ulna_arena_copy(scratch, &change, sizeof change) : NULL;
    return ulna_graph_append_in(views->network, scratch, views->changes, kept) ? kept : NULL;
}

// The product of the known dimensions, negated for each unknown one.
static int64_t signed_count(const ulna_shape *shape, size_t *unknowns) {
    int64_t count = 1;
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        count *= shape->dims[axis];
        *unknowns += shape->dims[axis] < 0;
    }
    return count;
}

static bool have_same_count(const ulna_shape *a, const ulna_shape *b) {
    size_t unknowns = 0;
    const bool same = signed_count(a, &unknowns) == signed_count(b, &unknowns);
    return ulna_shape_equal(a, b) || (a->rank >= 0 && b->rank >= 0 && same && unknowns <= 2);
}

static void check_deletion(const ulna_views *views, const ulna_subgraph *old) {
    if (old->output_count > old->input_count) {
        ulna_views_reject(views, "the deleted layers from '%s' on have %zu outputs but %zu inputs",
                          old->layers[0]->name, old->output_count, old->input_count);
    }
    for (size_t i = 0; i < old->output_count && ulna_graph_ok(views->network); i++) {
        const ulna_tensor *in = old->inputs[i];
        const ulna_tensor *out = old->outputs[i];
        if (!ulna_same_encoding(in, out)) {
            ulna_views_reject(views,
                              "deleting '%s' would join tensors of another type or quantisation",
                              out->producer->name);
        } else if (!have_same_count(&in->shape, &out->shape)) {
            ulna_views_reject(views,
                              "deleting '%s' would join %s to %s, another number of elements",
                              out->producer->name, ulna_shape_text(&in->shape).text,
                              ulna_shape_text(&out->shape).text);
        }
    }
}

static void mark(ulna_views *views, ulna_verdict verdict, const ulna_layer *const *layers,
                 size_t count, const char *reason) {
    if (verdict == ULNA_LAYERS_FAILED) {
        add_change(views, ULNA_CHANGE_FAIL, layers, count, reason ? reason : "its rewrite failed");
    } else if (verdict == ULNA_LAYERS_DELETED) {
        const ulna_change *change = add_change(views, ULNA_CHANGE_DELETE, layers, count, NULL);
        if (change) {
            check_deletion(views, change->old);
        }
    } else if (verdict != ULNA_LAYERS_UNTOUCHED) {
        ulna_views_reject(views, "%d is not a verdict", (int)verdict);
    } else if (count && are_its_own(views, layers, count)) {
        list_once(views, layers, count);
    }
}

static void keep_rest(ulna_views *views) {
    views->keeps_rest = true;
}

static void fuse(ulna_views *views, const ulna_layer *const *layers, size_t count,
                 const char *kind) {
    add_change(views, ULNA_CHANGE_FUSE, layers, count, kind);
}

static ulna_network *scratch_network(ulna_views *views) {
    ulna_network *network = ulna_network_create_body(views->network);
    if (network) {
        ulna_graph_insert_before(network, NULL);
    }
    return network;
}

static void check_ends(const ulna_views *views, const char *side, const ulna_tensor *const *old,
                       size_t count, const ulna_list *ports) {
    const bool allow_expanded = views->optimizer->model->allow_expanded_dims;
    if (ports->count != count) {
        ulna_views_reject(views, "a replacement has %zu %ss, but what it replaces has %zu",
                          ports->count, side, count);
    }
    for (size_t i = 0; i < count && ulna_graph_ok(views->network); i++) {
        const ulna_tensor *new = ulna_port_tensor(ports, i);
        if (!ulna_same_encoding(old[i], new)) {
            ulna_views_reject(
                views, "a replacement's %s %zu is %s, but '%s' is %s or is quantised differently",
                side, i, ulna_type_name(new->type), old[i]->name, ulna_type_name(old[i]->type));
        } else if (!ulna_shapes_agree(&old[i]->shape, &new->shape) &&
                   !(allow_expanded && ulna_shape_is_known(&old[i]->shape) &&
                     ulna_shapes_agree_squeezed(&old[i]->shape, &new->shape))) {
            ulna_views_reject(views, "a replacement's %s %zu has shape %s, but '%s' has %s", side,
                              i, ulna_shape_text(&new->shape).text, old[i]->name,
                              ulna_shape_text(&old[i]->shape).text);
        }
    }
}

static void substitute(ulna_views *views, const ulna_subgraph *old, ulna_network *replacement) {
    if (!old || !replacement || replacement->family != views->network->family ||
        replacement->depth <= views->network->depth || replacement->is_attached) {
        ulna_views_reject(views, "a substitution needs a view, and a scratch network of its own");
        return;
    }
    ulna_change *change =
        add_change(views, ULNA_CHANGE_SUBSTITUTE, old->layers, old->layer_count, NULL);
    if (change) {
        change->replacement = replacement;
        check_ends(views, "input", change->old->inputs, change->old->input_count,
                   &replacement->inputs);
        check_ends(views, "output", change->old->outputs, change->old->output_count,
                   &replacement->outputs);
        ulna_check_shapes(views->optimizer, replacement);
    }
}

// An entry of the weight store that lasts until `rewrite` returns.
static ulna_packed *new_entry(ulna_views *views) {
    ulna_packed *packed = ulna_store_claim(&views->optimizer->model->store, NULL);
    return ulna_graph_append(views->network, &views->entries, packed) ? packed : NULL;
}

static ulna_bytes cache_load(ulna_views *views, const ulna_subgraph *subgraph) {
    const ulna_cache_request request = {views->provider, subgraph, .is_rewrite = true};
    ulna_packed *packed = subgraph ? new_entry(views) : NULL;
    if (!packed || !ulna_cache_load(views->optimizer, &request, packed)) {
        return (ulna_bytes){0};
    }
    views->optimizer->model->report.cache_hits++;
    return packed->prepared.bytes;
}

static void cache_store(ulna_views *views, const ulna_subgraph *subgraph, ulna_bytes bytes) {
    const ulna_cache_request request = {views->provider, subgraph, .is_rewrite = true};
    ulna_packed *packed = subgraph ? new_entry(views) : NULL;
    if (packed) {
        packed->prepared.bytes = bytes;
        ulna_cache_store(views->optimizer, &request, packed);
    }
}

static void warn(ulna_views *views, const char *message) {
    ulna_warn(views->optimizer, "backend '%s': %s", views->provider->table->name, message);
}

void ulna_offer_views(ulna_host *host) {
    host->mark = mark;
    host->keep_rest = keep_rest;
    host->fuse = fuse;
    host->view = view;
    host->scratch_network = scratch_network;
    host->substitute = substitute;
    host->cache_load = cache_load;
    host->cache_store = cache_store;
    host->warn = warn;
}

void ulna_collect_views(ulna_views *views) {
    const ulna_subgraph *partition = views->partition;
    const ulna_provider *provider = views->provider;
    ulna_error *stuck = views->optimizer->error;
    views->is_listed = ULNA_SCRATCH_NEW(views->optimizer, bool, partition->layer_count);
    if (!views->is_listed) {
        return;
    }
    for (size_t i = 0; i < partition->layer_count; i++) {
        ulna_node_of(partition->layers[i])->layer.index = i;
    }
    ulna_error error;
    const ulna_status status =
        provider->table->rewrite(provider->context, partition, views, ulna_blank_error(&error));
    if (stuck->status == ULNA_INVALID_MODEL || stuck->status == ULNA_INVALID_ARGUMENT) {
        ulna_error_within(stuck, ULNA_BACKEND_ERROR, "backend '%s' built an invalid replacement",
                          provider->table->name);
    } else if (status != ULNA_OK) {
        ulna_graph_fail(views->network, status, "backend '%s' could not rewrite: %s",
                        provider->table->name, error.message);
    }
    for (size_t i = 0; i < partition->layer_count && !views->keeps_rest; i++) {
        if (!views->is_listed[i]) {
            ulna_views_reject(views, "layer '%s' is in no list", partition->layers[i]->name);
        }
    }
    for (size_t i = 0; i < views->entries.count; i++) {
        ulna_store_release(views->entries.items[i]);
    }
}
