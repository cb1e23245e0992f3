// Keeping layers' outputs.
#include "data/snapshots.h"

#include "memory.h"

#include <stdlib.h>
#include <string.h>

static snapshot *find(const snapshot_list *list, const char *name) {
    const json_t *position = json_object_get(list->positions, name);
    return position ? &list->items[json_integer_value(position)] : NULL;
}

void snapshots_take(void *user, const ulna_layer *layer, const ulna_tensor *output) {
    snapshot_list *list = user;
    if (!output->data || !*output->name || layer->op == ULNA_OP_COPY) {
        return;
    }
    snapshot *earlier = find(list, output->name);
    if (earlier) {
        earlier->ambiguous |= earlier->layer != layer;
        return;
    }
    array values = array_of(output);
    values.data = memcpy(allocate(array_bytes(&values)), output->data, array_bytes(&values));
    list->positions = list->positions ? list->positions : json_object();
    (void)json_object_set_new_nocheck(list->positions, output->name,
                                      json_integer((json_int_t)list->count));
    list->items = grow_list(list->items, list->count, sizeof *list->items);
    list->items[list->count++] = (snapshot){values, layer, false};
}

const snapshot *snapshots_find(const snapshot_list *list, const char *name) {
    const snapshot *found = find(list, name);
    return found && !found->ambiguous ? found : NULL;
}

void snapshots_free(snapshot_list *list) {
    for (size_t i = 0; i < list->count; i++) {
        free(list->items[i].values.data);
    }
    free(list->items);
    json_decref(list->positions);
}
