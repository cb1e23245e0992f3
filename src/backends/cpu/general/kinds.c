#include "backends/cpu/general/kinds.h"

const cpu_kind *const ulna_cpu_general_kinds[] = {
    &ulna_cpu_unary,
    &ulna_cpu_binary,
    &ulna_cpu_chain,
    NULL,
};

void ulna_cpu_fuse_general(cpu_fuser *fuser, const ulna_layer *layer) {
    ulna_cpu_fuse_chain(fuser, layer);
}
