// Reading a pipe, which cannot be mapped and has no size until it ends.
#ifndef ULNA_OS_PIPE_H
#define ULNA_OS_PIPE_H

#include <ulna/layer.h>

bool ulna_is_pipe(const char *path);

// Called with each piece that arrives. False if there is no memory for it.
typedef bool ulna_pipe_sink(void *user, ulna_bytes piece);

// Waits for a writer, and reads until it closes the pipe or the sink refuses.
ulna_status ulna_drain_pipe(const char *path, ulna_pipe_sink *sink, void *user, ulna_error *error);

#endif
