// A sample backend for an imaginary accelerator, which the processor plays here.
//
// The device works only in memory of its own, on 8-bit tensors of fixed shapes, and has two
// instructions: a convolution and a look-up table. Each partition is compiled into one program,
// which Ulna keeps in a PreCompiled layer and in its cache.
#include <math.h>
#include <string.h>
#include <sys/mman.h>
#include <ulna/backend.h>
#include <ulna/ops.h>
#include <unistd.h>

// ---- Programs. They hold no pointers, so they can be stored.

typedef struct operand {
    enum { INPUT, OUTPUT, SCRATCH } place;
    uint64_t at;              // which input or output, or the offset in the scratch
    int64_t count, sizes[4];  // of its elements, and for a convolution of its axes
    int32_t flip, zero_point; // `byte ^ flip` is unsigned, and has this zero point
} operand;

typedef struct instruction {
    enum { CONVOLVE, LOOK_UP } code;
    operand x, y;
    int64_t taps[2], strides[2], dilations[2], pads[2], groups;
    uint64_t data; // the offset of a table, or of the channels and then the int16 weights
} instruction;

typedef struct channel {
    int64_t bias;
    float factor;
} channel;

typedef struct program {
    uint64_t count, scratch_size;
    instruction instructions[];
} program;

// ---- The device

// One element of a convolution. docs/arithmetic.md has the formula.
static uint8_t convolve_at(const instruction *op, const channel *channels, const uint8_t *image,
                           const int64_t corner[2], int64_t output) {
    const int64_t *sizes = op->x.sizes;
    const int64_t depth = sizes[3] / op->groups;
    const int16_t *weights = (const int16_t *)(channels + op->y.sizes[3]);
    weights += output * op->taps[0] * op->taps[1] * depth;
    image += output / (op->y.sizes[3] / op->groups) * depth;
    int64_t sum = channels[output].bias;
    for (int64_t i = 0, row = corner[0]; i < op->taps[0]; i++, row += op->dilations[0]) {
        for (int64_t j = 0, column = corner[1]; j < op->taps[1]; j++, column += op->dilations[1]) {
            const bool is_inside = row >= 0 && row < sizes[1] && column >= 0 && column < sizes[2];
            const int64_t pixel = ((row * sizes[2]) + column) * sizes[3];
            for (int64_t c = 0; is_inside && c < depth; c++) {
                sum += ((image[pixel + c] ^ op->x.flip) - op->x.zero_point) * weights[c];
            }
            weights += depth;
        }
    }
    const float stored = rintf((float)sum * channels[output].factor) + (float)op->y.zero_point;
    return (uint8_t)((int32_t)fminf(fmaxf(stored, 0), 255) ^ op->y.flip);
}

static void execute(const instruction *op, const void *data, const uint8_t *x, uint8_t *y) {
    const int64_t *sizes = op->y.sizes;
    for (int64_t i = 0; op->code == LOOK_UP && i < op->y.count; i++) {
        y[i] = ((const uint8_t *)data)[x[i]];
    }
    for (int64_t pixel = 0; op->code == CONVOLVE && pixel * sizes[3] < op->y.count; pixel++) {
        const uint8_t *image = x + (pixel / (sizes[1] * sizes[2]) * (op->x.count / sizes[0]));
        const int64_t corner[] = {(pixel / sizes[2] % sizes[1] * op->strides[0]) - op->pads[0],
                                  (pixel % sizes[2] * op->strides[1]) - op->pads[1]};
        for (int64_t output = 0; output < sizes[3]; output++) {
            *y++ = convolve_at(op, data, image, corner, output);
        }
    }
}

// ---- Its memory. With no contexts of our own, each `session` and `model` is the host's table.

typedef struct buffer {
    uint8_t *bytes;
    void *mapping; // of an imported descriptor; else NULL
    size_t mapping_size;
} buffer;

static void *allocate(const ulna_host *host, size_t size) {
    void *memory = host->allocator.allocate(host->allocator.user, size, 64);
    return memory ? memset(memory, 0, size) : NULL;
}

static void release(void *context, void *memory) {
    const ulna_host *host = context;
    host->allocator.release(host->allocator.user, memory);
}

