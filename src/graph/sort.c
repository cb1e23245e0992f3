// Kahn's algorithm, with a heap of ready layers for each group.
#include "graph/sort.h"

typedef struct heap {
    ulna_node **nodes;
    size_t count;
} heap;

typedef struct sorter {
    ulna_group_function *group_of;
    heap ready[ULNA_MAX_GROUPS];
    size_t *waiting; // by position: inputs still to be made
} sorter;

static size_t group(const sorter *sort, const ulna_node *node) {
    return sort->group_of ? sort->group_of(node) : 0;
}

static void push(heap *ready, ulna_node *node) {
    size_t at = ready->count++;
    for (; at && ready->nodes[(at - 1) / 2]->layer.index > node->layer.index; at = (at - 1) / 2) {
        ready->nodes[at] = ready->nodes[(at - 1) / 2];
    }
    ready->nodes[at] = node;
}

static ulna_node *pop(heap *ready) {
    ulna_node **nodes = ready->nodes;
    ulna_node *first = nodes[0];
    ulna_node *last = nodes[--ready->count];
    size_t at = 0;
    for (size_t child = 1; child < ready->count; at = child, child = (2 * at) + 1) {
        child +=
            child + 1 < ready->count && nodes[child + 1]->layer.index < nodes[child]->layer.index;
        if (nodes[child]->layer.index > last->layer.index) {
            break;
        }
        nodes[at] = nodes[child];
    }
    nodes[at] = last;
    return first;
}

// Group 1 if it has a layer ready, or else the group with the earliest one, if any has.
static heap *next_group(sorter *sort) {
    heap *best = &sort->ready[1];
    if (best->count) {
        return best;
    }
    for (heap *other = best + 1; other < sort->ready + ULNA_MAX_GROUPS; other++) {
        if (other->count &&
            (!best->count || other->nodes[0]->layer.index < best->nodes[0]->layer.index)) {
            best = other;
        }
    }
    return best;
}

static ulna_node *next_ready(sorter *sort, heap **current) {
    if (sort->ready[0].count) {
        return pop(&sort->ready[0]);
    }
    if (!(*current)->count) {
        *current = next_group(sort);
    }
    return (*current)->count ? pop(*current) : NULL;
}

static void start(sorter *sort, const ulna_network *network, ulna_node **room) {
    size_t sizes[ULNA_MAX_GROUPS] = {0};
    for (const ulna_node *node = network->first; node; node = node->next) {
        sizes[group(sort, node)]++;
    }
    for (size_t i = 0; i < ULNA_MAX_GROUPS; room += sizes[i++]) {
        sort->ready[i].nodes = room;
    }
    for (ulna_node *node = network->first; node; node = node->next) {
        for (size_t i = 0; i < node->layer.input_count; i++) {
            const ulna_tensor *input = node->layer.inputs[i];
            sort->waiting[node->layer.index] += input && input->producer;
        }
        if (!sort->waiting[node->layer.index]) {
            push(&sort->ready[group(sort, node)], node);
        }
    }
}

static void release_readers(sorter *sort, const ulna_node *node) {
    for (size_t i = 0; i < node->layer.output_count; i++) {
        for (const ulna_use *use = ulna_value_of(node->layer.outputs[i])->uses; use;
             use = use->next) {
            if (use->node && --sort->waiting[use->node->layer.index] == 0) {
                push(&sort->ready[group(sort, use->node)], use->node);
            }
        }
    }
}

void ulna_graph_number(ulna_network *network) {
    size_t position = 0;
    for (ulna_node *node = network->first; node; node = node->next) {
        node->layer.index = position++;
    }
}

bool ulna_graph_sort(ulna_network *network, ulna_group_function *group_of) {
    const size_t count = network->node_count;
    ulna_arena *scratch = &network->family->scratch;
    ulna_arena_reset(scratch);
    sorter sort = {group_of,
                   .waiting = ulna_graph_check(network, ULNA_NEW(scratch, size_t, count))};
    ulna_node **order = ulna_graph_check(network, ULNA_NEW(scratch, ulna_node *, 2 * count));
    if (!ulna_graph_ok(network)) {
        return true;
    }
    ulna_graph_number(network);
    start(&sort, network, order + count);
    heap *current = &sort.ready[1];
    for (size_t i = 0; i < count; i++) {
        order[i] = next_ready(&sort, &current);
        if (!order[i]) {
            return false;
        }
        release_readers(&sort, order[i]);
    }
    for (size_t i = 0; i < count; i++) {
        order[i]->previous = i ? order[i - 1] : NULL;
        order[i]->next = i + 1 < count ? order[i + 1] : NULL;
        order[i]->layer.index = i;
    }
    network->first = count ? order[0] : NULL;
    network->last = count ? order[count - 1] : NULL;
    return true;
}
