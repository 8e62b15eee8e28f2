/* Checking what a recording function was given. A wrong call raises whether or not anything is recording. */
#include "binding.h"

int check_count(const char *function, Py_ssize_t given, Py_ssize_t least, Py_ssize_t most) {
    if (given >= least && given <= most) return 0;
    Py_ssize_t wanted = given < least ? least : most;
    PyErr_Format(PyExc_TypeError, "%s() takes %s%zd positional argument%s (%zd given)", function,
                 least == most   ? ""
                 : given < least ? "at least "
                                 : "at most ",
                 wanted, wanted == 1 ? "" : "s", given);
    return -1;
}

int check_text(PyObject *value, const char *what) {
    if (PyUnicode_Check(value)) return 0;
    PyErr_Format(PyExc_TypeError, "%s must be a str, not %.100s", what, Py_TYPE(value)->tp_name);
    return -1;
}

int read_level(PyObject *value, unsigned lowest, unsigned *level) {
    if (!PyLong_Check(value) && !PyIndex_Check(value)) {
        PyErr_Format(PyExc_TypeError, "level must be an int, not %.100s", Py_TYPE(value)->tp_name);
        return -1;
    }
    int overflow;
    long number = PyLong_AsLongAndOverflow(value, &overflow);
    if (number >= (long)lowest && number <= 255) {
        *level = (unsigned)number;
        return 0;
    }
    if (!PyErr_Occurred()) PyErr_Format(PyExc_ValueError, "level must be from %u to 255, not %R", lowest, value);
    return -1;
}

int read_category(PyObject *value, PyObject **category) {
    *category = value == Py_None ? NULL : value;
    return *category ? check_text(value, "category") : 0;
}

static inline bool is_keyword(PyObject *name, PyObject *interned) {
    return name == interned || (!PyUnicode_CHECK_INTERNED(name) && !PyUnicode_Compare(name, interned));
}

int read_keywords(struct keywords *keywords, PyObject *const *values, PyObject *names, PyObject *special) {
    Py_ssize_t given = names ? PyTuple_GET_SIZE(names) : 0;
    keywords->level = 1;
    keywords->category = keywords->special = NULL;
    keywords->count = 0;
    keywords->pairs = keywords->few;
    if ((size_t)given > sizeof keywords->few / sizeof *keywords->few / 2 &&
        !(keywords->pairs = PyMem_New(PyObject *, 2 * (size_t)given))) {
        PyErr_NoMemory();
        return -1;
    }
    for (Py_ssize_t i = 0; i < given; i++) {
        PyObject *name = PyTuple_GET_ITEM(names, i);
        int failed = 0;
        if (is_keyword(name, constants.level)) {
            failed = read_level(values[i], 1, &keywords->level);
        } else if (is_keyword(name, constants.category)) {
            failed = read_category(values[i], &keywords->category);
        } else if (special && is_keyword(name, special)) {
            keywords->special = values[i];
        } else {
            keywords->pairs[2 * keywords->count] = name;
            keywords->pairs[2 * keywords->count++ + 1] = values[i];
        }
        if (failed) {
            release_keywords(keywords);
            return -1;
        }
    }
    return 0;
}
