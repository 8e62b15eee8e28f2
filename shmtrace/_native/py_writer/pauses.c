/* Spans for the garbage collector's pauses. This is C, and runs no Python, because an exception in one of gc.callbacks
 * is ignored: Ctrl-C would be lost whenever its handler ran there. */
#include "binding.h"

enum { LEVEL = 1, WORTH_A_SPAN_NS = 500000, OLDEST_GENERATION = 2 };

static struct st_label name = LABEL(OWN_CATEGORY "\xff"
                                                 "garbage collection");
static struct st_label generation_key = LABEL("generation"), collected_key = LABEL("collected");

static uint64_t count_of(PyObject *info, const struct st_label *key) {
    PyObject *value = PyDict_GetItemString(info, key->text);
    return value && PyLong_Check(value) ? PyLong_AsUnsignedLongLongMask(value) : 0;
}

static PyObject *gc_callback(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    static uint64_t start_ns; /* there is one collection at a time */
    if (check_count("gc_callback", count, 2, 2) || check_text(args[0], "phase")) return NULL;
    uint64_t began = start_ns, now = LEVEL > st_gate(st_state()) ? 0 : st_nanoseconds(CLOCK_MONOTONIC);
    start_ns = PyUnicode_CompareWithASCIIString(args[0], "start") ? 0 : now;
    if (start_ns || !began || !now || !PyDict_Check(args[1])) Py_RETURN_NONE;

    struct st_arg arguments[] = {{&generation_key, ST_INT, count_of(args[1], &generation_key), NULL},
                                 {&collected_key, ST_INT, count_of(args[1], &collected_key), NULL}};
    if (now - began < WORTH_A_SPAN_NS && arguments[0].value < OLDEST_GENERATION) Py_RETURN_NONE;
    struct st_writer *writer = st_admit(LEVEL, &name, NULL);
    if (writer) st_complete(writer, LEVEL, &name, began, now, &(struct st_extras){arguments, 2, NULL});
    Py_RETURN_NONE;
}

PyMethodDef pause_functions[] = {{"gc_callback", METHOD(gc_callback), METH_FASTCALL, NULL}, {0}};
