#ifndef ULNA_OPS_SHAPING_H
#define ULNA_OPS_SHAPING_H

#include <ulna/network.h>

#endif