static ulna_status create_buffer(void *session, size_t size, void **handle, void **host_address,
                                 ulna_error *error) {
    buffer *created = size < SIZE_MAX - 64 ? allocate(session, 64 + size) : NULL;
    if (!created) {
        return ULNA_FAIL(error, ULNA_OUT_OF_MEMORY, "the device is out of memory");
    }
    created->bytes = (uint8_t *)created + 64;
    *handle = created;
    *host_address = created->bytes;
    return ULNA_OK;
}

static ulna_status create_private_buffer(void *session, size_t size, void **handle,
                                         void **host_address, ulna_error *error) {
    void *hidden = NULL;
    *host_address = NULL;
    return create_buffer(session, size, handle, &hidden, error);
}

static void release_buffer(void *session, void *handle) {
    const buffer *released = handle;
    if (released->mapping) {
        munmap(released->mapping, released->mapping_size);
    }
    release(session, handle);
}

// A real driver hands the descriptor to its kernel module.
static ulna_status import_fd(void *session, int fd, uint64_t offset, size_t size, void **handle,
                             ulna_error *error) {
    const size_t lead = (size_t)(offset % (uint64_t)sysconf(_SC_PAGESIZE));
    uint8_t *mapping =
        mmap(NULL, lead + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)(offset - lead));
    if (mapping == MAP_FAILED) {
        return ULNA_FAIL(error, ULNA_UNSUPPORTED, "the device cannot map descriptor %d", fd);
    }
    buffer *imported = allocate(session, sizeof *imported);
    if (!imported) {
        munmap(mapping, lead + size);
        return ULNA_FAIL(error, ULNA_OUT_OF_MEMORY, "out of memory");
    }
    *imported = (buffer){mapping + lead, mapping, lead + size};
    *handle = imported;
    return ULNA_OK;
}

static uint8_t *device_address(const ulna_storage *storage) {
    return ((buffer *)storage->buffer)->bytes + storage->offset;
}

static ulna_status upload(void *session, const ulna_storage *to, const void *data, size_t size,
                          ulna_error *error) {
    (void)session;
    (void)error;
    memcpy(device_address(to), data, size);
    return ULNA_OK;
}

static ulna_status download(void *session, const ulna_storage *from, void *data, size_t size,
                            ulna_error *error) {
    (void)session;
    (void)error;
    memcpy(data, device_address(from), size);
    return ULNA_OK;
}

static const ulna_memory_kind shared_memory = {
    .name = "npu_shared",
    .host_visible = true,
    .allocate = create_buffer,
    .release = release_buffer,
    .import_fd = import_fd,
};

static const ulna_memory_kind private_memory = {
    .name = "npu_private",
    .allocate = create_private_buffer,
    .release = release_buffer,
    .upload = upload,
    .download = download,
};

// ---- The compiler

static size_t data_size(const ulna_layer *layer) {
    if (layer->op != ULNA_OP_CONV) {
        return 256;
    }
    const ulna_tensor *weights = layer->inputs[1];
    const size_t size = ((size_t)weights->shape.dims[0] * sizeof(channel)) +
                        (ulna_tensor_count(weights) * sizeof(int16_t));
    return (size + 7) / 8 * 8;
}

static size_t program_size(const ulna_subgraph *subgraph) {
    size_t size = sizeof(program);
    for (size_t i = 0; i < subgraph->layer_count; i++) {
        size += sizeof(instruction) + data_size(subgraph->layers[i]);
    }
    return size;
}

// A tensor that is not on the boundary gets room in the scratch when it is first met.
static operand locate(const ulna_subgraph *subgraph, program *compiled, const ulna_tensor *tensor) {
    for (uint64_t i = compiled->count; i-- > 0;) {
        if (subgraph->layers[i]->outputs[0] == tensor) {
            return compiled->instructions[i].y;
        }
    }
    const int32_t flip = tensor->type == ULNA_INT8 ? 128 : 0;
    operand found = {SCRATCH,
                     compiled->scratch_size,
                     ulna_shape_count(&tensor->shape),
                     {0},
                     flip,
                     tensor->quantization.zero_point + flip};
    memcpy(found.sizes, tensor->shape.dims, sizeof found.sizes);
    for (size_t i = 0; i < subgraph->input_count + subgraph->output_count; i++) {
        const bool is_input = i < subgraph->input_count;
        const size_t index = is_input ? i : i - subgraph->input_count;
        if ((is_input ? subgraph->inputs : subgraph->outputs)[index] == tensor) {
            found.place = is_input ? INPUT : OUTPUT;
            found.at = index;
        }
    }
    compiled->scratch_size += found.place == SCRATCH ? (uint64_t)found.count : 0;
    return found;
}

