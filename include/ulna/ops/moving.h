#ifndef ULNA_OPS_MOVING_H
#define ULNA_OPS_MOVING_H

#include <ulna/network.h>

#endif
