// The warning that a model will be slow: `ref` has a real share of it, or the first backend none.
#include "base/errors.h"
#include "optimize/placement/effort.h"
#include "optimize/placement/placement.h"

#include <math.h>
#include <string.h>

// Nanoseconds on one core with AVX-512: the medians of matrix layers, of element-wise, pooling and
// normalising ones, and of copies. Every backend but `ref` is taken for as fast as `cpu`.
static const ulna_effort reference_cost = {.macs = 0.3, .elements = 5, .copies = 0.2};
static const ulna_effort tuned_cost = {.macs = 0.01, .elements = 0.25, .copies = 0.2};

// Less than this, in nanoseconds and as a share of a run, is not worth a warning.
static const double least_time = 1e5;
static const double least_share = 0.2;

enum { MOST_CAUSES = 3, MOST_CHARACTERS = 90 }; // so that two lists fit a message

// Layers of one kind that were refused for the same reasons.
typedef struct cause {
    const ulna_node *heaviest;
    double heaviest_time, time;
    size_t count;
} cause;

typedef struct causes {
    ulna_map by_text;
    ulna_list all;
    double time;
} causes;

typedef struct survey {
    ulna_optimizer *optimizer;
    bool first_has_layers, ref_has_layers;
    double time;
    causes on_ref, elsewhere; // the second has all that the first backend did not get
} survey;

static bool is_named(const ulna_provider *provider, const char *name) {
    return provider && provider->registered->is_built_in &&
           strcmp(provider->table->name, name) == 0;
}

// A layer that was hinted to its backend has been refused by none.
static const ulna_list *refusals_of(const ulna_node *node) {
    static const ulna_list none;
    const bool is_step = !(node->def->flags & ULNA_VIEW) && ulna_provider_of(node);
    return is_step ? &ulna_assignment_of(node)->refusals : &none;
}

// Quick, as most models need no more.
static void look_for_layers(survey *s, const ulna_network *network) {
    for (const ulna_node *node = network->first; node; node = node->next) {
        const ulna_provider *provider = ulna_provider_of(node);
        s->first_has_layers |= provider && provider->index == 0 && !(node->def->flags & ULNA_VIEW);
        s->ref_has_layers |= is_named(provider, "ref") && refusals_of(node)->count;
        for (const ulna_network *body = ulna_control_body(node, 0); body; body = body->next) {
            look_for_layers(s, body);
        }
    }
}

// Names come from the model, and must neither start a line nor steer a terminal.
static void append_escaped(ulna_error *text, const char *words, size_t most) {
    size_t length = strnlen(words, most);
    while (length && ((unsigned char)words[length] & 0xC0) == 0x80) { // within a UTF-8 character
        length--;
    }
    for (size_t i = 0; i < length; i++) {
        const unsigned char byte = (unsigned char)words[i];
        ulna_error_append(text, byte < ' ' || byte == 0x7F ? "\\x%02x" : "%c", byte);
    }
    ulna_error_append(text, "%s", words[length] ? "..." : "");
}

static void add_cause(ulna_optimizer *optimizer, causes *to, const ulna_node *node, double time) {
    ulna_error key = {0};
    ulna_error_append(&key, "%.100s", ulna_layer_kind(&node->layer));
    for (size_t i = 0; i < refusals_of(node)->count; i++) {
        ulna_error_append(&key, "\n%s",
                          ((const ulna_refusal *)refusals_of(node)->items[i])->reason);
    }
    const ulna_bytes bytes = {key.message, strlen(key.message)};
    cause *entry =
        ulna_graph_check(optimizer->network, ulna_map_record(&to->by_text, bytes, sizeof *entry));
    if (!entry) {
        return;
    }
    if (!entry->count++ && !ulna_list_append(&to->all, &optimizer->scratch, entry)) {
        ulna_graph_check(optimizer->network, NULL);
    }
    if (!entry->heaviest || time > entry->heaviest_time) {
        entry->heaviest = node;
        entry->heaviest_time = time;
    }
    entry->time += time;
    to->time += time;
}

