/* What stands behind shmtrace.h. None of it touches Python. */
#include "binding.h"

#include "../../include/shmtrace.h"

_Static_assert(sizeof(shmtrace_name) == sizeof(struct st_label) &&
                   offsetof(shmtrace_name, text_) == offsetof(struct st_label, text),
               "a name is a label");
_Static_assert(sizeof(shmtrace_span) >= sizeof(struct st_span) && offsetof(struct st_span, id) == 0, "a span fits");
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the gate is the state's first byte");

/* The collector needs nothing of this process, so it is safe to wait for it with the GIL held. */
static bool wait_for_room(st_atomic32 *word, uint32_t value, unsigned milliseconds) {
    st_sleep_on(word, value, milliseconds);
    return true;
}

static const struct st_extras nothing = {.wait = wait_for_room};

static int active(shmtrace_name *name, unsigned level) { return st_active(level, (struct st_label *)name); }

static void begin(shmtrace_span *given, shmtrace_name *name, unsigned level) {
    struct st_span *span = (struct st_span *)given;
    struct st_label *label = (struct st_label *)name;
    if (st_likely(st_begin_fast(st_this_writer, span, level, label))) return;
    struct st_writer *writer = st_admit(level, label, wait_for_room);
    if (writer) st_begin(writer, span, 0, level, label, &nothing);
}

static void end(shmtrace_span *given) {
    struct st_span *span = (struct st_span *)given;
    if (st_unlikely(!st_end_fast(st_this_writer, span))) st_end(span, &nothing);
}

static uint64_t activity_start(shmtrace_name *name, unsigned level) {
    struct st_writer *writer = st_admit(level, (struct st_label *)name, wait_for_room);
    return writer ? st_mark(writer, ST_START, level, (struct st_label *)name, 0, &nothing) : 0;
}

static void activity_end(uint64_t id) { st_end_activity(id, &nothing); }

int add_c_api(PyObject *module) {
    static struct shmtrace_api api = {SHMTRACE_API_VERSION, NULL, active, begin, end, activity_start, activity_end};
    api.gate = (const unsigned char *)&st_control->state;
    PyObject *capsule = PyCapsule_New(&api, SHMTRACE_CAPSULE, NULL);
    int failed = PyModule_AddObjectRef(module, "_C_API", capsule);
    Py_XDECREF(capsule);
    return failed;
}
