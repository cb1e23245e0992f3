// Roughly how much each layer does in a run, judged before there has been one.
#ifndef ULNA_OPTIMIZE_PLACEMENT_EFFORT_H
#define ULNA_OPTIMIZE_PLACEMENT_EFFORT_H

#include "optimize/optimizer.h"

typedef struct ulna_effort {
    double macs;
    double elements; // that it computes with, apart from those
    double copies;   // elements that it only moves
} ulna_effort;

typedef void ulna_effort_visitor(void *user, const ulna_node *node, ulna_effort effort);

// Visits every layer but If and While, and the layers of their bodies. Open sizes of the inputs are
// guessed, and followed through the network as planning would.
void ulna_visit_efforts(ulna_optimizer *optimizer, ulna_effort_visitor *visit, void *user);

#endif
