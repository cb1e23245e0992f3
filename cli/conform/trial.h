// One network of a case, run on a backend and on `ref`.
#ifndef CLI_CONFORM_TRIAL_H
#define CLI_CONFORM_TRIAL_H

#include "conform/maker.h"
#include "job.h"

typedef struct verdict {
    bool is_claimed;  // the backend took some layer; otherwise nothing was run
    bool is_refused;  // it left some layer to `ref`
    double error;     // the largest of any output
    ulna_error fault; // its status is ULNA_OK if the backend passed
} verdict;

// The maker holds a complete network.
verdict run_trial(const job *work, const maker *m, bool simplify, bool is_concurrent);

#endif
