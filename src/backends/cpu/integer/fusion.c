// The fusion rules of quantised layers, and of layers with narrow weights.
#include "backends/cpu/fusing.h"

void ulna_cpu_fuse_integer(cpu_fuser *fuser, const ulna_layer *layer) {
    (void)fuser;
    (void)layer;
}
