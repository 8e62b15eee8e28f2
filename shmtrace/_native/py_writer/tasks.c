/* The spans that every task of a pool has, each with its arguments and its arrow in one call. An empty task takes some
 * twenty microseconds, and the same through span() and flow_in() would add a quarter. hook_events.py describes them. */
#include "binding.h"

enum { LEVEL = 1 };
static struct st_label arrow = LABEL(OWN_CATEGORY "\xff"
                                                  "task");
static struct st_label task_key = LABEL("task"), bytes_key = LABEL("bytes"), index_key = LABEL("index"),
                       pool_key = LABEL("pool");
#define INTEGER(key, value) {&key, ST_INT, (uint64_t)(value), NULL}

static int begin(struct st_span *span, PyObject *name, const struct st_arg *args, size_t count) {
    span->id = 0;
    Label *label = check_text(name, "name") ? NULL : get_label(name, constants.own_category);
    if (!label) return -1;
    struct st_writer *writer = admit(LEVEL, &label->label);
    if (writer) st_begin(writer, span, 0, LEVEL, &label->label, &(struct st_extras){args, count, wait_without_gil});
    Py_DECREF(label);
    return PyErr_Occurred() ? -1 : 0;
}

static void end(struct st_span *span, const struct st_arg *args, size_t count) {
    if (span->id) st_end(span, &(struct st_extras){args, count, wait_without_gil});
}

/* `way` is TO_WORKER or FROM_WORKER, or 0 for no arrow. */
static void point(enum st_kind kind, uint64_t task, uint64_t way) {
    struct st_writer *writer = way && !PyErr_Occurred() ? admit(LEVEL, &arrow) : NULL;
    if (writer) st_mark(writer, kind, LEVEL, &arrow, task | way, &(struct st_extras){NULL, 0, wait_without_gil});
}

static uint64_t number(PyObject *value) { return PyLong_CheckExact(value) ? PyLong_AsUnsignedLongLongMask(value) : 0; }

static uint64_t item_of(PyObject *message, Py_ssize_t at) {
    return PyTuple_CheckExact(message) && at < PyTuple_GET_SIZE(message) ? number(PyTuple_GET_ITEM(message, at)) : 0;
}

/* A Pool's message begins with a job and a place in it, and an executor's has the index. 0 for any other message. */
static uint64_t task_of(PyObject *message, uint64_t pool) {
    if (PyTuple_CheckExact(message)) return item_of(message, 0) >= pool ? item_of(message, 0) + item_of(message, 1) : 0;
    PyObject *index = PyObject_GetAttr(message, constants.work_id);
    uint64_t task = index ? pool + number(index) : 0;
    Py_XDECREF(index);
    if (!index && PyErr_ExceptionMatches(PyExc_AttributeError)) PyErr_Clear();
    return task;
}

/* A signal handler may have raised while a lossless writer waited. */
static PyObject *unless_raised(PyObject *result) {
    if (PyErr_Occurred()) Py_CLEAR(result);
    return result;
}

static PyObject *pickled(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    if (check_count("pickled", count, 5, 5)) return NULL;
    PyObject *name = args[0], *pool = args[1], *way = args[2], *dumps = args[3], *message = args[4];
    uint64_t task = st_active(LEVEL, &arrow) ? task_of(message, number(pool)) : 0;
    if (!task) return PyErr_Occurred() ? NULL : PyObject_CallOneArg(dumps, message);

    struct st_span span;
    if (!begin(&span, name, (struct st_arg[]){INTEGER(task_key, task)}, 1) && item_of(message, 1))
        point(ST_FLOW_OUT, task, number(way)); /* the arrow of a job's first task leaves where that was submitted */
    PyObject *data = PyErr_Occurred() ? NULL : PyObject_CallOneArg(dumps, message);
    if (!data) return end_call_slow(&span, NULL);
    Py_ssize_t size = data == Py_None ? -1 : PyObject_Length(data);
    end(&span, (struct st_arg[]){INTEGER(bytes_key, size)}, size >= 0);
    return unless_raised(data);
}

static PyObject *unpickled(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count) {
    if (check_count("unpickled", count, 6, 6)) return NULL;
    PyObject *name = args[0], *pool = args[1], *way = args[2], *then = args[3], *loads = args[4], *data = args[5];
    if (!st_active(LEVEL, &arrow)) return PyObject_CallOneArg(loads, data);

    struct st_span span;
    PyObject *message = begin(&span, name, NULL, 0) ? NULL : PyObject_CallOneArg(loads, data);
    if (!message) return end_call_slow(&span, NULL);
    uint64_t task = task_of(message, number(pool));
    if (task) point(ST_FLOW_IN, task, number(way));
    end(&span, (struct st_arg[]){INTEGER(task_key, task)}, task != 0);
    if (task && then != Py_None && !PyErr_Occurred()) Py_XDECREF(PyObject_CallOneArg(then, message));
    return unless_raised(message);
}

PyMethodDef task_functions[] = {
    {"pickled", METHOD(pickled), METH_FASTCALL, NULL}, {"unpickled", METHOD(unpickled), METH_FASTCALL, NULL}, {0}};

/* ---- The span of whichever task a worker is running. Only that worker's thread uses it. ---- */

typedef struct {
    PyObject_HEAD
    struct st_span span;
    uint64_t task;
} Run;

static PyObject *run_begin(Run *self, PyObject *const *args, Py_ssize_t count) {
    if (check_count("begin", count, 4, 4)) return NULL;
    uint64_t pool = number(args[1]), task = self->task = number(args[2]);
    if (!begin(&self->span, args[0], (struct st_arg[]){INTEGER(index_key, task - pool), INTEGER(pool_key, pool)}, 2))
        point(ST_FLOW_IN, task, number(args[3]));
    return unless_raised(Py_NewRef(Py_None));
}

static PyObject *run_end(Run *self, PyObject *const *args, Py_ssize_t count) {
    if (check_count("end", count, 2, 2)) return NULL;
    point(ST_FLOW_OUT, self->task, number(args[0]));
    if (self->span.id && PyDict_CheckExact(args[1]) && !PyErr_Occurred()) end_span_slow(&self->span, args[1], NULL);
    end(&self->span, NULL, 0);
    return unless_raised(Py_NewRef(Py_None));
}

PyTypeObject RunType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "shmtrace._native.writer.Run",
    .tp_basicsize = sizeof(Run),
    .tp_new = PyType_GenericNew,
    .tp_methods = (PyMethodDef[]){{"begin", METHOD(run_begin), METH_FASTCALL, NULL},
                                  {"end", METHOD(run_end), METH_FASTCALL, NULL},
                                  {0}},
};
