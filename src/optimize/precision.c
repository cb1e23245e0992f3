#include "optimize/optimizer.h"

void ulna_reduce_precision(ulna_optimizer *optimizer) {
    if (optimizer->options.precision != ULNA_PRECISION_FP32) {
        ulna_graph_fail(optimizer->network, ULNA_UNSUPPORTED,
                        "reduced precision is not implemented");
    }
}
