// The folders of `run -o` and `--debug-dir`. Earlier files are replaced only once all the new ones
// are written. Those that get no replacement may be the user's own, so they stay, with a warning.
#ifndef CLI_DATA_OUTPUT_FOLDERS_H
#define CLI_DATA_OUTPUT_FOLDERS_H

#include "data/array.h"

#include <ulna/status.h>

// Writes them as 0.npy, 1.npy and so on.
ulna_status outputs_save(const array *outputs, size_t count, const char *folder, ulna_error *error);

// Makes a folder inside `folder` for the library to write layers' outputs to.
ulna_status debug_folder_begin(const char *folder, char **staging, ulna_error *error);

// Moves them up into `folder`, and removes and frees `staging`. `outcome` is how the command ended,
// and is passed on. What a failed run got to is kept, unless it failed to write.
ulna_status debug_folder_end(const char *folder, char *staging, ulna_status outcome,
                             ulna_error *error);

#endif
