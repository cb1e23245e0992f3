#include "runtime/block.h"

#include "base/errors.h"
#include "base/sizes.h"
#include "runtime/session.h"

#include <string.h>

void ulna_block_release(ulna_session *session, ulna_block *block, size_t memory) {
    const ulna_memory *owner = &session->model->memories[memory];
    if (block->size && owner->kind) {
        owner->kind->release(ulna_memory_context(session, memory), block->buffer);
        ulna_quota_refund(session->whole->quota, block->size);
    } else {
        ulna_release(session->allocator, block->data);
    }
    session->whole->stats.arena_bytes -= block->size;
    session->whole->demand.wanted -=
        block->window == session->whole->demand.window ? block->wanted : 0;
    *block = (ulna_block){.next = block->next};
}

size_t ulna_largest_block(const ulna_model *model, size_t memory) {
    const ulna_provider *owner = model->memories[memory].provider;
    return owner && owner->device.largest_buffer ? owner->device.largest_buffer : SIZE_MAX;
}

void ulna_block_note_demand(ulna_session *session, ulna_block *block, size_t size) {
    ulna_demand *demand = &session->whole->demand;
    if (block->window != demand->window) {
        block->window = demand->window;
        block->wanted = 0;
    }
    if (size > block->wanted) {
        demand->wanted += size - block->wanted;
        block->wanted = size;
    }
}

static ulna_status allocate_on_host(ulna_session *session, ulna_block *block, size_t size,
                                    ulna_error *error) {
    const size_t alignment = ulna_max_size(ULNA_CACHE_LINE, session->model->alignment);
    block->data = session->allocator->allocate(session->allocator->user, size, alignment);
    return block->data ? ULNA_OK
                       : ULNA_FAIL(error, ULNA_OUT_OF_MEMORY,
                                   "out of memory: the run needs a block of %zu bytes", size);
}

static ulna_status allocate_on_device(ulna_session *session, ulna_block *block, size_t memory,
                                      size_t size, ulna_error *error) {
    const ulna_memory *owner = &session->model->memories[memory];
    ULNA_NEED_MEMORY(ulna_quota_charge(session->whole->quota, size), error);
    void *data = NULL;
    const ulna_status status = owner->kind->allocate(
        ulna_memory_context(session, memory), size, &block->buffer, &data, ulna_blank_error(error));
    if (status == ULNA_OK) {
        block->data = owner->kind->host_visible ? data : NULL;
    } else {
        ulna_quota_refund(session->whole->quota, size);
    }
    return ulna_error_within(error, status, "cannot allocate %zu bytes of %s memory", size,
                             owner->kind->name);
}

ulna_status ulna_block_reserve(ulna_session *session, ulna_block *block, size_t memory, size_t size,
                               ulna_error *error) {
    if (block->size >= size && block->size) {
        ulna_block_note_demand(session, block, size);
        return ULNA_OK;
    }
    // One that grows again and again, like a decoder's cache, should not be made each time.
    const size_t grown =
        ulna_min_size(block->size + (block->size / 4), ulna_largest_block(session->model, memory));
    size = ulna_max_size(ulna_max_size(size, ULNA_CACHE_LINE), grown);
    ulna_block_release(session, block, memory);
    const ulna_status status = memory ? allocate_on_device(session, block, memory, size, error)
                                      : allocate_on_host(session, block, size, error);
    ULNA_TRY(ulna_session_outcome(session, status, error));
    block->size = size;
    session->whole->stats.arena_bytes += size;
    ulna_block_note_demand(session, block, size);
    return ULNA_OK;
}

ulna_status ulna_block_fill(ulna_session *session, ulna_block *block, const void *data, size_t size,
                            ulna_error *error) {
    ULNA_TRY(ulna_block_reserve(session, block, 0, size, error));
    if (size && block->data) {
        memmove(block->data, data, size);
    }
    return ULNA_OK;
}

ulna_status ulna_block_resize(ulna_session *session, ulna_block *block, size_t held, size_t size,
                              ulna_error *error) {
    ulna_block resized = {0};
    ULNA_TRY(ulna_block_reserve(session, &resized, 0, size, error));
    ULNA_TRY(ulna_block_fill(session, &resized, block->data, held, error));
    ulna_block_release(session, block, 0);
    *block = resized;
    return ULNA_OK;
}

void ulna_block_shrink(ulna_session *session, ulna_block *block, size_t held) {
    if (ulna_max_size(held, ULNA_CACHE_LINE) < block->size / 2) {
        ulna_error ignored;
        ulna_block_resize(session, block, held, held, &ignored);
    }
}

ulna_status ulna_block_append(ulna_session *session, ulna_block *block, size_t held,
                              ulna_bytes bytes, ulna_error *error) {
    const size_t size = ulna_size_add(held, bytes.size);
    if (size > block->size) {
        ULNA_TRY(ulna_block_resize(session, block, held, ulna_size_add(size, size / 2), error));
    }
    ulna_block_note_demand(session, block, size);
    if (bytes.size) {
        memcpy(block->data + held, bytes.data, bytes.size);
    }
    return ULNA_OK;
}

ulna_status ulna_copy_tensor(ulna_session *session, const ulna_tensor *to, const ulna_tensor *from,
                             ulna_error *error) {
    const size_t size = ulna_tensor_bytes(from);
    session->whole->stats.copies++;
    if (!size) {
        return ULNA_OK;
    }
    if (to->data && from->data) {
        memmove(to->data, from->data, size);
        return ULNA_OK;
    }
    const ulna_memory_kind *kind = from->data ? to->storage.kind : from->storage.kind;
    void *context = ulna_memory_context(session, ulna_memory_index(session->model, kind));
    ulna_blank_error(error);
    return from->data ? kind->upload(context, &to->storage, from->data, size, error)
                      : kind->download(context, &from->storage, to->data, size, error);
}
