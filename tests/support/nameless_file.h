// An empty file that is in no folder, as memfd_create() makes on Linux alone.
#ifndef ULNA_TESTS_NAMELESS_FILE_H
#define ULNA_TESTS_NAMELESS_FILE_H

#include <stdio.h>
#include <unistd.h>

// Its descriptor, or -1.
static inline int open_nameless_file(void) {
    FILE *file = tmpfile();
    if (!file) {
        return -1;
    }
    const int fd = dup(fileno(file));
    (void)fclose(file);
    return fd;
}

#endif
