// For tests that change a .ulna file on purpose, and want it read all the same.
#ifndef ULNA_TESTS_FORGING_H
#define ULNA_TESTS_FORGING_H

#include <stddef.h>

// Makes each checksum right again, as far as the file still says where its parts are.
void forge_checksums(unsigned char *file, size_t size);

#endif
