#ifndef ULNA_OPS_POOLING_H
#define ULNA_OPS_POOLING_H

#include <ulna/network.h>

#endif
