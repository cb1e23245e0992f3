// From a path or bytes to a model. Text arrives as bytes, and lists as tuples: neither can change
// while the GIL is released.
#include "core.h"

#define MODEL "ulna.model"

typedef struct text_list {
    const char **items;
    size_t count;
} text_list;

typedef struct request {
    const char *path; // or else `content`
    ulna_bytes content;
    ulna_runtime_options limits;
    ulna_read_options reading;
    ulna_model_options options;
    const char *target; // a file to save the model as, in place of making it
    bool portable;
    text_list plugins, extra_outputs, exclusions, fed_initializers;
    frame_request *frames;
    size_t frame_count;
} request;

const ulna_model *model_of(PyObject *capsule) {
    return PyCapsule_GetPointer(capsule, MODEL);
}

static void free_model(PyObject *capsule) {
    ulna_model_free(PyCapsule_GetPointer(capsule, MODEL));
}

// ---- Converters, as for "O&": each gives 0 with an exception

static int to_text(PyObject *object, void *result) {
    const char **text = result;
    *text = NULL;
    return object == Py_None || PyArg_Parse(object, "y", text);
}

static int to_bytes(PyObject *object, void *result) {
    const char *data = NULL;
    Py_ssize_t size = 0;
    const int is_parsed = PyArg_Parse(object, "y#", &data, &size);
    *(ulna_bytes *)result = (ulna_bytes){data, (size_t)size};
    return is_parsed;
}

static int to_flag(PyObject *object, void *result) {
    const int truth = PyObject_IsTrue(object);
    *(bool *)result = truth == 1;
    return truth >= 0;
}

static int to_precision(PyObject *object, void *result) {
    *(ulna_precision *)result = (ulna_precision)PyLong_AsLong(object);
    return !PyErr_Occurred();
}

typedef int converter(PyObject *object, void *result);

// A new list with each item of a tuple, or NULL with an exception.
static void *convert_each(PyObject *tuple, converter *convert, size_t item_size, size_t *count) {
    const Py_ssize_t size = PyTuple_Size(tuple);
    char *items = size < 0 ? NULL : PyMem_Calloc((size_t)size + 1, item_size);
    if (!items) {
        return size < 0 ? NULL : PyErr_NoMemory();
    }
    for (*count = 0; *count < (size_t)size; ++*count) {
        if (!convert(PyTuple_GetItem(tuple, (Py_ssize_t)*count), items + (*count * item_size))) {
            PyMem_Free(items);
            return NULL;
        }
    }
    return items;
}

static int to_text_list(PyObject *tuple, void *result) {
    text_list *list = result;
    list->items = convert_each(tuple, to_text, sizeof *list->items, &list->count);
    return list->items != NULL;
}

static int to_option(PyObject *pair, void *result) {
    ulna_option *option = result;
    return PyArg_ParseTuple(pair, "yy", &option->name, &option->value.text);
}

static int to_backend_options(PyObject *pairs, void *result) {
    ulna_model_options *options = result;
    options->backend_options =
        convert_each(pairs, to_option, sizeof(ulna_option), &options->backend_option_count);
    return options->backend_options != NULL;
}

static int to_shape(PyObject *sizes, void *result) {
    ulna_shape *shape = result;
    const Py_ssize_t rank = PyTuple_Size(sizes);
    if (rank > ULNA_MAX_RANK) {
        PyErr_Format(PyExc_ValueError, "a shape has at most %d dimensions", ULNA_MAX_RANK);
    }
    shape->rank = (int32_t)rank;
    for (int32_t axis = 0; axis < rank && !PyErr_Occurred(); axis++) {
        PyObject *size = PyTuple_GetItem(sizes, axis);
        shape->dims[axis] = size == Py_None ? ULNA_UNKNOWN : PyLong_AsLongLong(size);
    }
    return !PyErr_Occurred();
}

