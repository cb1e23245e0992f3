// A frame: what a session keeps in order to run one network, be it the model's or a body.
#ifndef ULNA_RUNTIME_FRAME_H
#define ULNA_RUNTIME_FRAME_H

#include "runtime/block.h"
#include "runtime/plan.h"

#define ULNA_CACHED_PLANS 8

typedef struct ulna_lifetime {
    size_t last_use; // the position of the last layer that needs the tensor's memory
    size_t output;   // 1 + the model's output that it becomes with no arithmetic, or 0
} ulna_lifetime;

struct ulna_frame {
    ulna_session *session;
    const ulna_network *network;
    ulna_arena arena;
    ulna_lifetime *lifetimes; // by tensor
    size_t source_count;
    ulna_planned *sources;  // inputs, then states: set their shapes and slots before a run
    ulna_planned **current; // by tensor: what stands for it so far in this run
    ulna_segment *plans[ULNA_CACHED_PLANS]; // the most recently used first
    ulna_list blocks;   // by depth of segment: an array with one for each kind of memory
    ulna_block **sized; // by tensor: two host blocks for one whose size only a run tells
    const ulna_tensor *const *results; // of the last run
};

// The session's frame at `index`, made for `network` on first use.
ulna_status ulna_frame_open(ulna_session *session, size_t index, const ulna_network *network,
                            ulna_frame **frame, ulna_error *error);
void ulna_frame_free(ulna_frame *frame);

// Fills in zeroed `lifetimes`.
void ulna_find_lifetimes(const ulna_network *network, ulna_lifetime *lifetimes);

ulna_status ulna_frame_run(ulna_frame *frame, ulna_error *error);

// The two blocks that belong to one of the network's tensors; NULL if there is no memory.
ulna_block *ulna_frame_blocks_of(ulna_frame *frame, const ulna_tensor *tensor);

// Runs a segment's actions, which have their memory.
ulna_status ulna_execute(ulna_frame *frame, const ulna_segment *segment, ulna_error *error);

// Before a segment is bound: lets the states that it appends to grow, and tells steps their pitch.
ulna_status ulna_make_room_in_states(ulna_session *session, const ulna_segment *segment,
                                     ulna_error *error);
ulna_status ulna_run_update(const ulna_action *action, ulna_error *error);

// Tells a branch's source whether that input of the If lies in a state, and may be updated there.
void ulna_hand_to_branch(const ulna_action *action, size_t input, const ulna_network *body,
                         ulna_planned *source);

ulna_status ulna_run_if(const ulna_action *action, ulna_error *error);
ulna_status ulna_run_while(const ulna_action *action, ulna_error *error);

#endif
