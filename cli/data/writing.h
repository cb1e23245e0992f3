// Writing files so that a failure leaves the earlier ones whole.
#ifndef CLI_DATA_WRITING_H
#define CLI_DATA_WRITING_H

#include <ulna/status.h>

// A file's new content, which waits beside it until it is committed. A pipe or a device has no
// content to keep, and is written directly.
typedef struct draft {
    char *path;
    FILE *stream;
    char *target;    // `path` with its links followed
    char *temporary; // NULL if it is written directly
} draft;

// A draft that fails to open is left all zeros.
ulna_status draft_open(const char *path, draft *file, ulna_error *error);

// Puts the drafts in place if every write to all of them succeeded, and discards them.
ulna_status drafts_commit(draft *files, size_t count, ulna_error *error);
void drafts_discard(draft *files, size_t count);

// Fails if any write did. Committing does it too; calling it sooner frees the file descriptor.
ulna_status draft_close(draft *file, ulna_error *error);

// Makes a folder and its parents, unless they exist.
ulna_status folder_create(const char *path, ulna_error *error);

#endif
