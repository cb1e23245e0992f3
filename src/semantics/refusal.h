// The reason that a backend gives for a layer whose operator or types it has no kernel for.
#ifndef ULNA_SEMANTICS_REFUSAL_H
#define ULNA_SEMANTICS_REFUSAL_H

#include <ulna/layer.h>

// As in "no kernel for conv on quantised int16 with quantised int4, giving float32". It names every
// encoding of real numbers that the layer has, since any may be the cause. `reason` may be NULL.
void ulna_refuse_types(const ulna_layer *layer, const char *kind, ulna_error *reason);

#endif
