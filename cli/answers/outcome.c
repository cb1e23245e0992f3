#include "answers/outcome.h"

#include "memory.h"

#include <stdlib.h>
#include <string.h>

static ulna_status run(job *work, const input_set *inputs, ulna_error *error) {
    ULNA_TRY(inputs_set(inputs, work->session, error));
    return job_run(work, error);
}

static ulna_status start_stack(const outcome *ran, size_t output, const array *first,
                               ulna_error *error) {
    const char *name = ulna_model_output(ran->work->model, output)->name;
    if (first->shape.rank == ULNA_MAX_RANK || ulna_type_bits(first->type) < 8 ||
        first->quantization.count > 1) {
        return ULNA_FAIL(error, ULNA_UNSUPPORTED,
                         "output '%s' cannot be joined over windows; give one window of sound",
                         name);
    }
    array stack = {
        first->type, {first->shape.rank + 1, {(int64_t)ran->sound->count}}, first->quantization};
    memcpy(stack.shape.dims + 1, first->shape.dims, (size_t)first->shape.rank * sizeof(int64_t));
    if (array_unchecked_bytes(&stack) > (double)max_array_bytes(&ran->work->given->limits)) {
        return ULNA_FAIL(error, ULNA_LIMIT_EXCEEDED,
                         "output '%s' for all %zu windows is past the limit of max_array_bytes",
                         name, ran->sound->count);
    }
    ran->outputs[output] = stack;
    return array_allocate(&ran->outputs[output], error);
}

static ulna_status stack_window(const outcome *ran, size_t window, ulna_error *error) {
    for (size_t i = 0; i < ran->output_count; i++) {
        const array values = array_of(ulna_session_output(ran->work->session, i));
        if (window == 0) {
            ULNA_TRY(start_stack(ran, i, &values, error));
        }
        const ulna_shape first = shape_of_run(ran, i);
        if (!ulna_shape_equal(&values.shape, &first)) {
            return ULNA_FAIL(error, ULNA_UNSUPPORTED,
                             "output '%s' changes its shape between windows; give one window of "
                             "sound",
                             ulna_model_output(ran->work->model, i)->name);
        }
        const size_t bytes = array_bytes(&values);
        if (bytes) {
            memcpy((char *)ran->outputs[i].data + (window * bytes), values.data, bytes);
        }
    }
    return ULNA_OK;
}

static ulna_status run_windows(job *work, input_set *inputs, const outcome *ran,
                               ulna_error *error) {
    for (size_t window = 0; window < ran->sound->count; window++) {
        for (fed_input *each = inputs->items; each < inputs->items + inputs->count; each++) {
            if (each->sound.count) {
                window_fill(&each->sound, window, &each->values);
            }
        }
        ULNA_TRY(run(work, inputs, error));
        ULNA_TRY(stack_window(ran, window, error));
    }
    return ULNA_OK;
}

ulna_status outcome_run(job *work, input_set *inputs, const label_file *labels, outcome *ran,
                        ulna_error *error) {
    static const fed_input none;
    const size_t count = ulna_model_output_count(work->model);
    *ran = (outcome){work, labels, &none, &none.sound, allocate_list(count, sizeof(array)), count};
    for (const fed_input *each = inputs->items; each < inputs->items + inputs->count; each++) {
        if (!ran->picture->picture.bytes &&
            (each->picture.bytes || (ran->picture == &none && each->placement.extent[0]))) {
            ran->picture = each;
        }
        ran->sound = each->sound.count > ran->sound->count ? &each->sound : ran->sound;
    }
    if (ran->sound->count > 1) {
        return run_windows(work, inputs, ran, error);
    }
    ULNA_TRY(run(work, inputs, error));
    for (size_t i = 0; i < count; i++) {
        ran->outputs[i] = array_of(ulna_session_output(work->session, i));
    }
    return ULNA_OK;
}

void outcome_free(outcome *ran) {
    for (size_t i = 0; i < ran->output_count && ran->sound->count > 1; i++) {
        free(ran->outputs[i].data);
    }
    free(ran->outputs);
}

ulna_shape shape_of_run(const outcome *ran, size_t output) {
    ulna_shape shape = ran->outputs[output].shape;
    if (ran->sound->count > 1) {
        memmove(shape.dims, shape.dims + 1, (size_t)--shape.rank * sizeof *shape.dims);
    }
    return shape;
}

const char *metadata_of_output(const outcome *ran, size_t output, const char *key) {
    return output_metadata(&ran->work->metadata, ulna_model_output(ran->work->model, output), key);
}

double score_threshold(const outcome *ran, size_t output, double fallback) {
    if (ran->work->given->threshold.given) {
        return ran->work->given->threshold.value;
    }
    double stated = 0;
    size_t count = 0;
    return parse_numbers(metadata_of_output(ran, output, "score_threshold"), &stated, 1, &count)
               ? stated
               : fallback;
}
