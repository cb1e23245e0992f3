#ifndef ULNA_OPS_DETECTION_H
#define ULNA_OPS_DETECTION_H

#include <ulna/network.h>

#endif