static void compile_conv(const ulna_layer *layer, instruction *op, channel *channels) {
    const ulna_conv_desc *desc = layer->desc;
    const ulna_tensor *weights = layer->inputs[1];
    const ulna_tensor *bias = layer->inputs[2];
    op->groups = desc->groups;
    for (int axis = 0; axis < 2; axis++) {
        op->taps[axis] = weights->shape.dims[1 + axis];
        op->strides[axis] = desc->window.strides[axis];
        op->dilations[axis] = desc->window.dilations[axis];
        op->pads[axis] =
            ulna_window_pads(&desc->window, axis, op->x.sizes[1 + axis], op->taps[axis]).before;
    }
    const size_t outputs = (size_t)weights->shape.dims[0];
    for (size_t i = 0; i < outputs; i++) {
        const double unit =
            (double)layer->inputs[0]->quantization.scale * ulna_scale_at(&weights->quantization, i);
        const double ratio = bias && unit ? ulna_scale_at(&bias->quantization, i) / unit : 0;
        const double steps = bias ? (double)ulna_parameter_at(bias, i) : 0;
        const double rescaled = ratio == 0 || fabs(ratio - 1) < 1e-6 ? steps : rint(steps * ratio);
        channels[i].bias = (int64_t)fmin(fmax(rescaled, -0x1p62), 0x1p62);
        channels[i].factor = (float)(unit / layer->outputs[0]->quantization.scale);
    }
    int16_t *packed = (int16_t *)(channels + outputs);
    const size_t row = (size_t)(op->taps[0] * op->taps[1] * weights->shape.dims[3]);
    for (size_t i = 0; i < outputs * row; i++) {
        const int32_t stored = weights->type == ULNA_INT8 ? ((const int8_t *)weights->data)[i]
                                                          : ((const uint8_t *)weights->data)[i];
        packed[i] = (int16_t)(stored - ulna_zero_point_at(&weights->quantization, i / row));
    }
}

// The host's own kernel fills in the table, so the device gives the very values of `ref`.
static ulna_status compile_table(const ulna_host *host, const ulna_layer *layer, uint8_t *table,
                                 ulna_error *error) {
    uint8_t bytes[256];
    for (int i = 0; i < 256; i++) {
        bytes[i] = (uint8_t)i;
        table[i] = (uint8_t)(255 - i); // what the StandIn does
    }
    if (layer->op == ULNA_OP_STAND_IN) {
        return ULNA_OK;
    }
    ulna_tensor x = *layer->inputs[0];
    ulna_tensor y = *layer->outputs[0];
    x.shape = y.shape = (ulna_shape){1, {256}};
    x.data = bytes;
    y.data = table;
    ulna_layer sampled = *layer;
    sampled.inputs = (const ulna_tensor *[]){&x};
    sampled.outputs = (const ulna_tensor *[]){&y};
    return host->evaluate(host, &sampled, error);
}

// `compiled` has program_size() bytes of zeros.
static ulna_status compile(const ulna_host *host, const ulna_subgraph *subgraph, program *compiled,
                           ulna_error *error) {
    size_t offset = sizeof(program) + (subgraph->layer_count * sizeof(instruction));
    for (; compiled->count < subgraph->layer_count; compiled->count++) {
        const ulna_layer *layer = subgraph->layers[compiled->count];
        instruction *op = &compiled->instructions[compiled->count];
        void *data = (char *)compiled + offset;
        op->code = layer->op == ULNA_OP_CONV ? CONVOLVE : LOOK_UP;
        op->x = locate(subgraph, compiled, layer->inputs[0]);
        op->y = locate(subgraph, compiled, layer->outputs[0]);
        op->data = offset;
        offset += data_size(layer);
        if (op->code == CONVOLVE) {
            compile_conv(layer, op, data);
        } else {
            ULNA_TRY(compile_table(host, layer, data, error));
        }
    }
    return ULNA_OK;
}

// ---- The backend

