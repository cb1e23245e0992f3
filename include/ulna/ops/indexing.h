#ifndef ULNA_OPS_INDEXING_H
#define ULNA_OPS_INDEXING_H

#include <ulna/network.h>

#endif
