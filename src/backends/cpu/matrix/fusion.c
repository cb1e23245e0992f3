// The fusion rules of float32 convolutions and matrix products.
#include "backends/cpu/fusing.h"

void ulna_cpu_fuse_matrix(cpu_fuser *fuser, const ulna_layer *layer) {
    (void)fuser;
    (void)layer;
}
