// Reading While layers that count their turns, and the lists that they fill.
#ifndef ULNA_OPTIMIZE_PASSES_LOOPS_LOOPS_H
#define ULNA_OPTIMIZE_PASSES_LOOPS_LOOPS_H

#include "graph/values.h"
#include "optimize/passes/match.h"

// Rules search a loop's values, so they pass over a loop that has more.
#define ULNA_MOST_LOOP_VALUES 32

static inline bool ulna_is_small_loop(const ulna_node *node) {
    return node->layer.op == ULNA_OP_WHILE && node->layer.input_count <= ULNA_MOST_LOOP_VALUES;
}

// One of the loop's values as its body gets it, and as the body hands it on.
static inline const ulna_tensor *ulna_loop_value(const ulna_node *loop, size_t index) {
    return ulna_port_tensor(&ulna_node_body(loop, 1)->inputs, index);
}

static inline const ulna_tensor *ulna_loop_next(const ulna_node *loop, size_t index) {
    return ulna_port_tensor(&ulna_node_body(loop, 1)->outputs, index);
}

// Which value a tensor of the body or of the condition is; SIZE_MAX if it is none.
size_t ulna_loop_index(const ulna_node *loop, const ulna_tensor *tensor);

// Whether that value starts at 0, and each turn adds 1 to it.
bool ulna_is_loop_counter(const ulna_node *loop, size_t index);

// The number of turns, if the condition only compares counters with constants; else -1.
int64_t ulna_loop_turns(const ulna_node *loop);

// The same elements before any reshapes.
const ulna_tensor *ulna_before_views(const ulna_tensor *tensor);

// What each turn writes into that value, a list, at the turn's own index on axis 0; or NULL.
const ulna_tensor *ulna_loop_item(const ulna_node *loop, size_t index);

#endif
