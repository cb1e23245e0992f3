// Finding the parts of a .ulna file of any version, and holding them to their checksums.
#ifndef ULNA_FORMATS_ULNA_SECTIONS_H
#define ULNA_FORMATS_ULNA_SECTIONS_H

#include "model/saved.h"

typedef struct ulna_sections {
    uint32_t flags;
    ulna_bytes graph, data;
    ulna_saved saved;
} ulna_sections;

// All of them lie within the file. Weights, packed or not, are left to be checked by their readers.
ulna_status ulna_find_sections(ulna_bytes file, ulna_sections *sections, ulna_error *error);

#endif
