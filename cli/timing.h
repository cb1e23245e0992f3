// Timing repeated runs.
#ifndef CLI_TIMING_H
#define CLI_TIMING_H

#include "job.h"

typedef struct sample_list {
    double *values; // free() them
    size_t count;
} sample_list;

void samples_add(sample_list *samples, double value);

// Sorts them. `fraction` goes from 0 for the least to 1 for the greatest; 0 if there are none.
double samples_quantile(sample_list *samples, double fraction);

double now_ms(void);

// Warms up, then adds each run's milliseconds to `times` for as long as --runs and --seconds ask.
// Without --runs it stops at `most_runs`. `after_run` may be NULL.
typedef void run_observer(void *user, const ulna_session *session);
ulna_status time_runs(job *work, size_t most_runs, sample_list *times, run_observer *after_run,
                      void *user, ulna_error *error);

#endif
