// The state of planning one segment, and its parts: tensors, memory, and joins.
#ifndef ULNA_RUNTIME_PLANNER_H
#define ULNA_RUNTIME_PLANNER_H

#include "runtime/frame.h"

typedef struct ulna_planner {
    ulna_frame *frame;
    ulna_segment *segment;
    const ulna_model *model;
    ulna_error *error;
} ulna_planner;

// Makes the segment depend on the shape of `now`, and its data too if asked, as they are.
ulna_status ulna_plan_watch(ulna_planner *planner, const ulna_planned *now, bool with_data);

// Those that return a pointer give NULL if there is no memory.

// A new tensor of this segment that stands for the network's `tensor` from here on.
ulna_planned *ulna_plan_tensor(ulna_planner *planner, const ulna_tensor *tensor);

// What stands for the network's `tensor` in this segment.
const ulna_tensor *ulna_plan_look_up(ulna_planner *planner, const ulna_tensor *tensor);

// Works out the shapes of `layer`, a copy of the node's with planned tensors, and of its body.
ulna_status ulna_plan_shapes(ulna_planner *planner, const ulna_node *node, ulna_layer *layer);

// Gives a step's outputs and scratch their memory.
ulna_status ulna_plan_memory(ulna_planner *planner, ulna_action *action);

// A new slot that lasts as long as the network's tensor `stored` is needed.
ulna_slot *ulna_take_slot_for(ulna_planner *planner, const ulna_tensor *stored, size_t size);

// Sets a step's `output_pitch` and `joined_inputs`, before its backend plans it.
void ulna_offer_join(const ulna_planner *planner, ulna_action *action);

// Puts the output of a step that took the offer into its Concat's slot, and returns that.
ulna_slot *ulna_place_part(ulna_planner *planner, const ulna_action *action);

// Frees the memory of the layer's tensors that nothing after it needs.
void ulna_plan_release(ulna_planner *planner, const ulna_layer *layer);

#endif
