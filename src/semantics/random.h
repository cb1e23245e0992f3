// Random numbers from a counter-based generator: any part of a key's series can be made by itself.
#ifndef ULNA_SEMANTICS_RANDOM_H
#define ULNA_SEMANTICS_RANDOM_H

#include <ulna/ops/random.h>

// Numbers are made this many at a time.
enum { ULNA_RANDOM_BATCH = 64 };

// Writes `count` numbers of the series, from number `first`, which is a multiple of the batch.
// Float32 ones have the same bits on every processor.
void ulna_draw_random(const ulna_random_desc *desc, const int64_t key[2], size_t first,
                      size_t count, void *numbers);

#endif