static int to_input_shape(PyObject *pair, void *result) {
    ulna_input_shape *input = result;
    return PyArg_ParseTuple(pair, "yO&", &input->name, to_shape, &input->shape);
}

static int to_input_shapes(PyObject *pairs, void *result) {
    ulna_model_options *options = result;
    options->input_shapes =
        convert_each(pairs, to_input_shape, sizeof(ulna_input_shape), &options->input_shape_count);
    return options->input_shapes != NULL;
}

static int to_frames(PyObject *tuple, void *result) {
    request *wanted = result;
    wanted->frames =
        convert_each(tuple, to_frame_request, sizeof *wanted->frames, &wanted->frame_count);
    return wanted->frames != NULL;
}

// In the order of LIMITS in _loading.py.
static int to_limits(PyObject *values, void *result) {
    ulna_runtime_options *options = result;
    uint64_t *const fields[] = {
        &options->max_model_bytes, &options->max_session_bytes, &options->max_layers,
        &options->max_nesting,     &options->max_layer_work,    &options->max_loop_ms,
        &options->max_fold_bytes,  &options->max_fold_work,
    };
    for (size_t i = 0; i < sizeof fields / sizeof *fields && !PyErr_Occurred(); i++) {
        PyObject *value = PyTuple_GetItem(values, (Py_ssize_t)i);
        *fields[i] = value ? PyLong_AsUnsignedLongLong(value) : 0;
    }
    return !PyErr_Occurred();
}

// What is left out of `keywords` stays zero.
static bool parse_request(PyObject *keywords, request *wanted) {
    ulna_model_options *options = &wanted->options;
    bool simplify = true;
    bool float16_states = false;
    const struct {
        const char *name;
        converter *convert;
        void *result;
    } fields[] = {
        {"path", to_text, &wanted->path},
        {"content", to_bytes, &wanted->content},
        {"origin", to_text, &wanted->reading.origin},
        {"signature", to_text, &wanted->reading.signature},
        {"data_folder", to_text, &wanted->reading.data_folder},
        {"feed_initializers", to_text_list, &wanted->fed_initializers},
        {"plugins", to_text_list, &wanted->plugins},
        {"extra_outputs", to_text_list, &wanted->extra_outputs},
        {"exclude", to_text_list, &wanted->exclusions},
        {"frames", to_frames, wanted},
        {"limits", to_limits, &wanted->limits},
        {"backends", to_text, &options->backends},
        {"cache", to_text, &options->cache_folder},
        {"options", to_backend_options, options},
        {"shapes", to_input_shapes, options},
        {"precision", to_precision, &options->precision},
        {"simplify", to_flag, &simplify},
        {"keep_mapped", to_flag, &options->keep_mapped},
        {"states", to_text, &options->states},
        {"float16_states", to_flag, &float16_states},
        {"last_token", to_flag, &options->last_token},
        {"profile", to_flag, &options->profile},
        {"target", to_text, &wanted->target},
        {"portable", to_flag, &wanted->portable},
    };
    for (size_t i = 0; keywords && i < sizeof fields / sizeof *fields; i++) {
        PyObject *value = PyDict_GetItemString(keywords, fields[i].name);
        if (value && !fields[i].convert(value, fields[i].result)) {
            return false;
        }
    }
    wanted->reading.fed_initializers = wanted->fed_initializers.items;
    wanted->reading.fed_initializer_count = wanted->fed_initializers.count;
    options->exclusions = wanted->exclusions.items;
    options->exclusion_count = wanted->exclusions.count;
    options->no_simplify = !simplify;
    options->state_type = float16_states ? ULNA_FLOAT16 : (ulna_type)0;
    return true;
}

static void free_request(request *wanted) {
    PyMem_Free(wanted->frames);
    PyMem_Free(wanted->plugins.items);
    PyMem_Free(wanted->extra_outputs.items);
    PyMem_Free(wanted->exclusions.items);
    PyMem_Free(wanted->fed_initializers.items);
    PyMem_Free((void *)wanted->options.backend_options);
    PyMem_Free((void *)wanted->options.input_shapes);
}

