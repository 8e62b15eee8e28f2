/* Finding room for records: in the ring a thread has, in a fresh one, or after waiting for the collector. */
#pragma once

#include "attach.h"

/* How a lossless writer waits: it calls st_sleep_on with these, and says whether to go on waiting. Other code may run
 * in it, and may record, fork or change the channel; so nothing is reserved across the call. */
typedef bool (*st_waiter)(st_atomic32 *word, uint32_t value, unsigned milliseconds);

void st_use_ring(struct st_writer *writer, uint32_t ring);
void st_seal_large_ring(struct st_writer *writer);

/* Whether `count` records now fit. If writer->process has changed meanwhile, the event's recording is over. */
bool st_make_room_slow(struct st_writer *writer, size_t count, st_waiter wait);
