/* Prints where the parts of a buffer of the given size are, as JSON. */
#include <stdio.h>
#include <stdlib.h>

#include "layout.h"

int main(int count, char **words) {
    size_t size = count == 2 ? strtoul(words[1], NULL, 10) : ST_BUFFER_MIN;
    char *base = aligned_alloc(4096, size);
    struct st_buffer b;
    st_lay_out(&b, base, size);
#define REGION(part, each, how_many) \
    printf(", \"" #part "\": [%td, %zu, %u]", (char *)b.part - base, (each) * sizeof *b.part, how_many)
    printf("{\"header\": [0, %zu, 1]", sizeof *b.header);
    REGION(label_slots, 1, b.label_slot_count);
    REGION(label_text, 8, b.label_unit_count);
    REGION(lost, 1, b.lost_count);
    REGION(processes, 1, b.process_count);
    REGION(threads, 1, b.thread_count);
    REGION(large_owners, 1, b.large_count);
    REGION(rings, 1, b.thread_count + b.large_count);
    REGION(small, b.small_records, b.thread_count);
    REGION(large, ST_LARGE_RECORDS, b.large_count);
    puts("}");
    free(base);
}
