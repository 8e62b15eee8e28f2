// Threads that Python knows nothing of.
#include <pthread.h>

#include <atomic>
#include <numeric>
#include <thread>
#include <vector>

#include <shmtrace.h>

extern "C" uint64_t sum_in_threads(const unsigned char *bytes, size_t size, unsigned count) {
    static shmtrace_name starting = SHMTRACE_NAME("thread start");
    std::atomic<uint64_t> sum{0};
    std::vector<std::thread> threads;
    for (unsigned i = 0; i < count; i++) {
        uint64_t start = shmtrace_activity_start(&starting, 2);  // begun here, and ended on the new thread
        threads.emplace_back([=, &sum] {
            pthread_setname_np(pthread_self(), "summer");  // its name in the trace
            shmtrace_activity_end(start);
            SHMTRACE_SCOPE("sum a part", 1);
            sum += std::accumulate(bytes + size * i / count, bytes + size * (i + 1) / count, uint64_t{0});
        });
    }
    for (std::thread &thread : threads) thread.join();
    return sum;
}
