#include "labels.h"

#include <string.h>

enum { PROBES = 32 };

static uint32_t hash(const char *text, size_t size) { /* FNV-1a, with its high bits folded down */
    uint32_t value = 2166136261u;
    for (size_t i = 0; i < size; i++) value = (value ^ (unsigned char)text[i]) * 16777619u;
    return value ^ value >> 15;
}

const char *st_label_text(const struct st_buffer *buffer, uint32_t index, size_t *size) {
    if (!index || index >= buffer->label_unit_count) return NULL;
    const unsigned char *entry = buffer->label_text + (size_t)index * 8;
    uint16_t stored;
    memcpy(&stored, entry, sizeof stored);
    *size = stored;
    bool fits = *size <= ST_LABEL_MAX && sizeof stored + *size <= (size_t)(buffer->label_unit_count - index) * 8;
    return fits ? (const char *)entry + sizeof stored : NULL;
}

static uint32_t append(const struct st_buffer *buffer, const char *text, size_t size) {
    uint16_t stored = (uint16_t)size;
    uint32_t units = (uint32_t)(sizeof stored + size + 7) / 8, used = st_peek(&buffer->header->label_units);
    do {
        if ((uint64_t)used + 1 + units > buffer->label_unit_count) return 0;
    } while (!atomic_compare_exchange_weak(&buffer->header->label_units, &used, used + units));
    st_test_point("label_reserved");
    unsigned char *entry = buffer->label_text + ((size_t)used + 1) * 8;
    memcpy(entry, &stored, sizeof stored);
    memcpy(entry + sizeof stored, text, size);
    st_test_point("label_written");
    return used + 1;
}

uint32_t st_intern(const struct st_buffer *buffer, const char *text, size_t size) {
    uint32_t start = hash(text, size), mine = 0;
    for (uint32_t probe = 0; probe < PROBES; probe++) {
        st_atomic32 *slot = &buffer->label_slots[(start + probe) & (buffer->label_slot_count - 1)];
        uint32_t found = st_acquire(slot);
        if (!found) {
            if (!mine && !(mine = append(buffer, text, size))) return 0;
            /* After this, whoever sees the index sees the text. */
            if (atomic_compare_exchange_strong(slot, &found, mine)) return mine;
        }
        size_t found_size;
        const char *found_text = st_label_text(buffer, found, &found_size);
        if (found_text && found_size == size && !memcmp(found_text, text, size)) return found;
    }
    return 0;
}
