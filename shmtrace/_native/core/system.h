/* Segments, locks and futexes: the system calls that writers and readers share. Failures are negative errnos. */
#pragma once

#include <sys/types.h>

#include "../layout.h"

enum { ST_PATH_SIZE = 128 };
#define ST_PRIVATE_MARK '@' /* in the name of a channel that only its collector may create */

bool st_is_channel_name(const char *name, size_t size);
void st_control_path(char path[ST_PATH_SIZE], uid_t uid, const char *channel);
void st_buffer_path(char path[ST_PATH_SIZE], uid_t uid, const char *channel, uint32_t generation);

/* Each gives a descriptor, or -EPERM for a file that is not the user's alone. */
int st_open_control(const char *path, uid_t uid, bool create); /* whole, and holding ST_LOCK_IN_USE */
int st_open_buffer(const char *path, uid_t uid, size_t *size);
int st_map_buffer(int fd, size_t size, struct st_buffer *buffer); /* not inherited by forks */

int st_lock(int fd, off_t byte, short type); /* never waits */
bool st_locked(int fd, off_t byte);          /* by anyone else. In doubt, yes */

void st_sleep_on(st_atomic32 *word, uint32_t value, unsigned milliseconds); /* a signal ends it early */
void st_wake(st_atomic32 *word);

static inline void st_wake_collector(struct st_header *header) {
    if (st_peek(&header->asleep) && atomic_exchange(&header->asleep, 0)) st_wake(&header->asleep);
}
