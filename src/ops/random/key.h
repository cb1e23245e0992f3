// The input that every layer of random numbers starts with.
#ifndef ULNA_OPS_RANDOM_KEY_H
#define ULNA_OPS_RANDOM_KEY_H

#include "ops/rules.h"

ulna_status ulna_need_random_key(const ulna_op_call *call);

#endif
