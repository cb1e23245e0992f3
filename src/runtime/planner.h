// The state of planning one segment, and its parts: tensors, memory, joins, states and stretching.
#ifndef ULNA_RUNTIME_PLANNER_H
#define ULNA_RUNTIME_PLANNER_H

#include "runtime/frame.h"

typedef struct ulna_planner {
    ulna_frame *frame;
    ulna_segment *segment;
    const ulna_model *model;
    ulna_error *error;
    ulna_arena *arena;  // for what the action in hand works out: one of the segment's two
    ulna_trace *traces; // or NULL
} ulna_planner;

// Puts an action in those of the segment's lists that it belongs in.
ulna_status ulna_list_action(ulna_planner *planner, ulna_action *action);

// The parts of planning an action that stretching repeats.
void ulna_alias(const ulna_tensor *output, const ulna_tensor *input);
bool ulna_is_empty(const ulna_layer *layer);
bool ulna_can_evaluate(const ulna_action *action);
ulna_status ulna_plan_evaluate(ulna_planner *planner, const ulna_layer *layer);
ulna_status ulna_plan_backend_step(ulna_planner *planner, ulna_action *action);

// Whether two planned tensors lie in the same state in the same way, or both in none.
bool ulna_lie_alike(const ulna_tensor *a, const ulna_tensor *b);
// Between two segments: the value of a parameter, with no gaps.
const void *ulna_guarded_data(const ulna_planned *planned);
bool ulna_guard_holds(const ulna_guard *guard);

// Makes the segment depend on the shape of `now`, and its data too if asked, as they are.
ulna_status ulna_plan_guard(ulna_planner *planner, const ulna_planned *now, bool with_data);

// Those that return a pointer give NULL if there is no memory.

// A new tensor of this segment that stands for the network's `tensor` from here on.
ulna_planned *ulna_plan_tensor(ulna_planner *planner, const ulna_tensor *tensor);

// What stands for the network's `tensor` in this segment.
const ulna_tensor *ulna_plan_look_up(ulna_planner *planner, const ulna_tensor *tensor);

// Works out the shapes of `layer`, a copy of the node's with planned tensors, and of its body.
ulna_status ulna_plan_shapes(ulna_planner *planner, const ulna_node *node, ulna_layer *layer);

// Gives a step's outputs and scratch their memory.
ulna_status ulna_plan_memory(ulna_planner *planner, ulna_action *action);

ulna_slot *ulna_take_slot(ulna_planner *planner, const ulna_memory_kind *kind, size_t size);

// A new slot that lasts as long as the network's tensor `stored` is needed.
ulna_slot *ulna_take_slot_for(ulna_planner *planner, const ulna_tensor *stored, size_t size);

// Sets a step's `output_pitch` and `joined_inputs`, before its backend plans it.
void ulna_offer_join(const ulna_planner *planner, ulna_action *action);

// Puts the output of a step that took the offer into its Concat's slot, and returns that.
ulna_slot *ulna_place_part(ulna_planner *planner, const ulna_action *action);

// Frees the memory of the layer's tensors that nothing after it needs.
void ulna_plan_release(ulna_planner *planner, const ulna_layer *layer);

// ---- plan_states.c

// For an action with its shapes.
bool ulna_updates_in_place(const ulna_planner *planner, const ulna_action *action);
ulna_status ulna_plan_update(ulna_planner *planner, ulna_action *action);

// A Broadcast that leaves a cache as it is becomes another name for it, gaps and all.
bool ulna_pass_state_on(const ulna_action *action);

// Adds an action that copies a tensor with gaps, for use up to that position.
const ulna_tensor *ulna_plan_dense_copy(ulna_planner *planner, const ulna_tensor *tensor,
                                        size_t last_use);

// Gives an action such copies of the inputs that it needs dense, but for one.
ulna_status ulna_close_gaps(ulna_planner *planner, ulna_action *action, size_t except);

// ---- stretching.c

// Notes what a tensor is like, and makes it elastic if that has ever changed.
void ulna_trace_tensor(const ulna_planner *planner, ulna_planned *planned);

size_t ulna_with_room(size_t size);

// The size of a planned tensor's slot.
static inline size_t ulna_room_for(const ulna_tensor *tensor) {
    const size_t size = ulna_tensor_bytes(tensor);
    return ulna_planned_of(tensor)->is_elastic ? ulna_with_room(size) : size;
}

#endif
