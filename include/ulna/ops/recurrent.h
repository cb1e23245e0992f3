#ifndef ULNA_OPS_RECURRENT_H
#define ULNA_OPS_RECURRENT_H

#include <ulna/network.h>

#endif
