#ifndef ULNA_OPS_BLOCKS_H
#define ULNA_OPS_BLOCKS_H

#include <ulna/network.h>

#endif
