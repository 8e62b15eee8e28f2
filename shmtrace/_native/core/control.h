/* Changing and reading the state of a channel. */
#pragma once

#include "../layout.h"

/* A level below 0 or a NULL filter keeps what is set. An empty filter lets every category pass. */
void st_steer(struct st_control *control, int level, const char *filter);

/* Generation 0 ends the recording. The level and the filter are kept. */
void st_set_recording(struct st_control *control, uint32_t generation);

void st_read_filter(const struct st_control *control, uint64_t state, char filter[ST_FILTER_SIZE]);
bool st_filter_passes(const struct st_control *control, uint64_t state, const char *category, size_t size);
