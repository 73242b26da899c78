/* Preloaded into a Google Benchmark program, this notes when its timer starts and stops.

   The library reads a CPU-time clock at both moments, and at no other. For each such reading by
   the main thread, the file $BENCHFLEET_SPANS gets that clock, the monotonic clock, and the
   hardware counter whose descriptor is $BENCHFLEET_COUNTER. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static int (*real_clock)(clockid_t, struct timespec *);
static int output = -1, counter = -1;

static uint64_t nanoseconds(const struct timespec *time) {
  return time->tv_sec * UINT64_C(1000000000) + time->tv_nsec;
}

__attribute__((constructor)) static void start(void) {
  const char *file = getenv("BENCHFLEET_SPANS"), *descriptor = getenv("BENCHFLEET_COUNTER");
  if (file) output = open(file, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  if (descriptor) counter = atoi(descriptor);
  unsetenv("BENCHFLEET_SPANS"); /* A program that the benchmark starts must not write there. */
}

int clock_gettime(clockid_t clock, struct timespec *time) {
  if (!real_clock) real_clock = dlsym(RTLD_NEXT, "clock_gettime");
  int result = real_clock(clock, time);
  int of_cpu = clock == CLOCK_THREAD_CPUTIME_ID || clock == CLOCK_PROCESS_CPUTIME_ID;
  if (of_cpu && !result && output >= 0 && syscall(SYS_gettid) == getpid()) {
    struct timespec now;
    uint64_t reading[3] = {0};
    if (counter >= 0 && read(counter, reading, sizeof reading) < 0) abort();
    real_clock(CLOCK_MONOTONIC, &now);
    uint64_t record[3] = {nanoseconds(time), nanoseconds(&now), reading[0]};
    if (write(output, record, sizeof record) < 0) abort();
  }
  return result;
}
