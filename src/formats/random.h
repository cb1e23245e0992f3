// Random keys for the operators of a file.
#ifndef ULNA_FORMATS_RANDOM_H
#define ULNA_FORMATS_RANDOM_H

#include "graph/graph.h"

#include <ulna/ops/random.h>

// Operators with the same two `seeds` draw the same numbers, as in their home engines. One with
// none (NULL) gets a stream to itself, far from the seeds that people choose.
static inline const ulna_tensor *ulna_import_random_key(ulna_network *network,
                                                        const int64_t *seeds) {
    const ulna_random_key_desc desc =
        seeds ? (ulna_random_key_desc){{seeds[0], seeds[1]}, .repeatable = true}
              : (ulna_random_key_desc){{network->family->random_streams++, INT64_MIN}};
    return ulna_add_random_key(network, NULL, &desc);
}

#endif
