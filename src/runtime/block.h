// A block: memory of one kind that grows to the most that was asked of it, and is not preserved.
#ifndef ULNA_RUNTIME_BLOCK_H
#define ULNA_RUNTIME_BLOCK_H

#include <ulna/session.h>

// All zeros is an empty one.
typedef struct ulna_block {
    void *buffer; // a backend's handle
    char *data;   // if the host can see it
    size_t size;
    size_t wanted;           // the most that was asked of it...
    uint64_t window;         // in this window of runs; see shrinking.h
    struct ulna_block *next; // in a frame: a further one, as in ulna_offsets
} ulna_block;

// `memory` is an index into the model's kinds of memory; 0 is the host's.
ulna_status ulna_block_reserve(ulna_session *session, ulna_block *block, size_t memory, size_t size,
                               ulna_error *error);
void ulna_block_release(ulna_session *session, ulna_block *block, size_t memory);

// The most bytes that one block of that memory can have; SIZE_MAX if there is no limit.
size_t ulna_largest_block(const ulna_model *model, size_t memory);

// Counts `size` bytes of the block as needed. Reserving does so by itself.
void ulna_block_note_demand(ulna_session *session, ulna_block *block, size_t size);

// Moves the first `held` bytes of a host block into a new one of `size`. A failure changes nothing.
ulna_status ulna_block_resize(ulna_session *session, ulna_block *block, size_t held, size_t size,
                              ulna_error *error);

// Cuts a host block down to its first `held` bytes, if that halves it and there is memory to do so.
void ulna_block_shrink(ulna_session *session, ulna_block *block, size_t held);

// Gives a host block a copy of a tensor's bytes.
ulna_status ulna_block_fill(ulna_session *session, ulna_block *block, const void *data, size_t size,
                            ulna_error *error);

// Puts bytes after the first `held` of a host block, which are preserved.
ulna_status ulna_block_append(ulna_session *session, ulna_block *block, size_t held,
                              ulna_bytes bytes, ulna_error *error);

// Between any two places, of which the host can see at least one.
ulna_status ulna_copy_tensor(ulna_session *session, const ulna_tensor *to, const ulna_tensor *from,
                             ulna_error *error);

#endif
