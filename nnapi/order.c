// Operations may be added in any order, and the converter needs one in which they can run.
#include "objects.h"

// What gives an operand its value, if not the operation with that index.
#define NOTHING SIZE_MAX
#define GIVEN (SIZE_MAX - 1)

typedef struct visit {
    uint32_t inputs_seen;
    bool is_started, is_placed;
    size_t caller; // the operation that is waiting for it
} visit;

typedef struct sorter {
    const ulna_nnapi_graph *graph;
    size_t *writers; // by operand
    visit *visits;   // by operation
    size_t *order;
    size_t placed;
} sorter;

static bool claim(const sorter *s, ulna_nnapi_list list, size_t writer) {
    for (uint32_t i = 0; i < list.count; i++) {
        if (s->writers[list.indices[i]] != NOTHING) {
            return false;
        }
        s->writers[list.indices[i]] = writer;
    }
    return true;
}

static bool find_writers(const sorter *s) {
    const ulna_nnapi_graph *graph = s->graph;
    for (size_t i = 0; i < graph->operand_count; i++) {
        s->writers[i] = graph->operands[i].source == ULNA_NNAPI_COMPUTED ? NOTHING : GIVEN;
    }
    bool is_sound = claim(s, graph->inputs, GIVEN);
    for (size_t i = 0; is_sound && i < graph->operation_count; i++) {
        is_sound = claim(s, graph->operations[i].outputs, i);
    }
    for (uint32_t i = 0; is_sound && i < graph->outputs.count; i++) {
        is_sound = s->writers[graph->outputs.indices[i]] < GIVEN;
    }
    return is_sound;
}

// Places an operation after all that it depends on. False for a cycle, or an input with no value.
static bool place(sorter *s, size_t current) {
    s->visits[current] = (visit){.is_started = true, .caller = NOTHING};
    while (current != NOTHING) {
        visit *v = &s->visits[current];
        const ulna_nnapi_list inputs = s->graph->operations[current].inputs;
        if (v->inputs_seen == inputs.count) {
            v->is_placed = true;
            s->order[s->placed++] = current;
            current = v->caller;
            continue;
        }
        const size_t writer = s->writers[inputs.indices[v->inputs_seen++]];
        if (writer == GIVEN || (writer != NOTHING && s->visits[writer].is_placed)) {
            continue;
        }
        if (writer == NOTHING || s->visits[writer].is_started) {
            return false;
        }
        s->visits[writer] = (visit){.is_started = true, .caller = current};
        current = writer;
    }
    return true;
}

static int sort(sorter *s, ulna_nnapi_operation *sorted) {
    REQUIRE(s->writers && s->visits && s->order && sorted, OUT_OF_MEMORY);
    REQUIRE(find_writers(s), BAD_DATA);
    for (size_t i = 0; i < s->graph->operation_count; i++) {
        REQUIRE(s->visits[i].is_placed || place(s, i), BAD_DATA);
    }
    for (size_t i = 0; i < s->placed; i++) {
        sorted[i] = s->graph->operations[s->order[i]];
    }
    return ANEURALNETWORKS_NO_ERROR;
}

int nn_order_operations(ANeuralNetworksModel *model) {
    const size_t count = model->graph.operation_count;
    REQUIRE(count && model->graph.outputs.count, BAD_DATA);
    sorter s = {&model->graph, calloc(model->graph.operand_count, sizeof *s.writers),
                calloc(count, sizeof *s.visits), calloc(count, sizeof *s.order)};
    ulna_nnapi_operation *sorted = calloc(count, sizeof *sorted);
    const int result = sort(&s, sorted);
    if (result) {
        free(s.order);
    } else {
        memcpy(model->operations, sorted, count * sizeof *sorted);
        model->positions = s.order;
    }
    free(sorted);
    free(s.visits);
    free(s.writers);
    return result;
}
