/* What the tests add to a build with ST_TEST_POINTS. They call it through ctypes. */
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "core/attach.h"

#define EXPORTED __attribute__((visibility("default")))

static char fatal_point[64];
static _Atomic long passes_left;

/* This process, and each that it forks, dies when it has passed the point so many times and comes to it again. */
EXPORTED void die_at(const char *point, long passes) {
    snprintf(fatal_point, sizeof fatal_point, "%s", point);
    passes_left = passes;
}

void st_test_point(const char *name) {
    if (!strcmp(name, fatal_point) && passes_left-- == 0) raise(SIGKILL);
}

/* As if this thread had written all but so many of the events that its serial has ids for. */
EXPORTED void leave_ids(unsigned count) {
    st_this_writer->next_id = (((uint64_t)st_this_writer->serial + 1) << 32) - 2 * count;
}
