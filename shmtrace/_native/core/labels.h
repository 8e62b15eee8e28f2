/* The buffer's table of labels: append-only and lock-free. A writer killed in it wastes a few bytes, no more. */
#pragma once

#include "../layout.h"

/* The label's index, the same for every writer; 0 if there is no room for it. */
uint32_t st_intern(const struct st_buffer *buffer, const char *text, size_t size);

/* NULL if no label can have that index. */
const char *st_label_text(const struct st_buffer *buffer, uint32_t index, size_t *size);
