#include "backends/opencl/ops/folding.h"

#include "semantics/quantized.h"

// Rules of thumb for cutting long lines. They decide only the speed.
enum { CHUNK_LENGTH = 512, FEWEST_CHUNKS = 4, MOST_CHUNKS = 4096, PARTS_IN_A_CHUNK = 64 };

ulna_status ulna_opencl_check_fold(const ulna_layer *layer, const opencl_fold *fold,
                                   ulna_error *reason) {
    if (opencl_maps_floats(layer)) {
        return ULNA_OK;
    }
    if (!opencl_maps_bytes(layer)) {
        return ULNA_UNSUPPORTED;
    }
    const bool is_extreme = fold->function == FOLD_MIN || fold->function == FOLD_MAX ||
                            fold->function == FOLD_MAX_NUMBER;
    if (is_extreme && !ulna_same_encoding(layer->inputs[0], layer->outputs[0])) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "it rescales a quantised extreme");
    }
    return fold->function == FOLD_INTEGERS || is_extreme ? ULNA_OK : ULNA_UNSUPPORTED;
}

float ulna_opencl_fold_factor(const ulna_layer *layer, const opencl_fold *fold, size_t count) {
    const size_t divisor = fold->is_mean && count ? count : 1;
    if (fold->function != FOLD_INTEGERS) {
        return 1 / (float)divisor;
    }
    return ulna_sum_factor(layer->inputs[0]->quantization.scale,
                           layer->outputs[0]->quantization.scale,
                           (int64_t)ulna_max_size(divisor, 1));
}

// One launch of the kernel.
typedef struct pass {
    const opencl_fold *fold;
    opencl_lines lines;
    int lanes;
    float factor;
    size_t chunks;
    opencl_place input, partial;
    bool resumes;
} pass;

static ulna_status launch(opencl_planner *planner, const pass *how) {
    const size_t tiles = opencl_line_count(&how->lines) / (size_t)how->lanes;
    const size_t chunk_length = ulna_divide_up(opencl_line_length(&how->lines), how->chunks);
    reduce_parameters p = {.folding = how->fold->folding,
                           .lines = ulna_opencl_lay_out_lines(&how->lines),
                           .line_tiles = ulna_opencl_divisor(tiles),
                           .chunk_length = (int)chunk_length,
                           .is_partial = how->chunks > 1,
                           .factor = how->factor};
    opencl_call call = {&ulna_opencl_reduce_cl, .stores_last = true};
    p.lines.sharing =
        ulna_opencl_share(planner, &call, tiles * how->chunks, chunk_length, how->lines.inner == 1);
    ulna_opencl_define_type(&call, "INPUT", planner->layer->inputs[0]->type);
    ulna_opencl_define(&call, "FOLD", how->fold->function);
    ulna_opencl_define(&call, "RESUMES", how->resumes);
    ulna_opencl_set_parameters(&call, &p, sizeof p);
    opencl_pass(&call, how->input);
    opencl_pass_output(&call, how->partial);
    ulna_opencl_add_epilogue(planner, &call, how->lanes);
    return ulna_opencl_launch(planner, &call);
}

// Lines that are long and few are cut into chunks, since one group could not keep the device busy.
ulna_status ulna_opencl_fold_lines(opencl_planner *planner, const opencl_fold *fold,
                                   const opencl_lines *lines) {
    const size_t count = opencl_line_count(lines);
    const size_t length = opencl_line_length(lines);
    const bool is_half = planner->layer->inputs[0]->type == ULNA_FLOAT16;
    pass how = {.fold = fold,
                .lines = *lines,
                .lanes = ulna_opencl_lanes(planner, lines->inner, is_half ? 8 : 4),
                .factor = ulna_opencl_fold_factor(planner->layer, fold, length),
                .chunks = 1,
                .input = ulna_opencl_input(planner, planner->layer, 0)};
    const size_t chunks = ulna_min_size(length / CHUNK_LENGTH, MOST_CHUNKS);
    if (chunks >= FEWEST_CHUNKS &&
        count / (size_t)how.lanes * PARTS_IN_A_CHUNK < opencl_busy_items(planner->model->device)) {
        pass first = how;
        first.chunks = chunks;
        first.partial = ulna_opencl_scratch(planner, chunks * count * sizeof(int64_t));
        ULNA_TRY(launch(planner, &first));
        how.lines =
            (opencl_lines){.inner = count, .columns = chunks, .middle = 1, .rows = 1, .outer = 1};
        how.input = first.partial;
        how.resumes = true;
    }
    return launch(planner, &how);
}
