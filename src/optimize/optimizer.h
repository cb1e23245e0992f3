// What the phases of the pipeline share. A failure sticks to the model's network, like the
// builder's, and each phase does nothing once there is one.
#ifndef ULNA_OPTIMIZE_OPTIMIZER_H
#define ULNA_OPTIMIZE_OPTIMIZER_H

#include "model/model.h"
#include "model/pool.h"
#include "model/saved.h"

typedef struct ulna_exclusion {
    const ulna_registered *backend;
    const char *what;
    bool has_matched;
} ulna_exclusion;

typedef struct ulna_optimizer {
    ulna_model *model;
    ulna_network *network;
    ulna_model_options options;
    ulna_error *error;           // the network's
    ulna_arena scratch;          // for as long as it optimises
    uint64_t callers_float_mode; // which must not reach folded constants or packed weights
    ulna_exclusion *exclusions;
    // With several signatures, each has an optimiser. The first has the others, of which those with
    // no `model` have failed or are yet to begin.
    struct ulna_optimizer *first, *others;
    size_t other_count;
    const char *signature; // the name of one of the others
    ulna_pool *pool;
    uint64_t fold_budget; // bytes by which constants may still grow
    uint64_t fold_credit; // bytes for rearranged and widened copies of weights, before that
    uint64_t fold_work;   // that folding may still do
    ulna_list warnings, phases;
    ulna_node *usual_shapes;   // the If that was added for backends with static shapes, or NULL
    size_t *packed_readers;    // by tensor id: how many of its readers no longer need its data
    size_t counted_ids;        // the length of that
    ulna_saved saved;          // the network's .ulna file, if it has one
    ulna_map saved_entries;    // of that file, by key
    ulna_hash small_constants; // of that file, as they were read
    ulna_blob *zeros;          // stands in for constants that the file says are packed
    bool is_compiling;         // a .ulna file
    ulna_list compiled;        // entries of the weight store that go into it
    bool has_repacked;         // something that the file should have had
    bool has_told_errors;      // `on_message` has had them one by one
    bool cache_is_readonly;    // after a write that failed
} ulna_optimizer;

static inline bool ulna_optimizer_ok(const ulna_optimizer *optimizer) {
    return optimizer->error->status == ULNA_OK;
}

// After trying a layer in another form: takes back an error that only says it cannot have that.
static inline void ulna_forget_refusal(ulna_optimizer *optimizer) {
    ulna_error *error = optimizer->error;
    if (error->status == ULNA_UNSUPPORTED || error->status == ULNA_INVALID_MODEL) {
        error->status = ULNA_OK;
    }
}

#define ULNA_SCRATCH_NEW(optimizer, type, count)                                                   \
    ((type *)ulna_graph_check((optimizer)->network, ULNA_NEW(&(optimizer)->scratch, type, (count))))

// Passes a message to the caller's `on_message`, if there is one.
void ulna_tell(ulna_optimizer *optimizer, ulna_severity severity, const char *message);

// Returns the report's copy of the text.
ULNA_PRINTF(2, 3) const char *ulna_warn(ulna_optimizer *optimizer, const char *format, ...);

// Holds declared shapes against inferred ones, as the options say, and tells every failure.
void ulna_check_shapes(ulna_optimizer *optimizer, const ulna_network *network);

// Whether any backend of the model is not one of Ulna's own.
bool ulna_has_plug_ins(const ulna_optimizer *optimizer);

// Whether any layer, in bodies too, reads or makes float16 or bfloat16.
bool ulna_has_halves(const ulna_network *network);

// Whether it is a constant whose data some reader has not packed.
bool ulna_is_read_unpacked(const ulna_optimizer *optimizer, const ulna_value *value);

typedef enum ulna_phase_id {
    ULNA_PHASE_OPEN,
    ULNA_PHASE_VERIFY,
    ULNA_PHASE_SIMPLIFY,
    ULNA_PHASE_PRECISION,
    ULNA_PHASE_PLACE,
    ULNA_PHASE_JOIN,
    ULNA_PHASE_FINISH,
} ulna_phase_id;

// Two ways to begin. The first needs `optimizer->options`, and takes over `network` even if it
// fails. From then to the end, the thread is in IEEE floating-point mode.
ulna_status ulna_begin_optimizing(ulna_optimizer *optimizer, ulna_network *network,
                                  ulna_error *error);
ulna_status ulna_begin_on_copy(ulna_optimizer *optimizer, const ulna_network *network,
                               const ulna_model_options *options, size_t size, ulna_error *error);
// Takes every signature through the phases. A later one that fails is left out, with its reason.
void ulna_optimize_signatures(ulna_optimizer *first, ulna_phase_id last);
// Follows each successful beginning. The model is freed if `model` is NULL.
ulna_status ulna_end_optimizing(ulna_optimizer *optimizer, ulna_model **model, ulna_error *error);

// The same three calls for one signature.
bool ulna_make_model(ulna_optimizer *optimizer, ulna_network *network);
void ulna_run_phases(ulna_optimizer *optimizer, ulna_phase_id from, ulna_phase_id last);
void ulna_close_optimizer(ulna_optimizer *optimizer);

// What the phases do, in order. Those that take a network go on into its bodies.
void ulna_open_providers(ulna_optimizer *optimizer);
void ulna_verify(ulna_optimizer *optimizer);
void ulna_widen_halves(ulna_optimizer *optimizer, ulna_network *network);
void ulna_simplify(ulna_optimizer *optimizer, ulna_network *network);
void ulna_reduce_precision(ulna_optimizer *optimizer);
void ulna_mark_denormals(ulna_optimizer *optimizer);
void ulna_place(ulna_optimizer *optimizer);
void ulna_warn_of_unused_exclusions(ulna_optimizer *optimizer);
void ulna_join_edges(ulna_optimizer *optimizer, ulna_network *network);
void ulna_settle_constants(ulna_optimizer *optimizer);
void ulna_finish(ulna_optimizer *optimizer);

#endif
