// What the files of the extension module ulna._core share. _core.pyi has its functions' signatures.
// Models and sessions are capsules; the Python layer keeps a session to one thread at a time.
// Nothing relies on the GIL: static variables are set only during the import and after a fork, and
// no reference is borrowed from a list or dict that another thread can reach.
#ifndef ULNA_PYTHON_CORE_H
#define ULNA_PYTHON_CORE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdatomic.h>
#include <ulna/ulna.h>

// ---- module.c

// Raises ulna.Error and returns NULL.
PyObject *raise_error(const ulna_error *error);

// Names are arbitrary bytes, which survive as lone surrogates. NULL gives None.
PyObject *text_object(const char *text);

// A tuple with None for an unknown size; None for an unknown rank.
PyObject *shape_object(const ulna_shape *shape);

// Takes over `item`, which may be NULL after a failure. On failure, frees the list and gives NULL.
PyObject *list_adding(PyObject *list, PyObject *item);

// ---- arrays.c: NumPy arrays. Building needs no NumPy.

// Takes ndarray, the function that makes one, and a tuple of dtypes in the order of ulna_type.
PyObject *use_numpy(PyObject *module, PyObject *arguments);

typedef struct array_view {
    void *data;
    size_t size;
    ulna_shape shape;
} array_view;

// Valid while the array lives. False unless it is a dense, aligned ndarray that holds that type.
bool view_array(PyObject *array, ulna_type type, array_view *view);

// Of a tuple of arrays that view_array() has taken.
uint64_t hash_shapes(PyObject *arrays);

// The arguments with which new_array() makes an array for this tensor.
PyObject *array_recipe(const ulna_tensor *tensor);
PyObject *new_array(PyObject *recipe, ulna_type type, array_view *view);

// The array itself if it has the tensor's shape; else a view of its start that has.
PyObject *array_shaped_as(PyObject *array, const ulna_tensor *tensor);

// A copy; None for a tensor that the run did not compute.
PyObject *array_from_tensor(const ulna_tensor *tensor);

// Arrays hold 4-bit elements one to a byte. This repoints the view to new packed bytes, which the
// caller frees with PyMem_Free(). It refuses values that need more bits.
bool pack_nibbles(array_view *view, ulna_type type);

// ---- loading.c

const ulna_model *model_of(PyObject *capsule);
PyObject *load_model(PyObject *module, PyObject *arguments, PyObject *keywords);
PyObject *find_signature(PyObject *module, PyObject *arguments);

// ---- frames.c

typedef struct frame_request {
    const char *input; // NULL for the first
    ulna_frame_options options;
} frame_request;

int to_frame_request(PyObject *fields, void *result); // for "O&"
ulna_status add_frame(ulna_network *network, const frame_request *wanted, ulna_error *error);
PyObject *describe_frames(PyObject *module, PyObject *capsule);

// ---- reports.c

PyObject *describe_ports(PyObject *module, PyObject *model);
PyObject *describe_metadata(PyObject *module, PyObject *model);
PyObject *describe_signatures(PyObject *module, PyObject *model);
PyObject *describe_data_files(PyObject *module, PyObject *model);
PyObject *describe_report(PyObject *module, PyObject *model);
PyObject *describe_warnings(PyObject *module, PyObject *model);
PyObject *describe_events(PyObject *module, PyObject *session);

// ---- stopping.c

// What can end a session's run from outside: Session.cancel(), and signals such as Ctrl-C's.
typedef struct stopper {
    atomic_bool is_cancelled;
    bool handles_signals;  // the run is on the main thread
    uint64_t next_look;    // at signals, in milliseconds; 0 until the run first asks
    PyThreadState *thread; // while the GIL is released
} stopper;

// Takes the ident of the thread on which Python runs signal handlers.
PyObject *set_main_thread(PyObject *module, PyObject *ident);

// Runs the session without the GIL. A failure raises ulna.Error, or what a signal handler raised.
ulna_status run_until_stopped(ulna_session *session, stopper *stop);

// ---- sessions.c

// Large outputs whose sizes only a run tells. Given inputs of the same shapes again, they are
// expected to repeat theirs, and are written in place as the others are.
typedef struct size_guess {
    PyObject *recipes;     // the runner's own, with those guesses in place of None
    uint64_t input_shapes; // a hash of those of the last run
    bool has_missed;       // then the sizes depend on data, and the session guesses no more
} size_guess;

// What a session's capsule holds.
typedef struct runner {
    ulna_session *session;
    const ulna_model *model;
    PyObject *model_capsule; // which keeps the model alive
    PyObject *outputs_class; // a subclass of tuple
    PyObject *recipes;       // a list with one for each output, or None if a run tells its size
    PyObject *whole_capsule; // of the session that this is one signature's part of, or NULL
    stopper *stop;           // the whole's
    stopper own_stop;
    size_guess guess;
} runner;

runner *runner_of(PyObject *capsule);
ulna_session *session_of(PyObject *capsule);

typedef ulna_status tensor_setter(ulna_session *session, size_t index, const void *data,
                                  size_t size, const ulna_shape *shape, ulna_error *error);

// `set` must copy if the type has 4 bits.
bool give_array(ulna_session *session, tensor_setter *set, size_t index, ulna_type type,
                array_view view);

PyObject *create_session(PyObject *module, PyObject *arguments);
PyObject *reset_session(PyObject *module, PyObject *session);
PyObject *cancel_session(PyObject *module, PyObject *session);
PyObject *set_seed(PyObject *module, PyObject *arguments);
PyObject *set_time_limit(PyObject *module, PyObject *arguments);
PyObject *truncate_states(PyObject *module, PyObject *arguments);
PyObject *copy_state(PyObject *module, PyObject *arguments);
PyObject *get_states(PyObject *module, PyObject *session);
PyObject *set_state(PyObject *module, PyObject *arguments);

// ---- running.c

PyObject *run_session(PyObject *module, PyObject *const *arguments, Py_ssize_t count);

#endif
