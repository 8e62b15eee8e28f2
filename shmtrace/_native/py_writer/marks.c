/* The events that one call writes: instants, counters, flows, activities, and spans with given times. */
#include "binding.h"

struct mark {
    enum st_kind kind;
    PyObject *name;
    PyObject *value, *track; /* a counter's; a complete span's */
    uint64_t token, start_ns, end_ns;
};

/* Gives the event's id, or 0. */
static uint64_t write_mark(const struct mark *mark, const struct keywords *keywords) {
    unsigned level = keywords->level;
    if (check_text(mark->name, "name") || level > st_gate(st_state())) return 0;
    Label *label = get_label(mark->name, keywords->category);
    if (!label) return 0;

    uint64_t id = 0;
    struct arguments arguments;
    init_arguments(&arguments);
    bool ready = (!keywords->count || st_active(level, &label->label)) && !add_label_arguments(&arguments, label) &&
                 !add_arguments(&arguments, keywords->pairs, keywords->count) &&
                 !(mark->value && add_own_argument(&arguments, constants.value, mark->value)) &&
                 !(mark->track && add_own_argument(&arguments, NULL, mark->track)) && !finish_arguments(&arguments);
    struct st_writer *writer = ready ? admit(level, &label->label) : NULL;
    if (writer && mark->kind == ST_SPAN)
        st_complete(writer, level, &label->label, mark->start_ns, mark->end_ns, &arguments.extras);
    else if (writer)
        id = st_mark(writer, mark->kind, level, &label->label, mark->token, &arguments.extras);
    release_arguments(&arguments);
    Py_DECREF(label);
    return id;
}

static PyObject *none_or_error(void) { return PyErr_Occurred() ? NULL : Py_NewRef(Py_None); }
static PyObject *id_or_error(uint64_t id) { return PyErr_Occurred() ? NULL : PyLong_FromUnsignedLongLong(id); }

static uint64_t write_named(struct mark mark, PyObject *const *values, PyObject *names) {
    struct keywords keywords;
    if (read_keywords(&keywords, values, names, NULL)) return 0;
    uint64_t id = write_mark(&mark, &keywords);
    release_keywords(&keywords);
    return id;
}

/* A number that nobody was given is 0, and so does nothing. */
static int read_id(PyObject *value, uint64_t *id) {
    int overflow;
    long long number = PyLong_AsLongLongAndOverflow(value, &overflow);
    *id = number < 0 ? 0 : (uint64_t)number;
    return number == -1 && PyErr_Occurred() ? -1 : 0;
}

#define FUNCTION(name) \
    static PyObject *name(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count, PyObject *names)

FUNCTION(instant) {
    if (check_count("instant", count, 1, 1)) return NULL;
    write_named((struct mark){.kind = ST_INSTANT, .name = args[0]}, args + 1, names);
    return none_or_error();
}

FUNCTION(counter) {
    if (check_count("counter", count, 2, 2)) return NULL;
    PyObject *given = args[1];
    if (!PyNumber_Check(given))
        return PyErr_Format(PyExc_TypeError, "value must be a number, not %.100s", Py_TYPE(given)->tp_name);
    PyObject *value = PyIndex_Check(given) ? PyNumber_Index(given) : NULL;
    int overflow = 0;
    if (value) PyLong_AsLongLongAndOverflow(value, &overflow);
    if (!value && PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_TypeError)) return NULL;
    if (!value || overflow) { /* arrays and tensors of one float have an __index__ that refuses */
        PyErr_Clear();
        Py_XSETREF(value, PyNumber_Float(given));
    }
    if (value) write_named((struct mark){.kind = ST_COUNTER, .name = args[0], .value = value}, args + 2, names);
    Py_XDECREF(value);
    return none_or_error();
}

FUNCTION(activity_start) {
    if (check_count("activity_start", count, 1, 1)) return NULL;
    return id_or_error(write_named((struct mark){.kind = ST_START, .name = args[0]}, args + 1, names));
}

FUNCTION(activity_end) {
    uint64_t id;
    if (check_count("activity_end", count, 1, 1) || read_id(args[0], &id)) return NULL;
    if (!id || !st_generation(st_state())) Py_RETURN_NONE;
    struct arguments arguments;
    init_arguments(&arguments);
    int failed = 0;
    for (Py_ssize_t i = 0; !failed && names && i < PyTuple_GET_SIZE(names); i++)
        failed = add_arguments(&arguments, (PyObject *[]){PyTuple_GET_ITEM(names, i), args[1 + i]}, 1);
    if (!failed) finish_arguments(&arguments);
    st_end_activity(id, &arguments.extras);
    release_arguments(&arguments);
    return none_or_error();
}

