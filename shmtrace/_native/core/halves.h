/* Starts and ends that wait for their other half, by id. */
#pragma once

#include "../layout.h"

enum { ST_HALVES_MAX = 1 << 18, ST_HALF_RECORDS_MAX = 1 << 20 };

struct st_half {
    uint32_t count;
    bool old; /* it has been through a pruning */
    struct st_record group[];
};

struct st_halves { /* all zeros is empty */
    struct st_cell {
        uint64_t id;
        struct st_half *half;
    } *cells;
    size_t capacity, count, records;
};

struct st_half *st_find_half(const struct st_halves *halves, uint64_t id);
bool st_add_half(struct st_halves *halves, const struct st_record *group, size_t count); /* false when full */

/* A later cell may move into the one that this empties. */
void st_remove_half(struct st_halves *halves, uint64_t id);
void st_clear_halves(struct st_halves *halves);
