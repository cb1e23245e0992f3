#ifndef ULNA_OPS_SIGNAL_H
#define ULNA_OPS_SIGNAL_H

#include <ulna/network.h>

#endif
