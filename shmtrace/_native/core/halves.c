/* A hash table with linear probing, at most half full. */
#include "halves.h"

#include <stdlib.h>
#include <string.h>

static size_t home(const struct st_halves *halves, uint64_t id) {
    return ((id ^ id >> 29) * UINT64_C(0x9e3779b97f4a7c15) >> 32) & (halves->capacity - 1);
}

static struct st_cell *cell_for(const struct st_halves *halves, uint64_t id) {
    size_t at = home(halves, id);
    while (halves->cells[at].half && halves->cells[at].id != id) at = (at + 1) & (halves->capacity - 1);
    return &halves->cells[at];
}

struct st_half *st_find_half(const struct st_halves *halves, uint64_t id) {
    return halves->count ? cell_for(halves, id)->half : NULL;
}

static bool grow(struct st_halves *halves) {
    struct st_halves grown = *halves;
    grown.capacity = st_max(64, 2 * halves->capacity);
    if (!(grown.cells = calloc(grown.capacity, sizeof *grown.cells))) return false;
    for (size_t i = 0; i < halves->capacity; i++)
        if (halves->cells[i].half) *cell_for(&grown, halves->cells[i].id) = halves->cells[i];
    free(halves->cells);
    *halves = grown;
    return true;
}

bool st_add_half(struct st_halves *halves, const struct st_record *group, size_t count) {
    if (halves->count == ST_HALVES_MAX || halves->records + count > ST_HALF_RECORDS_MAX) return false;
    if (2 * halves->count == halves->capacity && !grow(halves)) return false;
    struct st_half *half = malloc(sizeof *half + count * sizeof *group);
    if (!half) return false;
    half->count = (uint32_t)count;
    half->old = false;
    memcpy(half->group, group, count * sizeof *group);
    *cell_for(halves, group->id) = (struct st_cell){group->id, half};
    halves->count++;
    halves->records += count;
    return true;
}

void st_remove_half(struct st_halves *halves, uint64_t id) {
    if (!st_find_half(halves, id)) return;
    struct st_cell *cells = halves->cells;
    size_t mask = halves->capacity - 1, gap = (size_t)(cell_for(halves, id) - cells);
    halves->count--;
    halves->records -= cells[gap].half->count;
    free(cells[gap].half);
    for (size_t at = (gap + 1) & mask; cells[at].half; at = (at + 1) & mask) {
        if (((at - home(halves, cells[at].id)) & mask) < ((at - gap) & mask))
            continue; /* its probe does not cross the gap */
        cells[gap] = cells[at];
        gap = at;
    }
    cells[gap].half = NULL;
}

void st_clear_halves(struct st_halves *halves) {
    for (size_t i = 0; i < halves->capacity; i++) free(halves->cells[i].half);
    free(halves->cells);
    *halves = (struct st_halves){0};
}
