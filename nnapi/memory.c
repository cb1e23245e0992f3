// Memory: a mapped file, or host memory that a descriptor has given a type and a shape.
#include "objects.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static int make_memory(ANeuralNetworksMemory made, ANeuralNetworksMemory **memory) {
    *memory = malloc(sizeof made);
    if (*memory) {
        **memory = made;
    } else if (made.mapping) {
        munmap(made.mapping, made.mapping_size);
    } else {
        free(made.data);
    }
    return *memory ? ANEURALNETWORKS_NO_ERROR : ANEURALNETWORKS_OUT_OF_MEMORY;
}

// Touching a mapping past the end of its file would stop the process.
int ANeuralNetworksMemory_createFromFd(size_t size, int protect, int fd, size_t offset,
                                       ANeuralNetworksMemory **memory) {
    REQUIRE(memory, UNEXPECTED_NULL);
    *memory = NULL;
    struct stat file;
    REQUIRE(size && size <= PTRDIFF_MAX && offset <= PTRDIFF_MAX && fstat(fd, &file) == 0,
            BAD_DATA);
    REQUIRE(!S_ISREG(file.st_mode) || offset + size <= (uint64_t)file.st_size, BAD_DATA);
    const size_t in_page = offset % (size_t)sysconf(_SC_PAGESIZE);
    char *mapping = mmap(NULL, in_page + size, protect, MAP_SHARED, fd, (off_t)(offset - in_page));
    REQUIRE(mapping != MAP_FAILED, UNMAPPABLE);
    const ANeuralNetworksMemory mapped = {.data = mapping + in_page,
                                          .size = size,
                                          .protect = protect,
                                          .mapping = mapping,
                                          .mapping_size = in_page + size};
    return make_memory(mapped, memory);
}

int ANeuralNetworksMemory_createFromAHardwareBuffer(const AHardwareBuffer *buffer,
                                                    ANeuralNetworksMemory **memory) {
    REQUIRE(buffer && memory, UNEXPECTED_NULL);
    *memory = NULL;
    return ANEURALNETWORKS_BAD_DATA;
}

int ANeuralNetworksMemory_copy(const ANeuralNetworksMemory *from, const ANeuralNetworksMemory *to) {
    REQUIRE(from && to, UNEXPECTED_NULL);
    REQUIRE(from->size == to->size && (from->protect & PROT_READ) && (to->protect & PROT_WRITE),
            BAD_DATA);
    REQUIRE(from->mapping || to->mapping ||
                (nn_same_encoding(&from->info, &to->info) &&
                 ulna_shape_equal(&from->info.shape, &to->info.shape)),
            BAD_DATA);
    memmove(to->data, from->data, from->size);
    return ANEURALNETWORKS_NO_ERROR;
}

void ANeuralNetworksMemory_free(ANeuralNetworksMemory *memory) {
    if (memory && memory->mapping) {
        munmap(memory->mapping, memory->mapping_size);
    } else if (memory) {
        free(memory->data);
    }
    free(memory);
}

struct ANeuralNetworksMemoryDesc {
    ulna_tensor_info info; // it has a type once it has a role
    bool is_finished;
};

int ANeuralNetworksMemoryDesc_create(ANeuralNetworksMemoryDesc **desc) {
    REQUIRE(desc, UNEXPECTED_NULL);
    *desc = calloc(1, sizeof **desc);
    REQUIRE(*desc, OUT_OF_MEMORY);
    (*desc)->info.shape.rank = ULNA_UNKNOWN;
    return ANEURALNETWORKS_NO_ERROR;
}

static int add_role(ANeuralNetworksMemoryDesc *desc, const ANeuralNetworksCompilation *compilation,
                    bool is_output, uint32_t index, float frequency) {
    REQUIRE(desc && compilation, UNEXPECTED_NULL);
    REQUIRE(!desc->is_finished && compilation->is_valid, BAD_STATE);
    const ulna_nnapi_operand *port = nn_port(compilation->model, is_output, index);
    REQUIRE(port && frequency > 0 && frequency <= 1, BAD_DATA);
    ulna_tensor_info info;
    TRY(nn_info_of(port, &info));
    REQUIRE(!desc->info.type || nn_same_encoding(&desc->info, &info), BAD_DATA);
    REQUIRE(nn_merge_shapes(&info.shape, &desc->info.shape), BAD_DATA);
    desc->info = info;
    return ANEURALNETWORKS_NO_ERROR;
}

int ANeuralNetworksMemoryDesc_addInputRole(ANeuralNetworksMemoryDesc *desc,
                                           const ANeuralNetworksCompilation *compilation,
                                           uint32_t index, float frequency) {
    return add_role(desc, compilation, false, index, frequency);
}

int ANeuralNetworksMemoryDesc_addOutputRole(ANeuralNetworksMemoryDesc *desc,
                                            const ANeuralNetworksCompilation *compilation,
                                            uint32_t index, float frequency) {
    return add_role(desc, compilation, true, index, frequency);
}

int ANeuralNetworksMemoryDesc_setDimensions(ANeuralNetworksMemoryDesc *desc, uint32_t rank,
                                            const uint32_t *dims) {
    REQUIRE(desc && (dims || !rank), UNEXPECTED_NULL);
    REQUIRE(!desc->is_finished, BAD_STATE);
    ulna_tensor_info given;
    TRY(nn_info_of(&(ulna_nnapi_operand){ANEURALNETWORKS_TENSOR_BOOL8, rank, dims}, &given));
    REQUIRE(nn_merge_shapes(&desc->info.shape, &given.shape), BAD_DATA);
    return ANEURALNETWORKS_NO_ERROR;
}

int ANeuralNetworksMemoryDesc_finish(ANeuralNetworksMemoryDesc *desc) {
    REQUIRE(desc, UNEXPECTED_NULL);
    REQUIRE(!desc->is_finished, BAD_STATE);
    REQUIRE(desc->info.type, BAD_DATA);
    desc->is_finished = true;
    return ANEURALNETWORKS_NO_ERROR;
}

void ANeuralNetworksMemoryDesc_free(ANeuralNetworksMemoryDesc *desc) {
    free(desc);
}

// Each shape that went into the descriptor was of a sound size, but their merger may not be.
int ANeuralNetworksMemory_createFromDesc(const ANeuralNetworksMemoryDesc *desc,
                                         ANeuralNetworksMemory **memory) {
    REQUIRE(desc && memory, UNEXPECTED_NULL);
    *memory = NULL;
    REQUIRE(desc->is_finished, BAD_STATE);
    REQUIRE(ulna_shape_is_known(&desc->info.shape), OP_FAILED);
    size_t size = ulna_type_bits(desc->info.type) / 8;
    for (int32_t axis = 0; axis < desc->info.shape.rank; axis++) {
        REQUIRE(!__builtin_mul_overflow(size, desc->info.shape.dims[axis], &size), OUT_OF_MEMORY);
    }
    void *data = NULL;
    REQUIRE(posix_memalign(&data, PREFERRED_ALIGNMENT, size) == 0, OUT_OF_MEMORY);
    memset(data, 0, size);
    const ANeuralNetworksMemory owned = {
        .data = data, .size = size, .protect = PROT_READ | PROT_WRITE, .info = desc->info};
    return make_memory(owned, memory);
}
