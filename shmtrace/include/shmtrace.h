/* shmtrace for C and C++ extension modules. shmtrace.get_include() gives this file's directory; nothing is linked.
 *
 *     shmtrace_import();                                     once, with the GIL, when the module is imported
 *
 *     static shmtrace_name decode = SHMTRACE_NAME("decode");
 *     shmtrace_span span;
 *     shmtrace_begin(&span, &decode, 1);
 *     ...
 *     shmtrace_end(&span);
 *
 *     SHMTRACE_SCOPE("decode", 1);                           the same in C++, to the end of the block
 *
 * All else works on any thread, with or without the GIL, but not in a signal handler. Until shmtrace_import has
 * succeeded, everything is off. Levels are from 1 to 255. Names that end in an underscore are not for use.
 */
#ifndef SHMTRACE_H
#define SHMTRACE_H

#include <stddef.h>
#include <stdint.h>

/* Later versions only add to the end of struct shmtrace_api, so a module runs with this version or any later one. */
#define SHMTRACE_API_VERSION 1
#define SHMTRACE_CAPSULE "shmtrace._native.writer._C_API"

#ifdef __cplusplus
extern "C" {
#endif

/* An event's name and category, from string literals in UTF-8. Keep it static: it remembers its last lookup. */
typedef struct {
    uint64_t cache_;
    const char *text_;
    size_t size_;
} shmtrace_name;

#define SHMTRACE_NAME_IN(category, name) {0, category "\xff" name, sizeof(category "\xff" name) - 1}
#define SHMTRACE_NAME(name) SHMTRACE_NAME_IN("default", name)

typedef struct {
    uint64_t words_[6];
} shmtrace_span;

struct shmtrace_api {
    unsigned version;
    const unsigned char *gate;
    int (*active)(shmtrace_name *name, unsigned level);
    void (*begin)(shmtrace_span *span, shmtrace_name *name, unsigned level);
    void (*end)(shmtrace_span *span);
    uint64_t (*activity_start)(shmtrace_name *name, unsigned level);
    void (*activity_end)(uint64_t id);
};

/* One of each for all the files of a module. */
#define SHMTRACE_SHARED_ __attribute__((weak, visibility("hidden")))
SHMTRACE_SHARED_ unsigned char shmtrace_shut_ = 0;
SHMTRACE_SHARED_ const unsigned char *shmtrace_gate_ = &shmtrace_shut_;
SHMTRACE_SHARED_ const struct shmtrace_api *shmtrace_api_ = NULL;

#ifdef Py_PYTHON_H
/* 0, or -1 with an exception set. A module that can do without tracing may clear that and go on. */
static inline int shmtrace_import(void) {
    const struct shmtrace_api *api = (const struct shmtrace_api *)PyCapsule_Import(SHMTRACE_CAPSULE, 0);
    if (!api) return -1;
    if (api->version < SHMTRACE_API_VERSION) {
        PyErr_Format(PyExc_ImportError,
                     "this module needs version %d of shmtrace's C interface, and found %u; upgrade shmtrace",
                     SHMTRACE_API_VERSION, api->version);
        return -1;
    }
    __atomic_store_n(&shmtrace_api_, api, __ATOMIC_RELEASE);
    __atomic_store_n(&shmtrace_gate_, api->gate, __ATOMIC_RELEASE);
    return 0;
}
#endif

/* Whether a recording takes this level: two loads and no call. */
static inline int shmtrace_level_on(unsigned level) {
    const unsigned char *gate = __atomic_load_n(&shmtrace_gate_, __ATOMIC_ACQUIRE);
    return __builtin_expect(level - 1 < __atomic_load_n(gate, __ATOMIC_RELAXED), 0) != 0;
}

/* Whether it takes the name's category too. */
static inline int shmtrace_active(shmtrace_name *name, unsigned level) {
    return shmtrace_level_on(level) && shmtrace_api_->active(name, level);
}

static inline void shmtrace_begin(shmtrace_span *span, shmtrace_name *name, unsigned level) {
    span->words_[0] = 0;
    if (shmtrace_level_on(level)) shmtrace_api_->begin(span, name, level);
}

/* On any thread. A second end does nothing. */
static inline void shmtrace_end(shmtrace_span *span) {
    if (span->words_[0]) shmtrace_api_->end(span);
}

/* An id that any thread or process of the channel may end, from C or from Python; 0 if it is not recorded. */
static inline uint64_t shmtrace_activity_start(shmtrace_name *name, unsigned level) {
    return shmtrace_level_on(level) ? shmtrace_api_->activity_start(name, level) : 0;
}

static inline void shmtrace_activity_end(uint64_t id) {
    if (id && shmtrace_api_) shmtrace_api_->activity_end(id);
}

#ifdef __cplusplus
}

namespace shmtrace {

/* A span from its construction until end() or its destruction. */
class Span {
  public:
    explicit Span(shmtrace_name &name, unsigned level = 1) noexcept { shmtrace_begin(&span_, &name, level); }
    Span(const Span &) = delete;
    Span &operator=(const Span &) = delete;
    ~Span() { end(); }
    void end() noexcept { shmtrace_end(&span_); }

  private:
    shmtrace_span span_;
};

} // namespace shmtrace

#define SHMTRACE_PASTE_(a, b) a##b
#define SHMTRACE_SCOPE_AT_(line, name, level)                                         \
    static shmtrace_name SHMTRACE_PASTE_(shmtrace_name_, line) = SHMTRACE_NAME(name); \
    shmtrace::Span SHMTRACE_PASTE_(shmtrace_span_, line)(SHMTRACE_PASTE_(shmtrace_name_, line), level)
#define SHMTRACE_SCOPE(name, level) SHMTRACE_SCOPE_AT_(__LINE__, name, level)
#endif

#endif
