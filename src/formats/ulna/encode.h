// Turning a network into the bytes of a .ulna file with nothing packed.
#ifndef ULNA_FORMATS_ULNA_ENCODE_H
#define ULNA_FORMATS_ULNA_ENCODE_H

#include "model/saved.h"

// `source` is the network's own. It fails if the network's files are changed or damaged.
ulna_status ulna_encode_network(const ulna_network *network, const ulna_saved *source,
                                ulna_blob **encoded, ulna_error *error);

#endif
