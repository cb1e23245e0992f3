#include "reports.h"

#include "terminal.h"

#include <string.h>

uint64_t model_macs(const ulna_model *model) {
    const ulna_report *report = ulna_model_report(model);
    uint64_t macs = 0;
    for (size_t i = 0; i < report->placement_count; i++) {
        macs += ulna_layer_macs(report->placements[i]->layer);
    }
    return macs;
}

size_t find_placement(const ulna_report *report, const ulna_event *event, size_t start) {
    while (report->placements[start] != event->placement) {
        start = (start + 1) % report->placement_count;
    }
    return start;
}

bool holds_other_layers(const ulna_placement *placement) {
    return placement->layer->op == ULNA_OP_IF || placement->layer->op == ULNA_OP_WHILE;
}

double reference_share(const ulna_session *session) {
    double total = 0;
    double reference = 0;
    const ulna_event *event = NULL;
    for (size_t i = 0; (event = ulna_session_event(session, i)); i++) {
        if (!holds_other_layers(event->placement)) {
            total += (double)event->nanoseconds;
            reference +=
                strcmp(event->placement->backend, "ref") == 0 ? (double)event->nanoseconds : 0;
        }
    }
    return total > 0 ? reference / total : 0;
}

void print_reference_share(double share) {
    if (share >= 0.1) {
        print_gap(stdout);
        print_line(stdout, "%.0f%% of the time goes to layers on ref, which is plain and slow.",
                   share * 100);
    }
}
