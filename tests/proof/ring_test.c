/* The core without Python: writer threads race each other and a collector through a buffer that is far too small.
 *
 * The collector is a thread here and reads through the writers' own mapping, because ThreadSanitizer knows memory
 * only by its address. It exits 0 if every event was kept whole or counted, once.
 */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/control.h"
#include "core/drain.h"
#include "core/events.h"
#include "core/labels.h"

enum { BUFFER = 256 << 10, GENERATION = 7, AT_ONCE = 4, WAVES = 5, EVENTS = 4000, NAMES = 300, TEXT_MAX = 700 };
enum { THREADS = AT_ONCE * WAVES, SERIALS = THREADS + 3 };
enum shape { PLAIN, WITH_TEXT, HANDED, INSTANT, SHAPES };

#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, #condition), exit(1)))

static const struct st_buffer *buffer;
static _Atomic bool writers_done;

static size_t name_of(uint32_t number, char name[32]) { return (size_t)sprintf(name, "c\xffn%u", number % NAMES); }

static size_t text_of(uint32_t number, char text[TEXT_MAX]) {
    size_t size = number % TEXT_MAX;
    for (size_t i = 0; i < size; i++) text[i] = (char)(number + i);
    return size;
}

/* ---- Writers ---- */

static bool nap(st_atomic32 *word, uint32_t value, unsigned milliseconds) {
    st_sleep_on(word, value, milliseconds);
    return true;
}

static const struct st_extras nothing = {.wait = nap};
static struct st_label key = {.text = "text", .size = 4}; /* its cache is shared, as a Python constant's is */
static _Atomic(struct st_span *) handed;

static void hand_over(struct st_span *span) {
    if (!(span = atomic_exchange(&handed, span))) return;
    st_end(span, &nothing);
    free(span);
}

static void write_event(uint32_t number) {
    char name[32], text[TEXT_MAX];
    struct st_label label = {.text = name, .size = name_of(number, name)}; /* new, so the table is searched each time */
    struct st_writer *writer = st_admit(1, &label, nap);
    CHECK(writer);
    enum shape shape = number % SHAPES;
    struct st_arg arg = {&key, ST_TEXT, shape == WITH_TEXT ? text_of(number, text) : 0, text};
    struct st_extras extras = {&arg, shape == WITH_TEXT, nap};
    struct st_span span;
    if (shape == INSTANT) {
        st_mark(writer, ST_INSTANT, 1, &label, 0, &extras);
        return;
    }
    if (shape != PLAIN || !st_begin_fast(writer, &span, 1, &label)) st_begin(writer, &span, 0, 1, &label, &extras);
    if (span.id && shape == HANDED)
        hand_over(memcpy(malloc(sizeof span), &span, sizeof span));
    else if (span.id && !st_end_fast(writer, &span))
        st_end(&span, &nothing);
}

static void *write_events(void *unused) {
    for (uint32_t number = 0; number < EVENTS; number++) write_event(number);
    return unused;
}

/* ---- The collector ---- */

static struct {
    unsigned char starts, ends, open, lost;
} seen[SERIALS][EVENTS];
static uint64_t dropped[SERIALS];
static uint32_t index_of_name[NAMES];

static uint32_t number_of(uint64_t id) {
    uint32_t number = (uint32_t)id / 2 - 1;
    CHECK(st_serial_of(id) < SERIALS && number < EVENTS);
    return number;
}
#define SEEN(id) seen[st_serial_of(id)][number_of(id)]

static void check_label(const struct st_record *head, const struct st_record *inline_label) {
    char wanted[32];
    uint32_t number = number_of(head->id), index = st_label_of(head->tag), *known = &index_of_name[number % NAMES];
    size_t size = inline_label ? inline_label->id : 0;
    const char *text = inline_label ? (const char *)(inline_label + 1) : st_label_text(buffer, index, &size);
    CHECK(text && size == name_of(number, wanted) && !memcmp(text, wanted, size));
    CHECK(!index || !*known || *known == index);
    if (index) *known = index;
}

static void check_group(const struct st_record *head, size_t count) {
    unsigned kind = st_kind_of(head->tag);
    SEEN(head->id).starts += kind != ST_END;
    SEEN(head->id).ends += kind != ST_START;
    if (kind == ST_END) return;
    const struct st_record *arg = head + 1;
    check_label(head, st_label_of(head->tag) ? NULL : arg);
    if (!st_label_of(head->tag)) arg = st_next_arg(arg);
    if (number_of(head->id) % SHAPES == WITH_TEXT) {
        char text[TEXT_MAX];
        CHECK(arg < head + count && arg->id == text_of(number_of(head->id), text));
        CHECK(!memcmp((const char *)(arg + 1) + arg->start, text, arg->id));
        arg = st_next_arg(arg);
    }
    CHECK(arg == head + count);
}