FUNCTION(complete) {
    struct keywords keywords;
    if (check_count("complete", count, 3, 3)) return NULL;
    long long start_ns = PyLong_AsLongLong(args[1]), end_ns = PyErr_Occurred() ? 0 : PyLong_AsLongLong(args[2]);
    if (PyErr_Occurred() || read_keywords(&keywords, args + 3, names, constants.track)) return NULL;
    PyObject *track = keywords.special == Py_None ? NULL : keywords.special;
    struct mark mark = {ST_SPAN, args[0], .track = track, .start_ns = (uint64_t)start_ns, .end_ns = (uint64_t)end_ns};
    if (!track || !check_text(track, "track")) write_mark(&mark, &keywords);
    release_keywords(&keywords);
    return none_or_error();
}

/* `args` may hold a name. A token of 0 is an arrow whose other end was not recorded. */
static uint64_t write_flow(enum st_kind kind, PyObject *token, PyObject *const *args, Py_ssize_t count,
                           PyObject *names) {
    struct keywords keywords;
    struct mark mark = {.kind = kind};
    if ((token && read_id(token, &mark.token)) || read_keywords(&keywords, args + count, names, constants.name))
        return 0;
    mark.name = count ? args[0] : keywords.special ? keywords.special : constants.flow;
    uint64_t id = token && !mark.token ? 0 : write_mark(&mark, &keywords);
    release_keywords(&keywords);
    return id;
}

FUNCTION(flow_out) {
    return check_count("flow_out", count, 0, 1) ? NULL : id_or_error(write_flow(ST_FLOW_OUT, NULL, args, count, names));
}

FUNCTION(flow_in) {
    if (!check_count("flow_in", count, 1, 2)) write_flow(ST_FLOW_IN, args[0], args + 1, count - 1, names);
    return none_or_error();
}

FUNCTION(flow_from) {
    if (!check_count("flow_from", count, 1, 2)) write_flow(ST_FLOW_OUT, args[0], args + 1, count - 1, names);
    return none_or_error();
}

FUNCTION(active) {
    struct keywords keywords;
    if (check_count("active", count, 0, 2) || read_keywords(&keywords, args + count, names, NULL)) return NULL;
    if (keywords.count)
        PyErr_Format(PyExc_TypeError, "active() got an unexpected keyword argument %R", keywords.pairs[0]);
    release_keywords(&keywords);
    if (keywords.count || (count > 0 && read_level(args[0], 1, &keywords.level)) ||
        (count > 1 && read_category(args[1], &keywords.category)))
        return NULL;
    if (keywords.level > st_gate(st_state())) Py_RETURN_FALSE;
    Label *label = get_label(constants.flow, keywords.category); /* any name will do */
    if (!label) return NULL;
    bool answer = st_active(keywords.level, &label->label);
    Py_DECREF(label);
    return Py_NewRef(answer ? Py_True : Py_False);
}

#define ENTRY(name, function, doc) {name, METHOD(function), METH_FASTCALL | METH_KEYWORDS, name doc}
#define OPTIONS "level=1, category=None, **arguments)\n--\n\n"

PyMethodDef mark_functions[] = {
    ENTRY("step", make_step, "(number, /, name='step', *, " OPTIONS "A span that is one training or serving step."),
    ENTRY("instant", instant, "(name, /, *, " OPTIONS "Record that something happened now."),
    ENTRY("counter", counter, "(name, value, /, *, " OPTIONS "Record the value that a number has now."),
    ENTRY("activity_start", activity_start,
          "(name, /, *, " OPTIONS
          "Begin a span that any thread or process may end. Gives its id, or 0 if it is not recorded."),
    ENTRY("activity_end", activity_end,
          "(activity_id, /, **arguments)\n--\n\nEnd an activity. An id of 0 does nothing."),
    ENTRY("complete", complete,
          "(name, start_ns, end_ns, /, *, track=None, " OPTIONS
          "Record a span whose times came from time.monotonic_ns()."),
    ENTRY("flow_out", flow_out,
          "(name='flow', *, " OPTIONS "Begin an arrow here. Gives its token, or 0 if it is not recorded."),
    ENTRY("flow_in", flow_in, "(token, /, name='flow', *, " OPTIONS "End an arrow here. A token of 0 does nothing."),
    ENTRY("flow_from", flow_from,
          "(token, /, name='flow', *, " OPTIONS "flow_out with a token of 2**62 or more, chosen by the caller."),
    ENTRY("active", active,
          "(level=1, category=None)\n--\n\nWhether an event of this level and category would be recorded now."),
    {0},
};
