// A mapping that needs to know a rank which only the run will tell. It is tried with each rank, and
// If layers choose among those that it accepts. So its layers have known ranks, and fast kernels.
#include "formats/onnx/container.h"
#include "formats/onnx/subgraph.h"

enum { ATTEMPT_COST = 8192 }; // of the budget: the attempts multiply with each such input

// The ranks that one input may have, in rising order.
typedef struct candidates {
    const ulna_onnx_mapping *mapping;
    size_t input;
    const int32_t *ranks;
    size_t count;
} candidates;

static void map_with_rank(ulna_onnx_node *node, const candidates *among, int32_t rank) {
    const ulna_tensor *unranked = node->inputs[among->input];
    ulna_onnx_node ranked = *node;
    ranked.inputs = ULNA_ONNX_NEW(node, const ulna_tensor *, node->input_count + ULNA_ONNX_SLOTS);
    if (!ranked.inputs || !ulna_onnx_spend(node->scope->importer, ATTEMPT_COST)) {
        return;
    }
    const ulna_tensor *known = with_rank(node, unranked, (size_t)rank);
    for (size_t i = 0; i < node->input_count; i++) {
        ranked.inputs[i] = node->inputs[i] == unranked ? known : node->inputs[i];
    }
    if (known) {
        ulna_onnx_apply_mapping(&ranked, among->mapping);
    }
}

static void map_among(ulna_onnx_node *node, const candidates *among);

static void map_half(ulna_onnx_node *inner, bool is_lower, const void *context) {
    candidates half = *(const candidates *)context;
    const size_t middle = half.count / 2;
    half.ranks += is_lower ? 0 : middle;
    half.count = is_lower ? middle : half.count - middle;
    ulna_onnx_node local = *inner;
    local.inputs = ULNA_ONNX_NEW(inner, const ulna_tensor *, inner->input_count + ULNA_ONNX_SLOTS);
    for (size_t i = 0; local.inputs && i < inner->input_count; i++) {
        local.inputs[i] = ulna_onnx_capture(inner->scope, inner->inputs[i]);
    }
    if (local.inputs && ulna_graph_ok(inner->network)) {
        map_among(&local, &half);
    }
}

// A run with any other rank fails where the input is given the nearest of these.
static void map_among(ulna_onnx_node *node, const candidates *among) {
    if (among->count == 1) {
        map_with_rank(node, among, among->ranks[0]);
        return;
    }
    const ulna_tensor *rank =
        ulna_add_rank(node->network, NULL, node->inputs[among->input], ULNA_INT64);
    const int32_t middle = among->ranks[among->count / 2];
    const ulna_tensor *is_lower = with_number(node, ULNA_LESS, rank, middle);
    ulna_onnx_add_fork(node, &(ulna_onnx_fork){is_lower, map_half, among});
}

static size_t first_unranked(const ulna_onnx_node *node) {
    size_t i = 0;
    while (i < node->input_count && (!node->inputs[i] || rank_of(node->inputs[i]) >= 0 ||
                                     ulna_onnx_container_of(node->inputs[i]))) {
        i++;
    }
    return i;
}

static void map_for_each_rank(ulna_onnx_node *node, const ulna_onnx_mapping *mapping,
                              size_t input) {
    enum { USUAL_RANK = 4 }; // whose fault is reported if no rank will do
    ulna_node *last = node->network->last;
    int32_t ranks[ULNA_MAX_RANK + 1];
    candidates among = {mapping, input, ranks};
    for (int32_t rank = 0; rank <= ULNA_MAX_RANK; rank++) {
        map_with_rank(node, &among, rank);
        if (ulna_graph_ok(node->network)) {
            ranks[among.count++] = rank;
        }
        if (!ulna_onnx_undo(node->scope, last)) {
            return;
        }
    }
    if (!among.count) {
        ranks[among.count++] = USUAL_RANK;
    }
    map_among(node, &among);
}

void ulna_onnx_apply_mapping(ulna_onnx_node *node, const ulna_onnx_mapping *mapping) {
    ulna_node *last = node->network->last;
    node->outputs[0] = mapping->map(node);
    const size_t input = node->network->family->lacks_rank ? first_unranked(node) : SIZE_MAX;
    if (input < node->input_count && ulna_onnx_undo(node->scope, last)) {
        map_for_each_rank(node, mapping, input);
    }
}
