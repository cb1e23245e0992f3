// Shared libraries, loaded at run time.
#ifndef ULNA_OS_LIBRARY_H
#define ULNA_OS_LIBRARY_H

// Both give NULL if they fail, and ulna_library_failure() then says why.
void *ulna_library_open(const char *path);
void *ulna_library_search(const char *name); // in the system's folders
const char *ulna_library_failure(void);

void *ulna_library_symbol(void *library, const char *name); // or NULL
void ulna_library_close(void *library);

#endif
