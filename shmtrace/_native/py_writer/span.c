/* shmtrace.span and shmtrace.step. The `with` statement is most of a span's cost, and this file is shaped by it:
 * in the usual case nothing is allocated, freed or looked up.
 *
 * - Each recent name keeps a span, with its label. It is handed out again whenever nobody else refers to it.
 * - Before 3.14, `with` binds __enter__ and __exit__, which allocates two objects. There a span stands in for its own
 *   __enter__, and a kept span has its __exit__ bound for good, as a built-in that the interpreter calls directly.
 */
#include "binding.h"

#define BINDS_METHODS (PY_VERSION_HEX < 0x030e0000)

enum { FEW = 3, KEPT_SPANS = 512, SMALL_TEXT = 256 };

typedef struct {
    PyObject_HEAD
    PyObject *name;
    Label *label;   /* NULL until it is needed */
    PyObject *exit; /* of a kept span, where BINDS_METHODS. Borrowed: the table holds it, and it holds the span */
    struct st_span span;
    uint8_t level, flags;
    bool open;      /* entered and not yet ended, recorded or not */
    bool furnished; /* it has more than a name: a level, a flag, or any of what follows `vectorcall` */
    vectorcallfunc vectorcall;

    PyObject *late; /* a dict of plain values */
    PyObject *category;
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
    if (!add_label_arguments(&arguments, label) && !add_arguments(&arguments, pairs, count) &&
        !finish_arguments(&arguments)) {
        struct st_writer *writer = admit(level, &label->label);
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

__attribute__((noinline)) static PyObject *begin_slow(Span *self, uint64_t context) {
    Label *label = self->label ? NULL : get_label(self->name, self->category);
    if (label) Py_XSETREF(self->label, label);
    if ((label = self->label)) {
        if (!self->count && begin_span_fast(this_writer(), context, &self->span, self->level, label))
            return Py_NewRef(self);
        if (!begin_span_slow(&self->span, self->flags, self->level, label, self->pairs, self->count))
            return Py_NewRef(self);
    }
    self->open = false;
    return NULL;
}

__attribute__((noinline)) static PyObject *begin_recording(Span *self) {
    uint64_t context = context_version();
    struct st_writer *writer = usual_writer();
    if (st_likely(writer && self->label && !self->count &&
                  begin_span_fast(writer, context, &self->span, self->level, self->label)))
        return Py_NewRef(self);
    return begin_slow(self, context);
}

static inline PyObject *begin(Span *self) {
    if (st_unlikely(self->open)) return Py_NewRef(self);
    self->open = true;
    return self->level > st_gate(st_state()) ? Py_NewRef(self) : begin_recording(self);
}

__attribute__((noinline)) static PyObject *end_slow(Span *self, PyObject *error_type) {
    PyObject *late = self->late;
    if (!late && (!self->span.id || (error_type == Py_None && st_end_fast(this_writer(), &self->span)))) Py_RETURN_NONE;
    self->late = NULL;
    int failed = self->span.id ? end_span_slow(&self->span, late, PyType_Check(error_type) ? error_type : NULL) : 0;
    Py_XDECREF(late);
    return failed ? NULL : Py_NewRef(Py_None);
}

ST_HOT PyObject *end(Span *self, PyObject *error_type) {
    self->open = false;
    if (st_unlikely(self->late || error_type != Py_None)) return end_slow(self, error_type);
    if (!self->span.id) Py_RETURN_NONE;
    struct st_writer *writer = usual_writer();
    return st_likely(writer && st_end_fast(writer, &self->span)) ? Py_NewRef(Py_None) : end_slow(self, Py_None);
}

/* ---- Methods ---- */

static inline PyObject *span_enter(PyObject *self, PyObject *Py_UNUSED(nothing)) {
    PyObject *result;
    Py_BEGIN_CRITICAL_SECTION(self);
    result = begin((Span *)self);
    Py_END_CRITICAL_SECTION();
    return result;
}

__attribute__((noinline)) static PyObject *span_exit(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    if (st_unlikely(count != 3))
        return PyErr_Format(PyExc_TypeError, "__exit__() takes 3 arguments (%zd given)", count);
    PyObject *result;
    Py_BEGIN_CRITICAL_SECTION(self);
    result = end((Span *)self, args[0]);
    Py_END_CRITICAL_SECTION();
    return result;
}

static PyObject *span_end(PyObject *self, PyObject *Py_UNUSED(nothing)) {
    return span_exit(self, (PyObject *[]){Py_None, Py_None, Py_None}, 3);
}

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

enum { EXIT_METHOD = 1 };
static PyMethodDef span_methods[] = {
    {"__enter__", span_enter, METH_NOARGS, "__enter__($self, /)\n--\n\nBegin the span."},
    {"__exit__", METHOD(span_exit), METH_FASTCALL, "__exit__($self, type, value, traceback, /)\n--\n\nEnd the span."},
    {"end", span_end, METH_NOARGS,
     "end($self, /)\n--\n\nEnd the span now, from any thread. A second end does nothing."},
    {"set", METHOD(span_set), METH_FASTCALL | METH_KEYWORDS,
     "set($self, /, **arguments)\n--\n\nAdd or overwrite arguments. They are written when the span ends."},
    {0},
};

static PyObject *span_call(PyObject *self, PyObject *const *args, size_t count, PyObject *names) {
    if (BINDS_METHODS && st_likely(!names)) {
        if (st_likely(PyVectorcall_NARGS(count) == 0)) return span_enter(self, NULL);
        if (PyVectorcall_NARGS(count) == 3) return span_exit(self, args, 3);
    }
    return PyErr_Format(PyExc_TypeError,
                        "a span is for a `with` statement; to decorate a function, use shmtrace.traced");
}

/* ---- Making and freeing ---- */

static Span *allocate(PyObject *name) {
    Span *self = PyObject_GC_New(Span, &SpanType);
    if (!self) return NULL;
    self->name = Py_NewRef(name);
    self->label = NULL;
    self->exit = self->late = self->category = NULL;
    self->span.id = 0;
    self->level = 1;
    self->flags = self->open = self->furnished = 0;
    self->vectorcall = span_call;
    self->count = 0;
    self->pairs = self->few;
    return self;
}

static int drop_arguments(PyObject *object) {
    Span *self = (Span *)object;
    PyObject **pairs = self->pairs;
    Py_ssize_t count = self->count;
    self->pairs = self->few;
    self->count = 0;
    for (Py_ssize_t i = 0; i < 2 * count; i++) Py_DECREF(pairs[i]);
    if (pairs != self->few) PyMem_Free(pairs);
    return 0;
}

static int span_traverse(PyObject *object, visitproc visit, void *arg) {
    Span *self = (Span *)object;
    for (Py_ssize_t i = 0; i < 2 * self->count; i++) Py_VISIT(self->pairs[i]);
    return 0;
}

static inline void free_span(Span *self) {
    Py_XDECREF(self->label);
    Py_DECREF(self->name);
    PyObject_GC_Del(self);
}

/* One that is still open stays open in the trace: nothing says that its work has ended. */
static void span_dealloc(PyObject *object) {
    Span *self = (Span *)object;
    if (!self->furnished) {
        free_span(self);
        return;
    }
    PyObject_GC_UnTrack(self);
    Py_TRASHCAN_BEGIN(self, span_dealloc) /* its argument may be a span whose argument is a span, and so on */
    drop_arguments(object);
    Py_XDECREF(self->category);
    Py_XDECREF(self->late);
    free_span(self);
    Py_TRASHCAN_END
}

#ifdef Py_GIL_DISABLED
static inline Span *ready_span(PyObject *Py_UNUSED(name)) { return NULL; }
static Span *kept_span(PyObject *name, PyObject *Py_UNUSED(category)) { return allocate(name); }
#else
static Span *kept[KEPT_SPANS];

static inline Span **place_of(PyObject *name) { return &kept[((uintptr_t)name >> 4) % KEPT_SPANS]; }
static inline bool is_free(Span *self) {
    return Py_REFCNT(self) == 1 && (!BINDS_METHODS || Py_REFCNT(self->exit) == 1);
}

/* The span that this name keeps, if it can be handed out as it is. */
static inline Span *ready_span(PyObject *name) {
    Span *self = *place_of(name);
    if (st_unlikely(!self || self->name != name || !is_free(self) || self->open || self->furnished)) return NULL;
    return (Span *)Py_NewRef(self);
}

static Span *keep_new(Span **place, PyObject *name) {
    Span *self = allocate(name);
    if (!self) return NULL;
    PyObject *holder = BINDS_METHODS ? PyCFunction_New(&span_methods[EXIT_METHOD], (PyObject *)self) : Py_NewRef(self);
    if (!holder) {
        Py_CLEAR(self);
    } else if (*place) { /* a finalizer made one meanwhile */
        Py_DECREF(holder);
    } else {
        self->exit = BINDS_METHODS ? holder : NULL;
        *place = self;
    }
    return self;
}

/* A bare span, with the label it had if that suits `category`. A kept one outlasts its use, so it may be given only
 * small things, whose freeing nobody waits for. */
static Span *kept_span(PyObject *name, PyObject *category) {
    Span **place = place_of(name), *self = *place;
    if (!self) return keep_new(place, name);
    if (!is_free(self)) return allocate(name);
    if (self->name != name || self->category != category) {
        Py_SETREF(self->name, Py_NewRef(name));
        Py_CLEAR(self->label);
    }
    if (self->furnished) {
        drop_arguments((PyObject *)self);
        Py_CLEAR(self->category);
        Py_CLEAR(self->late);
    }
    self->span.id = 0;
    self->level = 1;
    self->flags = self->open = self->furnished = 0;
    return (Span *)Py_NewRef(self);
}
#endif

static inline bool is_small(PyObject *value) {
    return PyUnicode_CheckExact(value) ? PyUnicode_GET_LENGTH(value) <= SMALL_TEXT : is_plain_value(value);
}

/* `step` is NULL, or a step's number. */
static PyObject *make_furnished(PyObject *name, const struct keywords *keywords, PyObject *step) {
    if (st_unlikely(!PyUnicode_Check(name)) && check_text(name, "name")) return NULL;
    bool small = is_small(name) && (!keywords->category || is_small(keywords->category));
    for (Py_ssize_t i = 0; i < keywords->count; i++) small &= is_small(keywords->pairs[2 * i + 1]);
    Span *self = small ? kept_span(name, keywords->category) : allocate(name);
    if (!self) return NULL;

    self->furnished = true;
    self->level = (uint8_t)keywords->level;
    self->category = Py_XNewRef(keywords->category);
    Py_ssize_t count = keywords->count + !!step;
    PyObject **pairs = count <= FEW ? self->few : PyMem_New(PyObject *, 2 * (size_t)count);
    if (!pairs) {
        Py_DECREF(self);
        return PyErr_NoMemory();
    }
    self->pairs = pairs;
    self->count = count;
    if (step) {
        self->flags = ST_STEP;
        *pairs++ = Py_NewRef(constants.step);
        *pairs++ = Py_NewRef(step);
    }
    for (Py_ssize_t i = 0; i < 2 * keywords->count; i++) pairs[i] = Py_NewRef(keywords->pairs[i]);
    if (!small) PyObject_GC_Track(self); /* an argument could refer back to it */
    return (PyObject *)self;
}

__attribute__((noinline)) static PyObject *construct_slow(PyObject *const *args, Py_ssize_t count, PyObject *names) {
    if (st_unlikely(count != 1) && check_count("span", count, 1, 1)) return NULL;
    if (!names && PyUnicode_CheckExact(args[0]) && is_small(args[0])) return (PyObject *)kept_span(args[0], NULL);
    struct keywords keywords;
    if (read_keywords(&keywords, args + 1, names, NULL)) return NULL;
    PyObject *self = make_furnished(args[0], &keywords, NULL);
    release_keywords(&keywords);
    return self;
}

static PyObject *construct(PyObject *Py_UNUSED(type), PyObject *const *args, size_t count, PyObject *names) {
    Span *self = st_likely(PyVectorcall_NARGS(count) == 1 && !names) ? ready_span(args[0]) : NULL;
    return st_likely(self) ? (PyObject *)self : construct_slow(args, PyVectorcall_NARGS(count), names);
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

PyTypeObject SpanType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = "shmtrace.span",
    .tp_doc =
        "span(name, /, *, level=1, category=None, **arguments)\n--\n\nRecords the time that a `with` block takes.",
    .tp_basicsize = sizeof(Span),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_new = span_new,
    .tp_vectorcall = construct,
    .tp_vectorcall_offset = offsetof(Span, vectorcall),
    .tp_call = PyVectorcall_Call,
    .tp_dealloc = span_dealloc,
    .tp_traverse = span_traverse,
    .tp_clear = drop_arguments,
    .tp_methods = span_methods,
};

typedef struct {
    PyObject_HEAD
    PyObject *method;
} Binder;

/* Looked up on the class, as ExitStack does, each is the ordinary method. */
static PyObject *bind_enter(PyObject *binder, PyObject *instance, PyObject *Py_UNUSED(type)) {
    return Py_NewRef(st_likely(instance) ? instance : ((Binder *)binder)->method);
}

static PyObject *bind_exit(PyObject *binder, PyObject *instance, PyObject *type) {
    if (st_likely(instance && Py_IS_TYPE(instance, &SpanType) && ((Span *)instance)->exit))
        return Py_NewRef(((Span *)instance)->exit);
    return bind_enter(binder, instance, type);
}

#define BINDER(bind)                                                                                  \
    {PyVarObject_HEAD_INIT(NULL, 0).tp_name = "shmtrace._native.writer." #bind, .tp_descr_get = bind, \
     .tp_basicsize = sizeof(Binder)}
static PyTypeObject EnterBinder = BINDER(bind_enter), ExitBinder = BINDER(bind_exit);

static int replace_method(const char *name, PyTypeObject *type) {
    Binder *binder = PyType_Ready(type) ? NULL : PyObject_New(Binder, type);
    if (!binder) return -1;
    binder->method = Py_NewRef(PyDict_GetItemString(SpanType.tp_dict, name));
    int failed = PyDict_SetItemString(SpanType.tp_dict, name, (PyObject *)binder);
    Py_DECREF(binder);
    PyType_Modified(&SpanType);
    return failed;
}

int init_span_type(void) {
    if (PyType_Ready(&SpanType)) return -1;
    return BINDS_METHODS && (replace_method("__enter__", &EnterBinder) || replace_method("__exit__", &ExitBinder)) ? -1
                                                                                                                   : 0;
}