static const ulna_option_spec options[] = {
    {{"shared_memory", ULNA_OPTION_FLAG, {.flag = true}},
     "the processor can see the device's memory; otherwise tensors are copied"},
};

static ulna_status open_model(void *runtime, const ulna_option *values, ulna_device *device,
                              void **model, ulna_error *error) {
    static const ulna_memory_kind *const kinds[] = {&private_memory, &shared_memory};
    (void)error;
    *device = (ulna_device){
        .identity = "simulated NPU, program format 1",
        .static_shapes = true,
        .no_host_inputs = true,
        .no_host_outputs = true,
        .memory_kind_count = 1,
        .memory_kinds = &kinds[values[0].value.flag],
    };
    *model = runtime;
    return ULNA_OK;
}

static bool is_byte(const ulna_tensor *tensor) {
    return tensor->type == ULNA_INT8 || tensor->type == ULNA_UINT8;
}

static bool is_activation(const ulna_tensor *tensor) {
    return is_byte(tensor) && tensor->quantization.scale != 0 && !tensor->quantization.count &&
           !tensor->is_constant && ulna_tensor_count(tensor) > 0;
}

// A custom operator that only this device has: the negative of a uint8 picture.
static bool is_invert(const ulna_layer *layer) {
    const ulna_stand_in_desc *desc = layer->desc;
    const ulna_tensor *x = layer->input_count == 1 ? layer->inputs[0] : NULL;
    return strcmp(desc->op, "npu:Invert") == 0 && x && !x->is_constant && x->type == ULNA_UINT8 &&
           layer->output_count == 1 && layer->outputs[0]->type == ULNA_UINT8 &&
           ulna_shape_equal(&x->shape, &layer->outputs[0]->shape) && ulna_tensor_count(x) > 0;
}

static ulna_status supports(void *model, const ulna_layer *layer, ulna_error *reason) {
    (void)model;
    if (layer->op == ULNA_OP_STAND_IN && is_invert(layer)) {
        return ULNA_OK;
    }
    if (layer->op != ULNA_OP_CONV && layer->op != ULNA_OP_UNARY) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "it has only convolutions and unary functions");
    }
    if (!is_activation(layer->inputs[0]) || !is_activation(layer->outputs[0])) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "it needs 8-bit tensors with one scale each");
    }
    if (layer->op == ULNA_OP_UNARY) {
        return ULNA_OK;
    }
    const ulna_tensor *weights = layer->inputs[1];
    const ulna_tensor *bias = layer->inputs[2];
    const ulna_quantization *scales = &weights->quantization;
    if (weights->shape.rank != 4 || !weights->is_constant || !is_byte(weights) ||
        !ulna_is_quantized(weights) || (scales->count && (scales->axis || scales->block_size))) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED,
                         "it needs constant 2-D weights of 8 bits, scaled by tensor or by output");
    }
    if (bias && (!bias->is_constant || bias->type != ULNA_INT32 || bias->quantization.zero_point)) {
        return ULNA_FAIL(reason, ULNA_UNSUPPORTED, "it needs a constant int32 bias");
    }
    return ULNA_OK;
}

// Puts a PreCompiled layer, which takes over the program, in the subgraph's place.
static void substitute(ulna_host *host, ulna_views *views, const ulna_subgraph *subgraph,
                       program *compiled, void *lists) {
    const size_t inputs = subgraph->input_count;
    const size_t outputs = subgraph->output_count;
    ulna_tensor_info *infos = lists;
    const ulna_tensor **ends = (const ulna_tensor **)(infos + inputs + outputs);
    ulna_network *network = host->scratch_network(views);
    for (size_t i = 0; i < inputs + outputs; i++) {
        const ulna_tensor *old = i < inputs ? subgraph->inputs[i] : subgraph->outputs[i - inputs];
        infos[i] = (ulna_tensor_info){old->type, old->shape, old->quantization};
        ends[i] = i < inputs ? host->add_input(network, ULNA_AUTO_ID, NULL, &infos[i]) : NULL;
    }
    const ulna_precompiled_desc desc = {"npu", compiled, program_size(subgraph), release, host};
    const ulna_layer_spec spec = {
        ULNA_OP_PRECOMPILED, subgraph->layers[0]->name, &desc, sizeof desc, ends, inputs, outputs,
        infos + inputs};
    host->add_layer(network, &spec, ends + inputs);
    for (size_t i = 0; i < outputs; i++) {
        host->add_output(network, ULNA_AUTO_ID, NULL, ends[inputs + i]);
    }
    host->substitute(views, subgraph, network);
}

