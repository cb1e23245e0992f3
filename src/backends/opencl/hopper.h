// Programs that use the instructions which only NVIDIA's Hopper GPUs have.
#ifndef ULNA_OPENCL_HOPPER_H
#define ULNA_OPENCL_HOPPER_H

#include <stdbool.h>

// The driver's compiler targets sm_90, but its binaries are PTX text, which it also takes for
// sm_90a. This changes the target, and turns each comment of the form /*@instruction@*/ into that
// instruction. The text needs room to grow by a byte. False if it is not PTX for sm_90.
bool ulna_opencl_retarget_to_hopper(char *ptx);

#endif
