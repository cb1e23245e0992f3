// Groups are found in waves. A wave is all the undecided nodes that can run before any node that
// waits for one of them and is left to ONNX Runtime, so no path leaves a group and comes back. A
// wave is either taken whole, or loses some nodes and is found again.
#include "provider/claim.h"

#include "provider/partition.h"
#include "provider/trial.h"

#include <stdlib.h>
#include <string.h>

// Before this version, each offer's fused nodes get the same names, and those of two offers clash.
enum { FIRST_VERSION_WITH_OWN_NAMES = 25 };

// Where a node stands as a wave is found.
typedef enum standing {
    EARLIER,  // it is decided, and needs nothing of this wave
    FLOATING, // it reads only initialisers, and such nodes: a weight's DequantizeLinear, say
    IN_WAVE,
    LATER,
} standing;

typedef struct mark {
    standing standing;
    bool has_reader, has_reader_in_wave, has_reader_left;
} mark;

static standing standing_of(const graph *whole, const graph_node *node, const mark *marks) {
    bool is_floating = true;
    bool reads_wave = false;
    for (size_t i = 0; i < node->input_count; i++) {
        const graph_value *input = node->inputs[i];
        const standing producer =
            input->producer ? marks[input->producer - whole->nodes].standing : EARLIER;
        if (producer == LATER) {
            return LATER;
        }
        reads_wave |= producer == IN_WAVE;
        is_floating &= producer == FLOATING || input->is_constant || input->has_default;
    }
    if (node->fate != UNDECIDED) {
        return reads_wave ? LATER : EARLIER;
    }
    return is_floating ? FLOATING : IN_WAVE;
}

// A floating node stays with its readers, for whom it is a constant. They have been placed.
static void place_floating(const graph *whole, graph_node *node, mark *own) {
    if (own->has_reader_left) {
        graph_leave(whole, node, "it prepares a constant for a node that Ulna leaves");
    }
    const bool is_wanted = own->has_reader_in_wave || !own->has_reader;
    own->standing = node->fate == UNDECIDED && is_wanted ? IN_WAVE : LATER;
}

static void find_wave(group *wave, mark *marks) {
    const graph *whole = wave->graph;
    for (size_t i = 0; i < whole->node_count; i++) {
        marks[i] = (mark){.standing = standing_of(whole, &whole->nodes[i], marks)};
    }
    for (size_t i = whole->node_count; i-- > 0;) {
        graph_node *node = &whole->nodes[i];
        if (marks[i].standing == FLOATING) {
            place_floating(whole, node, &marks[i]);
        }
        for (size_t j = 0; j < node->input_count; j++) {
            const graph_node *producer = node->inputs[j]->producer;
            if (producer) {
                mark *earlier = &marks[producer - whole->nodes];
                earlier->has_reader = true;
                earlier->has_reader_in_wave |= marks[i].standing == IN_WAVE;
                earlier->has_reader_left |= node->fate == LEFT;
            }
        }
    }
    size_t count = 0;
    for (size_t i = 0; i < whole->node_count; i++) {
        if (marks[i].standing == IN_WAVE) {
            wave->nodes[count++] = &whole->nodes[i];
        }
    }
    group_settle(wave, count);
}

static ulna_status take(provider *self, const group *wave, ulna_model *model,
                        OrtEpGraphSupportInfo *claims, ulna_error *error) {
    provider_log(self, ORT_LOGGING_LEVEL_INFO, "Ulna takes %zu of %zu nodes, from '%s' to '%s'",
                 wave->count, wave->graph->node_count, wave->nodes[0]->name,
                 wave->nodes[wave->count - 1]->name);
    provider_log_warnings(self, model);
    partition *made = NULL;
    ULNA_TRY(partition_create(wave, model, &made, error));
    made->next = self->offered;
    self->offered = made;
    const OrtNode **handles = calloc(wave->count, sizeof *handles);
    if (!handles) {
        return OUT_OF_MEMORY(error);
    }
    for (size_t i = 0; i < wave->count; i++) {
        wave->nodes[i]->fate = TAKEN;
        handles[i] = wave->nodes[i]->handle;
    }
    const OrtNodeFusionOptions options = {.ort_version_supported = ORT_OLDEST_VERSION,
                                          .drop_constant_initializers = !made->supplied_count};
    OrtStatus *status =
        self->api->EpGraphSupportInfo_AddNodesToFuse(claims, handles, wave->count, &options);
    free(handles);
    return ort_check(self->api, status, error);
}

static ulna_status take_waves(provider *self, group *wave, mark *marks,
                              OrtEpGraphSupportInfo *claims, ulna_error *error) {
    for (find_wave(wave, marks); wave->count; find_wave(wave, marks)) {
        ulna_model *model = NULL;
        ULNA_TRY(try_group(wave, &model, error));
        if (model) {
            ULNA_TRY(take(self, wave, model, claims, error));
        }
    }
    return ULNA_OK;
}

static ulna_status divide(provider *self, const graph *whole, OrtEpGraphSupportInfo *claims,
                          ulna_error *error) {
    group wave;
    mark *marks = calloc(whole->node_count + 1, sizeof *marks);
    ulna_status status = group_create(&wave, whole, error);
    if (status == ULNA_OK) {
        status = marks ? take_waves(self, &wave, marks, claims, error) : OUT_OF_MEMORY(error);
    }
    group_free(&wave);
    free(marks);
    return status;
}

// ONNX Runtime offers a subgraph before the graph around it. Once a part of it is fused, its If or
// Loop can no longer be taken whole.
static bool is_parent_supported(const provider *self, const OrtGraph *body, const OrtNode *parent) {
    graph alone;
    group nodes = {0};
    ulna_error error;
    bool is_supported = graph_read_parent(&alone, self, body, parent, &error) == ULNA_OK &&
                        group_create(&nodes, &alone, &error) == ULNA_OK;
    if (is_supported) {
        nodes.nodes[0] = alone.nodes;
        group_settle(&nodes, 1);
        is_supported = is_group_supported(&nodes);
    }
    group_free(&nodes);
    graph_free(&alone);
    return is_supported;
}

ulna_status claim_nodes(provider *self, const OrtGraph *offered, OrtEpGraphSupportInfo *claims,
                        ulna_error *error) {
    const OrtNode *parent = NULL;
    ORT_TRY(self->api, Graph_GetParentNode(offered, &parent), error);
    if (parent) {
        // Others, such as SequenceMap, may yet be inlined, which fused nodes do not survive.
        const char *op = NULL;
        ORT_TRY(self->api, Node_GetOperatorType(parent, &op), error);
        if (strcmp(op, "If") != 0 && strcmp(op, "Loop") != 0 && strcmp(op, "Scan") != 0) {
            return ULNA_OK;
        }
    }
    const bool would_clash =
        self->api->version < FIRST_VERSION_WITH_OWN_NAMES && (parent || self->compiled);
    if (would_clash || (parent && is_parent_supported(self, offered, parent))) {
        return ULNA_OK;
    }
    graph whole;
    ulna_status status = graph_read(&whole, self, offered, error);
    if (status == ULNA_OK) {
        status = divide(self, &whole, claims, error);
    }
    graph_free(&whole);
    return status;
}
