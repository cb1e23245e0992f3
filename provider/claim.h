// Divides a graph between Ulna and ONNX Runtime.
#ifndef ULNA_PROVIDER_CLAIM_H
#define ULNA_PROVIDER_CLAIM_H

#include "provider/provider.h"

// Claims groups of nodes, and puts their partitions in the provider's `offered`.
ulna_status claim_nodes(provider *self, const OrtGraph *offered, OrtEpGraphSupportInfo *claims,
                        ulna_error *error);

#endif
