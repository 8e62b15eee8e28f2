/* How a buffer of a given size is divided. Both sides work it out for themselves. */
#include "../layout.h"

static void *take(unsigned char **next, size_t size, size_t alignment) {
    unsigned char *start = *next + (-(uintptr_t)*next & (alignment - 1));
    *next = start + size;
    return start;
}

void st_lay_out(struct st_buffer *b, void *base, size_t size) {
    const size_t mib = 1 << 20, large_bytes = ST_LARGE_RECORDS * sizeof(struct st_record);
    bool tiny = size < mib;

    b->size = size;
    b->thread_count = (uint32_t)(tiny ? st_max(16, size / 16384) : st_min(st_max(64, size * 40 / mib), 65536));
    b->process_count = st_max(16, b->thread_count / 2);
    b->small_records = tiny ? 32 : 128;
    b->label_unit_count = (uint32_t)st_min(st_max(4096, size / 32) / 8, ST_LABEL_MASK);
    b->label_slot_count = UINT32_C(1) << (30 - __builtin_clz(b->label_unit_count));
    b->lost_count = (uint32_t)st_min(st_max(256, size / 1024), 1 << 20);

    unsigned char *next = base, *end = next + size;
    b->header = take(&next, sizeof *b->header, 128);
    b->label_slots = take(&next, b->label_slot_count * sizeof *b->label_slots, 128);
    b->label_text = take(&next, (size_t)b->label_unit_count * 8, 128);
    b->lost = take(&next, b->lost_count * sizeof *b->lost, 128);
    b->processes = take(&next, b->process_count * sizeof *b->processes, 128);
    b->threads = take(&next, b->thread_count * sizeof *b->threads, 128);

    size_t small_bytes = (size_t)b->thread_count * b->small_records * sizeof(struct st_record);
    size_t left = (size_t)(end - next) - small_bytes - b->thread_count * sizeof *b->rings - 4096 - 128; /* padding */
    b->large_count = (uint32_t)(left / (large_bytes + sizeof *b->rings + sizeof *b->large_owners));
    b->large_owners = take(&next, b->large_count * sizeof *b->large_owners, 128);
    b->rings = take(&next, (b->thread_count + b->large_count) * sizeof *b->rings, 128);
    b->small = take(&next, small_bytes, 4096);
    b->large = (struct st_record *)next;
}
