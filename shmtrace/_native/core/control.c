#include "control.h"

#include <stdio.h>
#include <string.h>

static void change(struct st_control *control, uint64_t clear, uint64_t set) {
    uint64_t old = st_peek(&control->state), state;
    do {
        state = ((old & ~clear) | set) & ~UINT64_C(0xff);
        if (state & ST_RECORDING) state |= st_level(state);
    } while (!atomic_compare_exchange_weak(&control->state, &old, state));
}

void st_steer(struct st_control *control, int level, const char *filter) {
    uint64_t clear = level < 0 ? 0 : 0xff00, set = level < 0 ? 0 : (uint64_t)level << 8;
    if (filter) clear |= ST_FILTERED | ST_TICKET_MASK;
    if (filter && *filter) {
        /* Each change has a text of its own, so nobody holds a lock that a kill could leave held. */
        uint64_t ticket = atomic_fetch_add(&control->tickets, 1);
        snprintf(control->filters[ticket % ST_FILTERS], ST_FILTER_SIZE, "%s", filter);
        set |= ST_FILTERED | (ticket << ST_TICKET_SHIFT & ST_TICKET_MASK);
    }
    change(control, clear, set);
}

void st_set_recording(struct st_control *control, uint32_t generation) {
    change(control, ST_RECORDING | ~UINT64_C(0) << 32, generation ? ST_RECORDING | (uint64_t)generation << 32 : 0);
}

void st_read_filter(const struct st_control *control, uint64_t state, char filter[ST_FILTER_SIZE]) {
    filter[0] = 0;
    if (state & ST_FILTERED) memcpy(filter, control->filters[(state >> ST_TICKET_SHIFT) % ST_FILTERS], ST_FILTER_SIZE);
    filter[ST_FILTER_SIZE - 1] = 0;
}

bool st_filter_passes(const struct st_control *control, uint64_t state, const char *category, size_t size) {
    if (!(state & ST_FILTERED)) return true;
    char filter[ST_FILTER_SIZE];
    st_read_filter(control, state, filter);
    for (const char *item = filter, *end;; item = end + 1) {
        end = strchrnul(item, ',');
        if ((size_t)(end - item) == size && !memcmp(item, category, size)) return true;
        if (!*end) return false;
    }
}
