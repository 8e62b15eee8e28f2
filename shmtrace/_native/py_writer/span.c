/* shmtrace.span and shmtrace.step. The `with` statement is most of a span's cost, and this file is shaped by it. */
#include "binding.h"

/* Before 3.14, `with` binds __enter__ and __exit__, which allocates two objects. There a span stands in for both of
 * its own methods, and tells them apart by the number of arguments. */
#define SELF_AS_METHODS (PY_VERSION_HEX < 0x030e0000)

#if defined(Py_GIL_DISABLED) || defined(Py_REF_DEBUG) || defined(__SANITIZE_ADDRESS__)
#define SPARES_MAX 0
#else
#define SPARES_MAX 64
#endif

enum { FEW = 3 };

typedef struct Span {
    PyObject_HEAD
    PyObject *name;
    struct st_span span;
    uint8_t level, flags;
    bool open;     /* entered and not yet ended, recorded or not */
    bool furnished; /* any of what follows is set; a spare span has none of it */
    vectorcallfunc vectorcall;
    struct Span *next_spare;

    bool tracked; /* by the garbage collector, which is needed only for arguments that could refer back to it */
    PyObject *category;
    PyObject *late; /* a dict of plain values */
    Py_ssize_t count;
    PyObject **pairs;
    PyObject *few[2 * FEW];
} Span;

/* ---- Beginning and ending ---- */

int begin_span_slow(struct st_span *span, unsigned flags, unsigned level, Label *label, PyObject *const *pairs,
                    Py_ssize_t count) {
    if (count && !st_active(level, &label->label)) return 0; /* no __str__ runs for a span that is filtered out */
    struct arguments arguments;
    init_arguments(&arguments);
    if (!add_label_arguments(&arguments, label) && !add_arguments(&arguments, pairs, count) && !finish_arguments(&arguments)) {
        struct st_writer *writer = admit(level, label);
        if (writer) st_begin(writer, span, flags, level, &label->label, &arguments.extras);
    }
    release_arguments(&arguments);
    return PyErr_Occurred() ? -1 : 0;
}

static int add_late_arguments(struct arguments *arguments, PyObject *late, PyObject *error_type) {
    PyObject *pair[2];
    for (Py_ssize_t at = 0; late && PyDict_Next(late, &at, &pair[0], &pair[1]);)
        if (add_arguments(arguments, pair, 1)) return -1;
    if (error_type) {
        PyObject *name = PyType_GetName((PyTypeObject *)error_type);
        int failed = name ? add_own_argument(arguments, constants.error, name) : -1;
        Py_XDECREF(name);
        if (failed) return -1;
    }
    return finish_arguments(arguments);
}

int end_span_slow(struct st_span *open_span, PyObject *late, PyObject *error_type) {
    struct st_span span = *open_span;
    open_span->id = 0;
    struct arguments arguments;
    init_arguments(&arguments);
    add_late_arguments(&arguments, late, error_type); /* the span ends even if this fails */
    st_end(&span, &arguments.extras);
    release_arguments(&arguments);
    return PyErr_Occurred() ? -1 : 0;
}

static inline int begin(Span *self) {
    if (st_unlikely(self->open)) return 0;
    self->open = true;
    uint64_t state = st_state();
    if (self->level > st_gate(state)) return 0;
    Label *label = get_label(self->name, self->category);
    int failed = !label       ? -1
                 : self->count ? begin_span_slow(&self->span, self->flags, self->level, label, self->pairs, self->count)
                               : begin_plain_span(&self->span, state, self->level, label);
    Py_XDECREF(label);
    if (st_unlikely(failed)) self->open = false;
    return failed;
}

static int end_slow(Span *self, PyObject *error_type) {
    PyObject *late = self->late;
    self->late = NULL;
    int failed = self->span.id ? end_span_slow(&self->span, late, PyType_Check(error_type) ? error_type : NULL) : 0;
    Py_XDECREF(late);
    return failed;
}

static inline int end(Span *self, PyObject *error_type) {
    self->open = false;
    if (st_likely(!self->late && (!self->span.id || (error_type == Py_None && st_end_fast(&self->span))))) return 0;
    return end_slow(self, error_type);
}

/* ---- Methods ---- */

static inline PyObject *span_enter(PyObject *self, PyObject *Py_UNUSED(nothing)) {
    int failed;
    Py_BEGIN_CRITICAL_SECTION(self);
    failed = begin((Span *)self);
    Py_END_CRITICAL_SECTION();
    return failed ? NULL : Py_NewRef(self);
}

static inline PyObject *leave(PyObject *self, PyObject *error_type) {
    int failed;
    Py_BEGIN_CRITICAL_SECTION(self);
    failed = end((Span *)self, error_type);
    Py_END_CRITICAL_SECTION();
    return failed ? NULL : Py_NewRef(Py_None);
}

