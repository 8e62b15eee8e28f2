/* Python values as the arguments of an event. All that can run Python code is done here, before any room is taken. */
#include "binding.h"

enum { USERS_MAX = ST_ARGS_MAX - 4 }; /* the rest is for an inline label, an error or a track, and the count left out */

static PyObject *as_text(PyObject *value) {
    PyObject *text = PyObject_Str(value);
    if (text || !PyErr_ExceptionMatches(PyExc_Exception)) return text; /* Ctrl-C goes on to the program */
    PyErr_Clear();
    return PyType_GetName(Py_TYPE(value));
}

PyObject *to_plain_value(PyObject *value) {
    if (is_plain_value(value)) return Py_NewRef(value);
    if (PyFloat_Check(value)) return PyFloat_FromDouble(PyFloat_AS_DOUBLE(value));
    if (PyLong_Check(value)) return PyNumber_Index(value);
    PyObject *text = PyUnicode_Check(value) ? Py_NewRef(value) : as_text(value);
    if (text) Py_SETREF(text, PyUnicode_FromObject(text));
    return text;
}

void init_arguments(struct arguments *arguments) {
    arguments->extras = (struct st_extras){arguments->args, 0, wait_without_gil};
    arguments->held_count = arguments->left_out = 0;
}

static int set_text(struct arguments *arguments, struct st_arg *arg, PyObject *value) {
    PyObject *text = PyUnicode_Check(value) ? Py_NewRef(value) : as_text(value);
    if (!text) return -1;
    Py_ssize_t size;
    arg->text = get_utf8(text, ST_TEXT_MAX, &size, &arguments->held[arguments->held_count]);
    Py_DECREF(text);
    if (!arg->text) return -1;
    arguments->held_count++;
    arg->type = arg->key ? ST_TEXT : ST_TRACK;
    arg->value = (uint64_t)size;
    return 0;
}

int add_own_argument(struct arguments *arguments, PyObject *key, PyObject *value) {
    struct st_arg *arg = &arguments->args[arguments->extras.count];
    *arg = (struct st_arg){.type = ST_NONE};
    if (key) {
        Label *label = get_label(key, AS_KEY);
        if (!label) return -1;
        arguments->held[arguments->held_count++] = (PyObject *)label;
        arg->key = &label->label;
    }
    int needs_text = 0;
    if (PyLong_Check(value)) {
        arg->type = PyBool_Check(value) ? ST_BOOL : ST_INT;
        arg->value = (uint64_t)PyLong_AsLongLongAndOverflow(value, &needs_text);
    } else if (PyUnicode_Check(value) || !PyFloat_Check(value)) {
        needs_text = value != Py_None;
    } else {
        double number = PyFloat_AS_DOUBLE(value);
        arg->type = ST_FLOAT;
        memcpy(&arg->value, &number, sizeof number);
    }
    if (needs_text && set_text(arguments, arg, value)) return -1;
    arguments->extras.count++;
    return 0;
}

int add_arguments(struct arguments *arguments, PyObject *const *pairs, Py_ssize_t count) {
    for (Py_ssize_t i = 0; i < count; i++) {
        if (arguments->extras.count >= USERS_MAX)
            arguments->left_out++;
        else if (add_own_argument(arguments, pairs[2 * i], pairs[2 * i + 1]))
            return -1;
    }
    return 0;
}

int add_label_arguments(struct arguments *arguments, const Label *label) {
    if (!label->arguments) return 0;
    return add_arguments(arguments, PySequence_Fast_ITEMS(label->arguments), PyTuple_GET_SIZE(label->arguments) / 2);
}

int finish_arguments(struct arguments *arguments) {
    if (!arguments->left_out) return 0;
    PyObject *count = PyLong_FromSize_t(arguments->left_out);
    int result = count ? add_own_argument(arguments, constants.left_out, count) : -1;
    Py_XDECREF(count);
    return result;
}

void release_arguments(struct arguments *arguments) {
    for (size_t i = 0; i < arguments->held_count; i++) Py_DECREF(arguments->held[i]);
}
