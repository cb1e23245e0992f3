// --frame: the first input takes a camera's frames.
#ifndef CLI_FRAMES_H
#define CLI_FRAMES_H

#include "job.h"

// Changes the job's network, which has just been read.
ulna_status frames_apply(job *work, ulna_error *error);

#endif
