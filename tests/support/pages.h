// Pages of memory that fault when touched, until they are opened.
#ifndef ULNA_TESTS_PAGES_H
#define ULNA_TESTS_PAGES_H

#include <stdbool.h>
#include <stddef.h>

size_t page_size(void);
void *pages_reserve(size_t size); // or NULL
bool pages_open(void *start, size_t size);
bool pages_release(void *reserved, size_t size);

#endif