// ---- Without the GIL

typedef struct loading_state {
    ulna_runtime *runtime;
    ulna_network *network;
    ulna_model *model;
} loading_state;

static ulna_status read_network(const request *wanted, loading_state *made, ulna_error *error) {
    ULNA_TRY(wanted->path ? ulna_network_read_file(made->runtime, wanted->path, &wanted->reading,
                                                   &made->network, error)
                          : ulna_network_read_memory(made->runtime, wanted->content,
                                                     &wanted->reading, &made->network, error));
    for (size_t i = 0; i < wanted->frame_count; i++) {
        ULNA_TRY(add_frame(made->network, &wanted->frames[i], error));
    }
    for (size_t i = 0; i < wanted->extra_outputs.count; i++) {
        const char *name = wanted->extra_outputs.items[i];
        const ulna_tensor *tensor = ulna_network_find_tensor(made->network, name);
        if (!tensor) {
            return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "the model has no tensor '%s'", name);
        }
        ulna_add_output(made->network, ULNA_AUTO_ID, NULL, tensor);
    }
    return ULNA_OK;
}

static ulna_status make_model(const request *wanted, loading_state *made, ulna_error *error) {
    ULNA_TRY(ulna_runtime_create(&wanted->limits, &made->runtime, error));
    for (size_t i = 0; i < wanted->plugins.count; i++) {
        ULNA_TRY(ulna_runtime_load_plugin(made->runtime, wanted->plugins.items[i], error));
    }
    if (wanted->target) {
        ULNA_TRY(read_network(wanted, made, error));
        return wanted->portable
                   ? ulna_network_save(made->network, wanted->target, error)
                   : ulna_compile(made->network, &wanted->options, wanted->target, error);
    }
    if (wanted->path && !wanted->reading.signature && !wanted->reading.data_folder &&
        wanted->extra_outputs.count == 0 && wanted->fed_initializers.count == 0 &&
        wanted->frame_count == 0) {
        return ulna_model_load(made->runtime, wanted->path, &wanted->options, &made->model, error);
    }
    ULNA_TRY(read_network(wanted, made, error));
    return ulna_optimize(made->network, &wanted->options, &made->model, error);
}

PyObject *load_model(PyObject *module, PyObject *arguments, PyObject *keywords) {
    (void)module;
    (void)arguments;
    request wanted = {0};
    PyObject *capsule = NULL;
    if (parse_request(keywords, &wanted)) {
        loading_state made = {0};
        ulna_error error;
        PyThreadState *thread = PyEval_SaveThread();
        const ulna_status status = make_model(&wanted, &made, &error);
        ulna_network_free(made.network);
        ulna_runtime_free(made.runtime);
        PyEval_RestoreThread(thread);
        if (status != ULNA_OK) {
            raise_error(&error);
        } else {
            capsule =
                made.model ? PyCapsule_New(made.model, MODEL, free_model) : Py_NewRef(Py_None);
        }
        if (!capsule) {
            ulna_model_free(made.model);
        }
    }
    free_request(&wanted);
    return capsule;
}

// ---- Signatures

static void release_owner(PyObject *capsule) {
    Py_XDECREF(PyCapsule_GetContext(capsule));
}

PyObject *find_signature(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *owner = NULL;
    const char *name = NULL;
    if (!PyArg_ParseTuple(arguments, "Oy", &owner, &name) || !model_of(owner)) {
        return NULL;
    }
    const ulna_model *signature = NULL;
    ulna_error error;
    if (ulna_model_signature(model_of(owner), name, &signature, &error) != ULNA_OK) {
        return raise_error(&error);
    }
    PyObject *capsule = PyCapsule_New((void *)signature, MODEL, release_owner);
    if (capsule) {
        PyCapsule_SetContext(capsule, Py_NewRef(owner));
    }
    return capsule;
}
