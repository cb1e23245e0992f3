#include "semantics/nms.h"

#include <math.h>

static bool is_better(const ulna_candidate *a, const ulna_candidate *b) {
    return a->score > b->score || (a->score == b->score && a->index < b->index);
}

void ulna_queue_push(ulna_queue *queue, ulna_candidate candidate) {
    size_t hole = queue->count++;
    for (; hole && is_better(&candidate, &queue->items[(hole - 1) / 2]); hole = (hole - 1) / 2) {
        queue->items[hole] = queue->items[(hole - 1) / 2];
    }
    queue->items[hole] = candidate;
}

ulna_candidate ulna_queue_pop(ulna_queue *queue) {
    ulna_candidate *items = queue->items;
    const ulna_candidate best = items[0];
    const ulna_candidate last = items[--queue->count];
    size_t hole = 0;
    for (size_t child = 1; child < queue->count; child = (2 * hole) + 1) {
        child += child + 1 < queue->count && is_better(&items[child + 1], &items[child]);
        if (!is_better(&items[child], &last)) {
            break;
        }
        items[hole] = items[child];
        hole = child;
    }
    items[hole] = last;
    return best;
}

static float shared_length(float start_a, float end_a, float start_b, float end_b) {
    return (end_a < end_b ? end_a : end_b) - (start_a > start_b ? start_a : start_b);
}

static float intersection_over_union(const ulna_rectangle *a, const ulna_rectangle *b) {
    const float height = shared_length(a->top, a->bottom, b->top, b->bottom);
    const float width = shared_length(a->left, a->right, b->left, b->right);
    if (!(height > 0 && width > 0)) {
        return 0;
    }
    const float area_a = (a->bottom - a->top) * (a->right - a->left);
    const float area_b = (b->bottom - b->top) * (b->right - b->left);
    return height * width / (area_a + area_b - (height * width));
}

// Compares a candidate with the boxes chosen since its last turn, which may lower its score.
static bool survives(ulna_candidate *candidate, const ulna_rectangle *boxes,
                     const ulna_nms_rule *rule, const ulna_candidate *chosen, size_t count) {
    for (size_t i = count; i > candidate->compared; i--) {
        const float iou =
            intersection_over_union(&boxes[candidate->index], &boxes[chosen[i - 1].index]);
        if (iou > rule->iou_threshold || (rule->drop_at_threshold && iou == rule->iou_threshold)) {
            return false;
        }
        if (rule->sigma > 0 && iou > 0) {
            candidate->score *= expf(-0.5F / rule->sigma * iou * iou);
            if (!(candidate->score > rule->score_threshold)) {
                return false;
            }
        }
    }
    candidate->compared = count;
    return true;
}

size_t ulna_nms(const ulna_rectangle *boxes, ulna_queue *queue, const ulna_nms_rule *rule,
                ulna_candidate *chosen) {
    size_t count = 0;
    while (count < rule->limit && queue->count && (!rule->allowance || *rule->allowance >= 0)) {
        ulna_candidate candidate = ulna_queue_pop(queue);
        const float score = candidate.score;
        if (rule->find_box) {
            rule->find_box(rule->context, candidate.index);
        }
        if (rule->allowance) {
            *rule->allowance -= (int64_t)(count - candidate.compared);
        }
        if (rule->admit ? !rule->admit(rule->context, candidate.index)
                        : !survives(&candidate, boxes, rule, chosen, count)) {
            continue;
        }
        if (candidate.score == score) {
            chosen[count++] = candidate;
        } else {
            ulna_queue_push(queue, candidate);
        }
    }
    return count;
}
