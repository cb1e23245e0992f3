#ifndef ULNA_OPS_SAMPLING_H
#define ULNA_OPS_SAMPLING_H

#include <ulna/network.h>

#endif
