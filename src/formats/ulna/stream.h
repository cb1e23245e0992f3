// Reading the graph of a .ulna file, bounds checked. Damage sticks to the network, like any error
// of the builder's, and from then on everything reads as zero or empty.
#ifndef ULNA_FORMATS_ULNA_STREAM_H
#define ULNA_FORMATS_ULNA_STREAM_H

#include "graph/graph.h"

typedef struct ulna_stream {
    ulna_network *root;
    const unsigned char *at, *end;
    ulna_bytes data;  // of the constants
    ulna_arena arena; // for what only the reading needs
} ulna_stream;

// Fails the network unless the condition holds. Returns whether reading can go on.
bool ulna_stream_need(ulna_stream *in, bool condition, const char *what);

int64_t ulna_stream_integer(ulna_stream *in);
int32_t ulna_stream_int32(ulna_stream *in);

// Of things that each take a byte at least, so that a false one cannot cost much.
size_t ulna_stream_count(ulna_stream *in);

// Bytes with their count in front as a uint64. The stream goes on after them.
ulna_bytes ulna_stream_part(ulna_stream *in);

// In place, and followed by a zero byte.
ulna_bytes ulna_stream_bytes(ulna_stream *in);

static inline const char *ulna_stream_text(ulna_stream *in) {
    return ulna_stream_bytes(in).data;
}

ulna_shape ulna_stream_shape(ulna_stream *in);
ulna_tensor_info ulna_stream_info(ulna_stream *in);

#define ULNA_STREAM_NEW(in, type, count)                                                           \
    ((type *)ulna_graph_check((in)->root, ULNA_NEW(&(in)->arena, type, (count))))

#endif
