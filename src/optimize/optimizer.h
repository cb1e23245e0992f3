// What the steps of the pipeline share. A failure sticks to the model's network, like the
// builder's, and each step does nothing once there is one.
#ifndef ULNA_OPTIMIZE_OPTIMIZER_H
#define ULNA_OPTIMIZE_OPTIMIZER_H

#include "base/hash.h"
#include "model/model.h"

typedef struct ulna_exclusion {
    const ulna_registered *backend;
    const char *what;
    bool has_matched;
} ulna_exclusion;

typedef struct ulna_optimizer {
    ulna_model *model;
    ulna_network *network;
    ulna_model_options options;
    ulna_error *error;  // the network's
    ulna_arena scratch; // for as long as it optimises
    ulna_exclusion *exclusions;
    uint64_t fold_budget; // bytes by which constants may still grow
    uint64_t fold_credit; // bytes for rearranged and widened copies of weights, before that
    uint64_t fold_work;   // that folding may still do
    ulna_list warnings, phases;
    ulna_map saved;            // the entries of the network's .ulna file, by key
    ulna_hash small_constants; // of that file, as they were read
    ulna_blob *zeros;          // stands in for constants that the file says are packed
    ulna_list *packing;        // of ulna_packed, while a .ulna file is being compiled
    bool has_repacked;         // something that the file should have had
    bool has_told_errors;      // `on_message` has had them one by one
    bool cache_is_readonly;    // after a write that failed
} ulna_optimizer;

static inline bool ulna_optimizer_ok(const ulna_optimizer *optimizer) {
    return optimizer->error->status == ULNA_OK;
}

ULNA_PRINTF(2, 3) void ulna_warn(ulna_optimizer *optimizer, const char *format, ...);

// One of several errors: each goes to `on_message`, and joins the message as far as it fits.
void ulna_tell_error(ulna_optimizer *optimizer, const ulna_error *error);

// Appends to a list that lasts as long as the model.
void ulna_keep(ulna_optimizer *optimizer, ulna_list *list, const void *item);

// Holds declared shapes against inferred ones, as the options say, and tells every failure.
void ulna_check_shapes(ulna_optimizer *optimizer, const ulna_network *network);

// Whether any backend of the model is not one of Ulna's own.
bool ulna_has_plug_ins(const ulna_optimizer *optimizer);

// Whether any layer, in bodies too, reads or makes float16 or bfloat16.
bool ulna_has_halves(const ulna_network *network);

// The steps, in order. Those that take a network go on into its bodies.
void ulna_open_providers(ulna_optimizer *optimizer);
void ulna_verify(ulna_optimizer *optimizer);
void ulna_widen_halves(ulna_optimizer *optimizer, ulna_network *network);
void ulna_simplify(ulna_optimizer *optimizer, ulna_network *network);
void ulna_reduce_precision(ulna_optimizer *optimizer);
void ulna_mark_denormals(ulna_optimizer *optimizer);
void ulna_place(ulna_optimizer *optimizer);
void ulna_join_edges(ulna_optimizer *optimizer, ulna_network *network);
void ulna_finish(ulna_optimizer *optimizer);

#endif
