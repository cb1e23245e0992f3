// Tells an Arm NN file from others. A build without the reader needs this too.
#ifndef ULNA_FORMATS_ARMNN_RECOGNIZE_H
#define ULNA_FORMATS_ARMNN_RECOGNIZE_H

#include "formats/flatbuffer.h"

#include <string.h>

// The schema has an identifier, but Arm NN leaves it out. So this looks for its root table: at the
// very start, with the offsets of three lists and perhaps of one table.
static inline bool ulna_armnn_recognize(ulna_bytes bytes) {
    enum { LISTS = 3, MOST_FIELDS = 6, FARTHEST_LIST = 1 << 24 };
    enum { LAST_START = 8, LAST_BARE_START = 2 }; // in words, with and without its list of fields
    uint32_t words[LAST_BARE_START + 1 + LISTS] = {0};
    memcpy(words, bytes.data, bytes.size < sizeof words ? bytes.size : sizeof words);
    if (memcmp(&words[1], "ARMN", 4) == 0) {
        return true;
    }
    const uint32_t start = words[0] / 4;
    ulna_flat_file file;
    const ulna_flat_table root = ulna_flat_open(&file, bytes);
    // The root may share its list of fields with a later table, which a cut-off file has lost.
    const bool is_cut_off = file.is_damaged;
    bool fits = words[0] % 4 == 0 && start >= 1 &&
                start <= (is_cut_off ? LAST_BARE_START : LAST_START) &&
                root.field_count <= MOST_FIELDS;
    for (size_t i = 0; fits && i < LISTS; i++) {
        const uint32_t offset =
            is_cut_off ? words[start + 1 + i] : (uint32_t)ulna_flat_int(root, i, 0);
        fits = offset && offset % 4 == 0 && offset < FARTHEST_LIST;
    }
    return fits;
}

#endif
