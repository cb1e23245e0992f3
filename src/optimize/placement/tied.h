// Tied weights: a table that a Gather picks rows from, and that a product multiplies by, as a
// language model's first and last layers do. A backend may keep one packed copy for both.
#ifndef ULNA_OPTIMIZE_PLACEMENT_TIED_H
#define ULNA_OPTIMIZE_PLACEMENT_TIED_H

#include "optimize/optimizer.h"

// The products that a table could be tied to, by the address of their weights.
ulna_map ulna_find_tied_products(ulna_optimizer *optimizer, const ulna_network *network);

// The one of those that has this Gather's table and its backend, or NULL.
ulna_node *ulna_product_tied_to(const ulna_map *products, const ulna_node *gather);

#endif