static ulna_status load_or_compile(const ulna_host *host, ulna_views *views,
                                   const ulna_subgraph *subgraph, program *compiled,
                                   ulna_error *error) {
    const size_t size = program_size(subgraph);
    const ulna_bytes stored = host->cache_load(views, subgraph);
    if (stored.size == size) {
        memcpy(compiled, stored.data, size);
        return ULNA_OK;
    }
    ULNA_TRY(compile(host, subgraph, compiled, error));
    host->cache_store(views, subgraph, (ulna_bytes){compiled, size});
    return ULNA_OK;
}

static ulna_status rewrite(void *model, const ulna_subgraph *subgraph, ulna_views *views,
                           ulna_error *error) {
    const size_t ends = subgraph->input_count + subgraph->output_count;
    void *lists = allocate(model, ends * (sizeof(ulna_tensor_info) + sizeof(ulna_tensor *)));
    program *compiled = lists ? allocate(model, program_size(subgraph)) : NULL;
    const ulna_status status = compiled ? load_or_compile(model, views, subgraph, compiled, error)
                                        : ULNA_FAIL(error, ULNA_OUT_OF_MEMORY, "out of memory");
    if (status == ULNA_OK) {
        substitute(model, views, subgraph, compiled, lists);
    } else if (compiled) {
        release(model, compiled);
    }
    if (lists) {
        release(model, lists);
    }
    return status;
}

// With simplifying off there is no `rewrite`, and each layer becomes a program of its own.
static ulna_status prepare(void *model, const ulna_layer *layer, ulna_prepared *prepared,
                           ulna_error *error) {
    const ulna_host *host = model;
    strcpy(prepared->kernel, "program");
    if (layer->op == ULNA_OP_PRECOMPILED) {
        return ULNA_OK;
    }
    const ulna_subgraph alone = {1, &layer, 1, layer->inputs, 1, layer->outputs};
    program *compiled = host->reserve_prepared(prepared, program_size(&alone));
    prepared->packed_inputs = UINT64_MAX;
    return compiled ? compile(host, &alone, compiled, error)
                    : ULNA_FAIL(error, ULNA_OUT_OF_MEMORY, "out of memory");
}

static const program *program_of(const ulna_step *step) {
    const ulna_precompiled_desc *desc = step->layer->desc;
    return step->layer->op == ULNA_OP_PRECOMPILED ? desc->blob : step->prepared->bytes.data;
}

static ulna_status plan(void *session, ulna_step *step, ulna_error *error) {
    (void)session;
    (void)error;
    step->scratch_size = (size_t)program_of(step)->scratch_size;
    return ULNA_OK;
}

static uint8_t *address_of(const ulna_step *step, const operand *tensor) {
    if (tensor->place == SCRATCH) {
        return device_address(&step->scratch->storage) + tensor->at;
    }
    const ulna_layer *layer = step->layer;
    return device_address(
        &(tensor->place == INPUT ? layer->inputs : layer->outputs)[tensor->at]->storage);
}

static ulna_status run(void *session, ulna_run *work, ulna_error *error) {
    (void)session;
    (void)error;
    for (size_t i = 0; i < work->step_count; i++) {
        const ulna_step *step = work->steps[i];
        const program *compiled = program_of(step);
        for (const instruction *op = compiled->instructions;
             op < compiled->instructions + compiled->count; op++) {
            execute(op, (const char *)compiled + op->data, address_of(step, &op->x),
                    address_of(step, &op->y));
        }
    }
    return ULNA_OK;
}

const ulna_backend *ulna_plugin(void) {
    static const ulna_backend backend = {
        ULNA_BACKEND_VERSION,
        .name = "npu",
        .description = "A simulated accelerator for 8-bit convolutions",
        .option_count = sizeof options / sizeof *options,
        .options = options,
        .open_model = open_model,
        .supports = supports,
        .rewrite = rewrite,
        .prepare = prepare,
        .plan = plan,
        .run = run,
    };
    return &backend;
}
