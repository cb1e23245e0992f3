// The kinds of float layers other than convolutions and matrix products, and of moving layers.
#ifndef ULNA_CPU_GENERAL_KINDS_H
#define ULNA_CPU_GENERAL_KINDS_H

#include "backends/cpu/fusing.h"
#include "backends/cpu/general/lines.h"

extern const cpu_kind ulna_cpu_unary, ulna_cpu_binary, ulna_cpu_chain, ulna_cpu_select,
    ulna_cpu_logic, ulna_cpu_dft, ulna_cpu_windowed_dft;
extern const cpu_kind ulna_cpu_pool, ulna_cpu_reduce, ulna_cpu_arg_reduce;
extern const cpu_kind ulna_cpu_softmax, ulna_cpu_normalize, ulna_cpu_group_norm;
extern const cpu_kind ulna_cpu_attention, ulna_cpu_resize, ulna_cpu_gather;
extern const cpu_kind ulna_cpu_transpose, ulna_cpu_concat, ulna_cpu_split, ulna_cpu_slice;
extern const cpu_kind ulna_cpu_pad, ulna_cpu_tile, ulna_cpu_broadcast, ulna_cpu_channel_shuffle;
extern const cpu_kind ulna_cpu_space_to_depth, ulna_cpu_depth_to_space, ulna_cpu_interleave,
    ulna_cpu_mirror;
extern const cpu_kind ulna_cpu_reverse, ulna_cpu_lstm, ulna_cpu_detection;
extern const cpu_kind ulna_cpu_random, ulna_cpu_trees, ulna_cpu_deform_sample;

void ulna_cpu_fuse_chain(cpu_fuser *fuser, const ulna_layer *layer);
void ulna_cpu_fuse_window(cpu_fuser *fuser, const ulna_layer *layer);
void ulna_cpu_fuse_interleave(cpu_fuser *fuser, const ulna_layer *layer);

#endif
