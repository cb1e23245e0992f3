// Caches of keys or values, of [batch, heads, rows, depth], that have room for more rows than are
// in use. Each sequence of a batch uses a number of its own.
#ifndef ULNA_FORMATS_ONNX_CONTRIB_KV_CACHE_H
#define ULNA_FORMATS_ONNX_CONTRIB_KV_CACHE_H

#include "formats/onnx/mapping.h"

// The positions of the tokens of a packed `x`, as [batch, sequence], from a list of the first ones.
const ulna_tensor *ulna_onnx_positions_from(ulna_onnx_node *node, const ulna_tensor *starts,
                                            const ulna_tensor *x);

// The cache with `count` more rows of zeros; that is a list of one.
const ulna_tensor *ulna_onnx_grow_cache(ulna_onnx_node *node, const ulna_tensor *cache,
                                        const ulna_tensor *count);

// The triples (batch, head, row) for tokens that go in `rows`, as [batch, sequence, heads, 3].
// `batch` is a scalar.
const ulna_tensor *ulna_onnx_cache_places(ulna_onnx_node *node, const ulna_tensor *batch,
                                          int32_t heads, const ulna_tensor *rows);

// The cache with the tokens of a packed `x` in those places.
const ulna_tensor *ulna_onnx_write_cache(ulna_onnx_node *node, const ulna_tensor *cache,
                                         const ulna_tensor *x, const ulna_tensor *places);

// A cache holds floats, or int8, or pairs of 4-bit numbers in uint8. For the last two, `scale` is a
// single one, or one for each element of a token.
const ulna_tensor *ulna_onnx_to_cache_type(ulna_onnx_node *node, const ulna_tensor *x,
                                           const ulna_tensor *scale, ulna_type type);
const ulna_tensor *ulna_onnx_from_cache_type(ulna_onnx_node *node, const ulna_tensor *cache,
                                             const ulna_tensor *scale, int32_t heads);

#endif
