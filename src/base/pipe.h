// Reading a pipe, which cannot be mapped and has no size until it ends.
#ifndef ULNA_BASE_PIPE_H
#define ULNA_BASE_PIPE_H

#include "base/blob.h"

bool ulna_is_pipe(const char *path);

// Waits for a writer, and reads until it closes the pipe or the allocator refuses.
ulna_status ulna_read_pipe(const ulna_allocator *allocator, const char *path, ulna_blob **blob,
                           ulna_error *error);

#endif
