// Giving back the memory that a large input left behind.
//
// Runs are counted off in windows. If a whole window has asked for less than half of what the
// session holds, the session lets go of it, and the next run allocates what it needs. If the memory
// is soon needed again, large inputs belong to steady use: the windows then grow until each holds
// one, and runs allocate nothing again.
#ifndef ULNA_RUNTIME_SHRINKING_H
#define ULNA_RUNTIME_SHRINKING_H

#include <ulna/session.h>

#define ULNA_FIRST_WINDOW 64 // runs

typedef struct ulna_demand {
    uint64_t window; // the number of the present one
    uint64_t window_length, runs;
    size_t wanted;        // the sum over all blocks of the most that this window asked of each
    size_t shrunk_from;   // what the session held before it last shrank, or 0
    uint64_t shrunk_when; // the window that began then
} ulna_demand;

// Counts a run that is about to start.
void ulna_shrink_if_due(ulna_session *session);

#endif