static PyObject *span_exit(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    return st_unlikely(count != 3) && check_count("__exit__", count, 3, 3) ? NULL : leave(self, args[0]);
}

static PyObject *span_end(PyObject *self, PyObject *Py_UNUSED(nothing)) { return leave(self, Py_None); }

static int set_late(Span *self, PyObject *key, PyObject *value) {
    if (self->open && !self->span.id) return 0;
    PyObject *plain = to_plain_value(value); /* as it is now, not as it will be at the end */
    PyObject *late = !plain ? NULL : self->late ? Py_NewRef(self->late) : PyDict_New();
    int failed = late ? PyDict_SetItem(late, key, plain) : -1;
    Py_XDECREF(plain);
    self->furnished = true;
    if (late) Py_XSETREF(self->late, late);
    return failed;
}

static PyObject *span_set(PyObject *self, PyObject *const *args, Py_ssize_t count, PyObject *names) {
    int failed = check_count("set", count, 0, 0);
    Py_BEGIN_CRITICAL_SECTION(self);
    for (Py_ssize_t i = 0; !failed && names && i < PyTuple_GET_SIZE(names); i++)
        failed = set_late((Span *)self, PyTuple_GET_ITEM(names, i), args[i]);
    Py_END_CRITICAL_SECTION();
    return failed ? NULL : Py_NewRef(Py_None);
}

static PyObject *span_call(PyObject *self, PyObject *const *args, size_t count, PyObject *names) {
    if (SELF_AS_METHODS && st_likely(!names)) {
        if (PyVectorcall_NARGS(count) == 0) return span_enter(self, NULL);
        if (PyVectorcall_NARGS(count) == 3) return leave(self, args[0]);
    }
    PyErr_SetString(PyExc_TypeError, "a span is for a `with` statement; to decorate a function, use shmtrace.traced");
    return NULL;
}

/* ---- Making and freeing ---- */

static Span *spares;
static int spare_count;

static Span *allocate(void) {
    Span *self = PyObject_GC_New(Span, &SpanType);
    if (!self) return NULL;
    memset(&self->name, 0, sizeof *self - offsetof(Span, name));
    self->vectorcall = span_call;
    return self;
}

static inline Span *make_span(PyObject *name) {
    Span *self = spares;
    if (SPARES_MAX && st_likely(self)) {
        spares = self->next_spare;
        spare_count--;
        Py_SET_REFCNT(self, 1);
    } else if (!(self = allocate())) {
        return NULL;
    }
    self->name = Py_NewRef(name);
    self->span.id = 0;
    self->level = 1;
    self->flags = 0;
    self->open = false;
    return self;
}

static int span_clear(PyObject *object) {
    Span *self = (Span *)object;
    PyObject **pairs = self->pairs;
    Py_ssize_t count = self->count;
    self->pairs = NULL;
    self->count = 0;
    for (Py_ssize_t i = 0; i < 2 * count; i++) Py_DECREF(pairs[i]);
    if (pairs && pairs != self->few) PyMem_Free(pairs);
    return 0;
}

static int span_traverse(PyObject *object, visitproc visit, void *arg) {
    Span *self = (Span *)object;
    for (Py_ssize_t i = 0; i < 2 * self->count; i++) Py_VISIT(self->pairs[i]);
    return 0;
}

/* One that is still open stays open in the trace: nothing says that its work has ended. */
static void span_dealloc(PyObject *object) {
    Span *self = (Span *)object;
    bool reusable = true;
    if (self->furnished) {
        if (self->tracked) PyObject_GC_UnTrack(self);
        reusable = !self->tracked;
        span_clear(object);
        Py_CLEAR(self->category);
        Py_CLEAR(self->late);
        self->furnished = false;
    }
    Py_DECREF(self->name);
    if (st_unlikely(!reusable || spare_count >= SPARES_MAX)) {
        PyObject_GC_Del(self);
        return;
    }
    self->next_spare = spares;
    spares = self;
    spare_count++;
}

