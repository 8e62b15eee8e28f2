/* Loops of spans from C, for spans.py. Built once with shmtrace, and once with -DLTTNG. */
#include <Python.h>

#ifdef LTTNG
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "tracepoints.h"

int prepare(void) { return 0; }

void loop(long count) {
    for (long i = 0; i < count; i++) {
        lttng_ust_tracepoint(bench, begin);
        __asm__ volatile("" ::: "memory"); /* the work */
        lttng_ust_tracepoint(bench, end);
    }
}
#else
#include <shmtrace.h>

int prepare(void) { return shmtrace_import(); }

void loop(long count) {
    static shmtrace_name name = SHMTRACE_NAME("x");
    for (long i = 0; i < count; i++) {
        shmtrace_span span;
        shmtrace_begin(&span, &name, 1);
        __asm__ volatile("" ::: "memory"); /* the work */
        shmtrace_end(&span);
    }
}
#endif
