// What a command works with: the runtime, options, model and session that its flags ask for.
#ifndef CLI_JOB_H
#define CLI_JOB_H

#include "arguments.h"
#include "metadata.h"

#include <ulna/ulna.h>

typedef struct job {
    const arguments *given;
    ulna_runtime *runtime;
    ulna_model_options options; // from the flags; a command may change them before it loads
    ulna_network *network;      // after job_read()
    ulna_model *model;          // after job_load()
    ulna_session *session;
    bool needs_seed; // the session gets --seed, or else the seed 0
    model_metadata metadata;
} job;

// Makes the runtime, with its plug-ins, and the options. Finish the job even if this fails.
ulna_status job_start(job *work, ulna_error *error);
void job_finish(job *work);

// Reads the model's file as a network.
ulna_status job_read(job *work, ulna_error *error);

// Goes from the model's file to a model and a session, replacing any that the job had.
ulna_status job_load(job *work, ulna_error *error);
void job_unload(job *work);

ulna_status job_run(job *work, ulna_error *error);

// For calls whose arguments come from a file: a wrong one is then not wrong usage.
static inline ulna_status blame_data(ulna_status status) {
    return status == ULNA_INVALID_ARGUMENT ? ULNA_INVALID_DATA : status;
}

#endif