static void drain(void) {
    static struct st_piece piece;
    static unsigned char labels_met[BUFFER / 8];
    uint32_t next = 0;
    do {
        next = st_drain(buffer, next, labels_met, &piece);
        CHECK(!piece.damaged);
        struct st_codec codec = {0};
        struct st_record group[ST_LARGE_RECORDS];
        for (const unsigned char *in = piece.packed, *end = in + piece.size; in < end;) {
            size_t count = st_unpack_group(&codec, &in, end, group);
            CHECK(count);
            check_group(group, count);
        }
        st_commit(buffer, piece.tails, piece.ring_count, false);
    } while (next);
}

static void sweep(void) {
    uint32_t ended[THREADS], ended_count = 0;
    for (uint32_t i = 0; i < buffer->thread_count; i++) {
        const struct st_thread *slot = &buffer->threads[i];
        bool has_ended = st_acquire(&slot->owner) & ST_DONE;
        uint32_t serial = st_acquire(&slot->serial);
        if (!serial) continue;
        CHECK(serial < SERIALS && slot->first_serial == serial);
        struct st_record spans[ST_OPEN_ENTRIES];
        for (size_t count = st_read_open(slot, spans, &dropped[serial]); count--;) {
            check_label(&spans[count], NULL);
            SEEN(spans[count].id).open |= has_ended;
        }
        if (has_ended) ended[ended_count++] = i;
    }
    for (uint32_t i = 0; i < buffer->lost_count; i++) {
        uint64_t id = st_acquire(&buffer->lost[i]);
        if (!id) continue;
        SEEN(id).lost++;
        st_release(&buffer->lost[i], 0);
    }
    drain();
    while (ended_count) st_free_thread(buffer, ended[--ended_count]);
}

static void *collect(void *unused) {
    for (bool is_last = false; !is_last; sched_yield()) {
        is_last = writers_done;
        sweep();
    }
    return unused;
}

/* ---- The whole ---- */

static void begin_recording(bool lossless) {
    char channel[32], control_path[ST_PATH_SIZE], path[ST_PATH_SIZE];
    sprintf(channel, "ring-test-%d", getpid());
    st_control_path(control_path, geteuid(), channel);
    st_buffer_path(path, geteuid(), channel, GENERATION);
    struct st_header header = {.magic = ST_MAGIC, .use_counter = true, .lossless = lossless};
    int fd = open(path, O_RDWR | O_CREAT | O_EXCL, 0600);
    CHECK(fd >= 0 && !ftruncate(fd, BUFFER) && write(fd, &header, sizeof header) == sizeof header);
    CHECK(!st_lock(fd, ST_LOCK_DRAINER, F_WRLCK) && !st_initialize() && !st_use_channel(channel));
    st_release(&st_control->buffer_uid, geteuid());
    st_steer(st_control, 1, NULL);
    st_set_recording(st_control, GENERATION);
    struct st_writer *writer = st_join();
    unlink(path);
    unlink(control_path);
    CHECK(writer && writer->slot);
    buffer = &writer->attachment->buffer;
}

static uint64_t check_accounts(void) {
    uint64_t all_dropped = 0, unnamed = 0;
    for (unsigned serial = SERIALS - THREADS; serial < SERIALS; serial++) {
        uint64_t absent = 0;
        for (unsigned number = 0; number < EVENTS; number++) {
            __typeof__(**seen) each = seen[serial][number];
            bool began = each.starts || each.open;
            CHECK(each.starts <= 1 && each.ends + each.lost <= began);
            absent += !began;
            unnamed += began && !each.ends && !each.lost;
            all_dropped += !began || !each.ends;
        }
        CHECK(absent == dropped[serial]);
    }
    CHECK(unnamed == st_peek(&buffer->header->lost_unnamed));
    return all_dropped;
}

int main(int count, char **words) {
    bool lossless = count > 1 && !strcmp(words[1], "lossless");
    begin_recording(lossless);
    pthread_t collector, writers[AT_ONCE];
    CHECK(!pthread_create(&collector, NULL, collect, NULL));
    for (int wave = 0; wave < WAVES; wave++) {
        while (st_peek(&buffer->threads[buffer->thread_count - AT_ONCE - 1].owner)) sched_yield();
        for (int i = 0; i < AT_ONCE; i++) CHECK(!pthread_create(&writers[i], NULL, write_events, NULL));
        for (int i = 0; i < AT_ONCE; i++) pthread_join(writers[i], NULL);
    }
    hand_over(NULL);
    writers_done = true;
    pthread_join(collector, NULL);
    uint64_t all_dropped = check_accounts();
    CHECK(!lossless || !all_dropped);
    printf("%d events written, %lu dropped, and the rest kept whole\n", THREADS * EVENTS, all_dropped);
}
