// What several commands work out from a model's report and from the events of a profiled run.
#ifndef CLI_REPORTS_H
#define CLI_REPORTS_H

#include <ulna/ulna.h>

// At the shapes that it was optimised for.
uint64_t model_macs(const ulna_model *model);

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
