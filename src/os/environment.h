// The process's environment variables.
#ifndef ULNA_OS_ENVIRONMENT_H
#define ULNA_OS_ENVIRONMENT_H

#include <stddef.h>

// For short values: a longer one does not come whole. It is empty if the variable is not set.
void ulna_read_variable(const char *name, char *value, size_t size);

#endif