static void weigh(void *user, const ulna_node *node, ulna_effort effort) {
    survey *s = user;
    const bool is_on_ref = is_named(ulna_provider_of(node), "ref");
    const ulna_effort *cost = is_on_ref ? &reference_cost : &tuned_cost;
    const double time = (effort.macs * cost->macs) + (effort.elements * cost->elements) +
                        (effort.copies * cost->copies);
    s->time += time;
    if (refusals_of(node)->count && is_on_ref && effort.macs + effort.elements > 0) {
        add_cause(s->optimizer, &s->on_ref, node, time);
    }
    if (refusals_of(node)->count && !s->first_has_layers) {
        add_cause(s->optimizer, &s->elsewhere, node, time);
    }
}

// As in: conv 'stem' and 4 more: npu: it needs static shapes; cpu: no kernel for conv on float64
static void append_cause(ulna_error *text, const cause *entry, size_t most_reasons) {
    const ulna_layer *layer = &entry->heaviest->layer;
    const ulna_list *refusals = refusals_of(entry->heaviest);
    ulna_error_append(text, "\n");
    append_escaped(text, ulna_layer_kind(layer), MOST_CHARACTERS);
    ulna_error_append(text, " '");
    append_escaped(text, layer->name, MOST_CHARACTERS);
    ulna_error_append(text, "'");
    if (entry->count > 1) {
        ulna_error_append(text, " and %zu more", entry->count - 1);
    }
    for (size_t i = 0; i < refusals->count && i < most_reasons; i++) {
        const ulna_refusal *refusal = refusals->items[i];
        ulna_error_append(text, "%s %s: ", i ? ";" : ":", refusal->backend);
        append_escaped(text, refusal->reason, (size_t)2 * MOST_CHARACTERS);
    }
}

// The heaviest first, and none that takes under a twentieth of their time.
static void append_causes(ulna_error *text, causes *list, size_t most_reasons) {
    void **items = list->all.items;
    for (size_t shown = 0; shown < MOST_CAUSES && shown < list->all.count; shown++) {
        for (size_t i = shown + 1; i < list->all.count; i++) {
            cause *other = items[i];
            if (other->time > ((const cause *)items[shown])->time) {
                items[i] = items[shown];
                items[shown] = other;
            }
        }
        if (!shown || ((const cause *)items[shown])->time >= list->time / 20) {
            append_cause(text, items[shown], most_reasons);
        }
    }
}

void ulna_warn_of_slow_path(ulna_optimizer *optimizer) {
    ulna_model *model = optimizer->model;
    if (!ulna_optimizer_ok(optimizer) || is_named(model->providers[0], "ref")) {
        return;
    }
    survey s = {optimizer, .on_ref.by_text.arena = &optimizer->scratch,
                .elsewhere.by_text.arena = &optimizer->scratch};
    look_for_layers(&s, optimizer->network);
    if (s.first_has_layers && !s.ref_has_layers) {
        return;
    }
    ulna_visit_efforts(optimizer, weigh, &s);
    const bool is_slow = s.on_ref.time >= fmax(least_time, least_share * s.time);
    // Whoever puts a device first wants to hear that it is idle, however small the model is.
    const bool is_idle =
        s.elsewhere.all.count && (s.time >= least_time || !is_named(model->providers[0], "cpu"));
    ulna_error text = {0};
    if (is_idle) {
        ulna_error_append(&text, "backend '%s' is first in the list, but gets no layer",
                          model->providers[0]->table->name);
    }
    if (is_idle && !(is_slow && s.on_ref.time >= (1 - least_share) * s.time)) {
        append_causes(&text, &s.elsewhere, 1);
        ulna_error_append(&text, "%s", is_slow ? "\n" : "");
    } else if (is_idle) {
        ulna_error_append(&text, "; ");
    }
    if (is_slow) {
        ulna_error_append(&text, "about %.0f%% of a run will go to ref, which is plain and slow",
                          10 * round(10 * s.on_ref.time / s.time));
        append_causes(&text, &s.on_ref, SIZE_MAX);
    }
    if (*text.message && ulna_optimizer_ok(optimizer)) {
        model->report.slow_path = ulna_warn(optimizer, "%s", text.message);
    }
}
