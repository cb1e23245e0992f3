// Simplifications of the layers that move data. Each returns whether it changed anything.
#ifndef ULNA_OPTIMIZE_PASSES_MOVEMENT_H
#define ULNA_OPTIMIZE_PASSES_MOVEMENT_H

#include "optimize/passes/passes.h"

// Works out what shape arithmetic can be while some dimensions are unknown.
bool ulna_fold_shapes(ulna_network *network);

// Merges transposes, and moves them through the layers between them so that they cancel.
bool ulna_move_transposes(ulna_network *network);

ulna_rule ulna_simplify_view;
ulna_rule ulna_simplify_slice;
ulna_rule ulna_gather_to_slice;
ulna_rule ulna_merge_bitcasts;
ulna_rule ulna_drop_scale_later;
ulna_rule ulna_transpose_weights;
ulna_rule ulna_merge_across_reshape;
ulna_rule ulna_merge_across_transpose;
ulna_rule ulna_unflatten_dense;
ulna_rule ulna_sink_through_dense;
ulna_rule ulna_sink_through_pick;
ulna_rule ulna_transpose_to_reshape;
ulna_rule ulna_transpose_into_matmul;

#endif
