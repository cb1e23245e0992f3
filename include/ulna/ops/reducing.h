#ifndef ULNA_OPS_REDUCING_H
#define ULNA_OPS_REDUCING_H

#include <ulna/network.h>

#endif
