/* Runs compiled kernels on a target, on memory that the host fills. program.py is its other end.

   A request is its length in four bytes, and then words of eight: what to do, and with what. The
   reply, on descriptor 3, is its length and its words. `kernels` is made for each program. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#define PAGE 4096
#define ARGUMENTS 24
#define MOST_SAMPLES 64
#define EIGHT(at) at[0], at[1], at[2], at[3], at[4], at[5], at[6], at[7]
#define EIGHT_WORDS Word, Word, Word, Word, Word, Word, Word, Word

typedef int64_t Word;
enum { MAP, HASH, FILL, READ, TIME };

/* Each is `_timed` of harness.py, as Numba compiles it. It ignores the arguments that it lacks. */
extern int (*const kernels[])(Word *, void **, Word, Word, Word, Word, Word, EIGHT_WORDS,
                              EIGHT_WORDS, EIGHT_WORDS);

static struct { Word kernel, threads, repeats, per_barrier, most, nanoseconds; } plan;
typedef struct { Word cpu, arguments[ARGUMENTS]; } Work;
typedef struct { const Work *work; pthread_t id; Word spans[MOST_SAMPLES][2]; } Thread;
static Word arrivals __attribute__((aligned(128))), samples __attribute__((aligned(128)));
static pthread_barrier_t planned;

Word benchfleet_nanoseconds(Word clock) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

static void sample(Thread *thread, Word number) {
  const Word *at = thread->work->arguments;
  void *error;
  if (kernels[plan.kernel](thread->spans[number], &error, (uintptr_t)&arrivals, plan.threads, 0,
                           plan.repeats, plan.per_barrier, EIGHT(at), EIGHT((at + 8)),
                           EIGHT((at + 16))))
    abort();
}

/* The first sample tells how many fit. The others follow at once, so the cores never fall idle. */
static void *take_samples(void *argument) {
  Thread *thread = argument;
  cpu_set_t set;
  CPU_ZERO(&set);
  CPU_SET(thread->work->cpu, &set);
  sched_setaffinity(0, sizeof set, &set);
  sample(thread, 0);
  if (pthread_barrier_wait(&planned) == PTHREAD_BARRIER_SERIAL_THREAD) {
    Word fitting = 1 + plan.nanoseconds / (thread->spans[0][1] - thread->spans[0][0] + 1);
    samples = fitting < plan.most ? fitting : plan.most;
  }
  pthread_barrier_wait(&planned);
  for (Word number = 1; number < samples; number++) sample(thread, number);
  return NULL;
}

static void time_kernel(const Word *words, FILE *reply) {
  memcpy(&plan, words, sizeof plan);
  Thread *threads = calloc(plan.threads, sizeof(Thread));
  arrivals = 0, pthread_barrier_init(&planned, NULL, plan.threads);
  for (Word at = plan.threads - 1; at >= 0; at--) {
    threads[at].work = (const Work *)(words + sizeof plan / sizeof(Word)) + at;
    if (at && pthread_create(&threads[at].id, NULL, take_samples, threads + at)) abort();
  }
  take_samples(threads);
  for (Word at = 0; at < plan.threads; at++) {
    if (at) pthread_join(threads[at].id, NULL);
    fwrite(threads[at].spans, 2 * sizeof(Word), samples, reply);
  }
  pthread_barrier_destroy(&planned), free(threads);
}

static void *at_address(Word address) { return (void *)(uintptr_t)address; }

static void answer(const Word *words, size_t count, FILE *reply) {
  if (words[0] == MAP) { /* ADDRESS BYTES. Replies whether it could. */
    void *wanted = at_address(words[1]);
    void *got = mmap(wanted, words[2], PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(got, words[2], MADV_HUGEPAGE);
    fwrite(&(Word){got == wanted}, sizeof(Word), 1, reply);
  } else if (words[0] == HASH) { /* ADDRESS PAGES, and a factor for each four bytes of a page. */
    const uint32_t *value = at_address(words[1]);
    for (Word page = 0; page < words[2]; page++) {
      uint64_t sum = 0;
      for (int at = 0; at < PAGE / 4; at++) sum += (uint64_t)words[3 + at] * *value++;
      fwrite(&sum, sizeof sum, 1, reply);
    }
  } else if (words[0] == FILL) { /* Again and again: a page, a count, and so many addresses. */
    for (const Word *page = words + 1; page < words + count;) {
      const Word *copies = page + PAGE / sizeof(Word);
      for (Word at = 1; at <= *copies; at++) memcpy(at_address(copies[at]), page, PAGE);
      page = copies + 1 + *copies;
    }
  } else if (words[0] == READ) { /* The addresses of pages. */
    for (size_t at = 1; at < count; at++) fwrite(at_address(words[at]), PAGE, 1, reply);
  } else {
    time_kernel(words + 1, reply);
  }
}

int main(void) {
  FILE *replies = fdopen(3, "w");
  for (uint32_t size; fread(&size, 4, 1, stdin) == 1;) {
    Word *words = malloc(size);
    char *bytes;
    size_t replied;
    FILE *reply = open_memstream(&bytes, &replied);
    if (!words || fread(words, 1, size, stdin) != size) return 1;
    answer(words, size / sizeof(Word), reply);
    fclose(reply);
    fwrite(&(uint32_t){replied}, 4, 1, replies), fwrite(bytes, 1, replied, replies), fflush(replies);
    free(bytes), free(words);
  }
}
