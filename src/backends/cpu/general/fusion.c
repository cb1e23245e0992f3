// The fusion rules of float layers other than convolutions and matrix products.
#include "backends/cpu/fusing.h"

void ulna_cpu_fuse_general(cpu_fuser *fuser, const ulna_layer *layer) {
    (void)fuser;
    (void)layer;
}
