// Timing repeated runs.
#ifndef CLI_TIMING_H
#define CLI_TIMING_H

#include "job.h"

typedef struct series {
    double *values; // free() them
    size_t count;
} series;

void series_add(series *samples, double value);

// Sorts the series. `fraction` goes from 0 for the least to 1 for the greatest; 0 if it is empty.
double series_quantile(series *samples, double fraction);

double now_ms(void);

// Warms up, then adds each run's milliseconds to `times` for as long as --runs and --seconds ask.
// Without --runs it stops at `most_runs`. `after_run` may be NULL.
typedef void run_observer(void *user, const ulna_session *session);
ulna_status time_runs(job *work, size_t most_runs, series *times, run_observer *after_run,
                      void *user, ulna_error *error);

// The position of an event's placement in the report. Events come in nearly that order, so the
// search is short if it starts from the position of the one before.
size_t find_placement(const ulna_report *report, const ulna_event *event, size_t start);

// An If or a While, whose time is that of the layers inside it.
bool holds_other_layers(const ulna_placement *placement);

// The part of the last run's time that went to `ref`, for a model with the `profile` option.
double reference_share(const ulna_session *session);

// Says so, if that part is large enough to matter.
void print_reference_share(double share);

#endif
