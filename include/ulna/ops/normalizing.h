#ifndef ULNA_OPS_NORMALIZING_H
#define ULNA_OPS_NORMALIZING_H

#include <ulna/network.h>

#endif