/* `step` is NULL, or a step's number. */
static PyObject *make_furnished(PyObject *name, const struct keywords *keywords, PyObject *step) {
    Span *self = check_text(name, "name") ? NULL : make_span(name);
    if (!self) return NULL;
    self->furnished = true;
    self->level = (uint8_t)keywords->level;
    self->category = Py_XNewRef(keywords->category);
    Py_ssize_t count = keywords->count + !!step;
    PyObject **pairs = self->pairs = count <= FEW ? self->few : PyMem_New(PyObject *, 2 * (size_t)count);
    if (!pairs) {
        Py_DECREF(self);
        return PyErr_NoMemory();
    }
    if (step) {
        self->flags = ST_STEP;
        *pairs++ = Py_NewRef(constants.step);
        *pairs++ = Py_NewRef(step);
    }
    for (Py_ssize_t i = 0; i < keywords->count; i++) {
        *pairs++ = Py_NewRef(keywords->pairs[2 * i]);
        *pairs++ = Py_NewRef(keywords->pairs[2 * i + 1]);
        self->tracked |= !is_plain_value(pairs[-1]);
    }
    self->count = count;
    if (self->tracked) PyObject_GC_Track(self);
    return (PyObject *)self;
}

__attribute__((noinline)) static PyObject *construct_slow(PyObject *const *args, Py_ssize_t count, PyObject *names) {
    struct keywords keywords;
    if (check_count("span", count, 1, 1) || read_keywords(&keywords, args + 1, names, NULL)) return NULL;
    PyObject *self = make_furnished(args[0], &keywords, NULL);
    release_keywords(&keywords);
    return self;
}

static PyObject *construct(PyObject *Py_UNUSED(type), PyObject *const *args, size_t count, PyObject *names) {
    if (st_likely(PyVectorcall_NARGS(count) == 1 && !names && PyUnicode_CheckExact(args[0]))) return (PyObject *)make_span(args[0]);
    return construct_slow(args, PyVectorcall_NARGS(count), names);
}

static PyObject *span_new(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    return PyVectorcall_Call((PyObject *)type, args, keywords);
}

PyObject *make_step(PyObject *Py_UNUSED(module), PyObject *const *args, Py_ssize_t count, PyObject *names) {
    struct keywords keywords;
    if (check_count("step", count, 1, 2) || read_keywords(&keywords, args + count, names, constants.name)) return NULL;
    PyObject *name = count == 2 ? args[1] : keywords.special ? keywords.special : constants.step;
    PyObject *number = PyNumber_Index(args[0]), *self = number ? make_furnished(name, &keywords, number) : NULL;
    Py_XDECREF(number);
    release_keywords(&keywords);
    return self;
}

/* ---- The type ---- */

static PyMethodDef span_methods[] = {
    {"__enter__", span_enter, METH_NOARGS, "__enter__($self, /)\n--\n\nBegin the span."},
    {"__exit__", METHOD(span_exit), METH_FASTCALL, "__exit__($self, type, value, traceback, /)\n--\n\nEnd the span."},
    {"end", span_end, METH_NOARGS, "end($self, /)\n--\n\nEnd the span now, from any thread. A second end does nothing."},
    {"set", METHOD(span_set), METH_FASTCALL | METH_KEYWORDS,
     "set($self, /, **arguments)\n--\n\nAdd or overwrite arguments. They are written when the span ends."},
    {0},
};

PyTypeObject SpanType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "shmtrace.span",
    .tp_doc = "span(name, /, *, level=1, category=None, **arguments)\n--\n\nRecords the time that a `with` block takes.",
    .tp_basicsize = sizeof(Span),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_new = span_new,
    .tp_vectorcall = construct,
    .tp_vectorcall_offset = offsetof(Span, vectorcall),
    .tp_call = PyVectorcall_Call,
    .tp_dealloc = span_dealloc,
    .tp_traverse = span_traverse,
    .tp_clear = span_clear,
    .tp_methods = span_methods,
};

#if SELF_AS_METHODS
typedef struct {
    PyObject_HEAD
    PyObject *method;
} SelfMethod;

/* Looked up on the class, as ExitStack does, it is the ordinary method. */
static PyObject *self_method_get(PyObject *self, PyObject *instance, PyObject *Py_UNUSED(type)) {
    return Py_NewRef(instance ? instance : ((SelfMethod *)self)->method);
}

static PyTypeObject SelfMethodType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "shmtrace._native.writer.SelfMethod",
    .tp_basicsize = sizeof(SelfMethod),
    .tp_descr_get = self_method_get,
};

static int replace_method(const char *name) {
    SelfMethod *replacement = PyType_Ready(&SelfMethodType) ? NULL : PyObject_New(SelfMethod, &SelfMethodType);
    if (!replacement) return -1;
    replacement->method = Py_NewRef(PyDict_GetItemString(SpanType.tp_dict, name));
    int failed = PyDict_SetItemString(SpanType.tp_dict, name, (PyObject *)replacement);
    Py_DECREF(replacement);
    PyType_Modified(&SpanType);
    return failed;
}
#endif

int init_span_type(void) {
    if (PyType_Ready(&SpanType)) return -1;
#if SELF_AS_METHODS
    if (replace_method("__enter__") || replace_method("__exit__")) return -1;
#endif
    return 0;
}
