/* The recording's clock. Writers store raw readings; the collector converts them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#if defined(__x86_64__)
#define ST_COUNTER_SOURCE "tsc" /* what the kernel calls the counter, where it trusts it as its clock source */
static inline uint64_t st_counter(void) { return __builtin_ia32_rdtsc(); }
#elif defined(__aarch64__)
#define ST_COUNTER_SOURCE "arch_sys_counter"
static inline uint64_t st_counter(void) {
    uint64_t count;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(count));
    return count;
}
#else
#error "shmtrace runs on x86-64 and aarch64"
#endif

static inline uint64_t st_nanoseconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static inline uint64_t st_now(bool use_counter) {
    return __builtin_expect(use_counter, 1) ? st_counter() : st_nanoseconds(CLOCK_MONOTONIC);
}

/* Good to a few milliseconds, and cheap: for deciding when to try something again. */
static inline uint64_t st_coarse_ms(void) { return st_nanoseconds(CLOCK_MONOTONIC_COARSE) / 1000000; }
