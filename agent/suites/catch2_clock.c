/* Preloaded into a Catch2 program, this is its steady_clock. It tells Catch2's own readings from
   the benchmarks' by the series that Catch2 takes from one place in the code, and does two things.

   It ends Catch2's test of the clock after a few milliseconds, where that would take over a second:
   three readings of that test are made late. It then creates the file $BENCHFLEET_MARK.

   With $BENCHFLEET_TURNS, it holds the program between two samples at the end of each turn, so that
   another revision can take its turn. A benchmark that reads the clock itself is never held. */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define SECOND INT64_C(1000000000)
#define SERIES 10000 /* Readings. A warm-up has a multiple, and a test of resolution one more. */
/* The test of the clock has three more series. These count the places from its first one's end. */
#define END_OF_RESOLUTION 3
#define END_OF_COST_TRIAL 10
#define END_OF_TEST 14
#define INTERRUPTED 5000 /* Nanoseconds between two readings, which would spoil so short a test. */
#define MOST_UNROLLED 8
#define LARGEST_FREED (20 << 20) /* Bytes. After the whole test, malloc maps no smaller block. */
#define OF_THREAD static __thread __attribute__((tls_model("initial-exec")))

struct place { void *code, *stack; };

OF_THREAD struct place last;
OF_THREAD long series;     /* The readings in a row from `last`. */
OF_THREAD int runs_catch;  /* Only that thread uses what follows. */
static long places;
static int64_t previous, lost; /* In the clock's test: the last reading, and all interruptions. */

static int from_worker, to_worker, turns, samples_in_turn;
static long reading = -1;  /* Counts those of a benchmark's samples; it is -1 outside them. */
static struct place ends[2];
static int64_t started;
static struct { int64_t total, first; } turn; /* Nanoseconds of its samples. */

static int64_t now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * SECOND + time.tv_nsec;
}

static int is_same(struct place left, struct place right) {
  return left.code == right.code && left.stack == right.stack;
}

static void begin_turns(void) {
  const char *mark = getenv("BENCHFLEET_MARK"), *plan = getenv("BENCHFLEET_TURNS");
  void *volatile block = malloc(LARGEST_FREED);
  free(block);
  if (mark) close(open(mark, O_WRONLY | O_CREAT, 0600));
  if (plan) sscanf(plan, "%d %d %d %d", &from_worker, &to_worker, &turns, &samples_in_turn);
}

static void end_turn(void) {
  char go;
  if (write(to_worker, &turn, sizeof turn) < 0 || read(from_worker, &go, 1) != 1) _exit(1);
}

/* A sample is a reading from the place that starts the timer, then from the one that stops it. */
static int64_t in_samples(struct place place, int64_t time) {
  long sample = reading / 2, stops = reading % 2;
  if (sample && !is_same(place, ends[stops])) return reading = -1, time;
  ends[stops] = place;
  reading++;
  if (!stops) {
    if (sample && sample % samples_in_turn == 0) end_turn();
    return started = now();
  }
  if (sample % samples_in_turn) turn.total += time - started;
  else turn.total = turn.first = time - started;
  if (sample + 1 == turns * samples_in_turn) reading = -1, end_turn();
  return time;
}

/* `ended` is the length of the series that this reading ends, or 0 if it belongs to that. */
static int64_t in_clock_test(long ended, int64_t time) {
  lost += time - previous > INTERRUPTED ? time - previous : 0;
  previous = time;
  if (!ended) return time - lost;
  long expected = ++places == END_OF_RESOLUTION ? SERIES + 1 : SERIES;
  if ((places == END_OF_RESOLUTION || places == END_OF_COST_TRIAL) && ended != expected)
    return runs_catch = 0, time; /* It is not the test that Catch2 2 and 3 have. */
  if (places == END_OF_TEST) begin_turns();
  int is_late = places == END_OF_RESOLUTION || places == END_OF_COST_TRIAL + 1;
  return is_late ? time + SECOND : time - lost;
}

/* A warm-up's loop is empty, so a compiler may unroll it, and it then reads from several places. */
static int ends_warm_up(struct place place) {
  static void *recent[MOST_UNROLLED];
  static long count, repeats;
  void **earlier = &recent[count++ % MOST_UNROLLED];
  long before = repeats;
  repeats = *earlier == place.code ? repeats + 1 : 0;
  *earlier = place.code;
  return !repeats && (before + MOST_UNROLLED) % SERIES == 0;
}

static int64_t read_clock(struct place place) {
  int64_t time = now();
  long ended = is_same(place, last) ? 0 : series;
  last = place, series = ended ? 1 : series + 1;
  if (ended == SERIES + 1 && !runs_catch && places < END_OF_TEST) {
    runs_catch = 1, places = 0, previous = time;
    return time + SECOND;
  }
  if (!runs_catch) return time;
  if (places < END_OF_TEST) return in_clock_test(ended, time);
  if (ends_warm_up(place)) reading = turns ? 0 : -1;
  else if (!ended) reading = -1;
  else if (reading >= 0) return in_samples(place, time);
  return time;
}

#define CLOCK(name) \
  int64_t name(void) { \
    return read_clock((struct place){__builtin_return_address(0), __builtin_frame_address(0)}); \
  }
CLOCK(_ZNSt6chrono3_V212steady_clock3nowEv)  /* libstdc++ */
CLOCK(_ZNSt3__16chrono12steady_clock3nowEv)  /* libc++ */
