#ifndef ULNA_OPS_ATTENTION_H
#define ULNA_OPS_ATTENTION_H

#include <ulna/network.h>

#endif
