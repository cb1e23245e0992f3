#include "optimize/passes/movement.h"

ulna_rule *const ulna_arranging_rules[] = {ulna_simplify_view,
                                           ulna_simplify_slice,
                                           ulna_gather_to_slice,
                                           ulna_merge_bitcasts,
                                           ulna_drop_scale_later,
                                           ulna_transpose_weights,
                                           NULL};

ulna_rule *const ulna_transpose_rules[] = {ulna_merge_across_reshape,  ulna_merge_across_transpose,
                                           ulna_unflatten_dense,       ulna_sink_through_dense,
                                           ulna_sink_through_pick,     ulna_transpose_to_reshape,
                                           ulna_transpose_into_matmul, NULL};
