/* The runner's loop, its lock, and the turns that it takes by itself. See runner.h. */
#include "runner.h"

#include <glob.h>
#include <poll.h>
#include <signal.h>
#include <sys/file.h>
#include <time.h>

#define SILENCE_MS 30000 /* The host speaks every few seconds, so after this it is gone. */

static FILE *replies; /* In memory, so that sshd has nothing to do between two turns. */
static char *replied, status[16];
static size_t replied_size;
static uint32_t field_count;
static int lock = -1;
static char *work; /* The folder that lasts as long as the lock. */

double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

void add(const void *bytes, size_t size) {
  fwrite(&(uint32_t){size}, 4, 1, replies);
  fwrite(bytes, 1, size, replies);
  field_count++;
}

void add_text(const char *text) { add(text, strlen(text)); }

void add_number(double number) {
  char text[32];
  add(text, snprintf(text, sizeof text, "%.17g", number));
}

void set_status(const char *text) { strcpy(status, text); }

void fail(const char *what) {
  char text[4200];
  snprintf(text, sizeof text, "%s: %s", what, strerror(errno));
  add_text(text);
  set_status("error");
}

static void unlock(Request request) {
  end_all();
  if (work) remove_all(work);
  free(work), close(lock);
  work = NULL, lock = -1;
}

void leave(void) {
  unlock((Request){0});
  _exit(0);
}

/* FILE FOLDER. The status is "timeout" if another has the lock. */
static void take_lock(Request request) {
  const char *file = request.fields[0].bytes;
  if ((lock = open(file, O_RDONLY | O_CLOEXEC | O_NOFOLLOW)) < 0) {
    if ((lock = open(file, O_RDONLY | O_CLOEXEC | O_CREAT | O_EXCL, 0666)) < 0) return fail(file);
    fchmod(lock, 0666);
  }
  if (flock(lock, LOCK_EX | LOCK_NB)) {
    unlock(request);
    return set_status("timeout");
  }
  remove_all(work = strdup(request.fields[1].bytes));
  if (mkdir(work, 0700)) fail(work);
}

static void receive(void *bytes, size_t size) {
  for (size_t done = 0; done < size;) {
    int ready = poll(&(struct pollfd){0, POLLIN}, 1, SILENCE_MS);
    ssize_t count = ready > 0 ? read(0, (char *)bytes + done, size - done) : 0;
    if (count <= 0) leave();
    done += count;
  }
}

static Request next_request(void) {
  Request request;
  receive(&request.count, 4);
  request.fields = calloc(request.count + 1, sizeof(Field));
  for (Field *field = request.fields; field < request.fields + request.count; field++) {
    receive(&field->size, 4);
    if (!(field->bytes = calloc(field->size + 1, 1))) leave();
    receive(field->bytes, field->size);
  }
  return request;
}

static void free_request(Request request) {
  for (uint32_t at = 0; at < request.count; at++) free(request.fields[at].bytes);
  free(request.fields);
}

/* Returns the hottest sensor's thousandths of a degree, or 0. Sensors can be slow to read. */
static long temperature(int is_due) {
  static long hottest;
  static double read_at = -1e9;
  glob_t found;
  if (!is_due || now() < read_at + 1) return hottest;
  read_at = now(), hottest = 0;
  if (glob("/sys/class/thermal/thermal_zone*/temp", 0, NULL, &found)) return 0;
  for (size_t at = 0; at < found.gl_pathc; at++) {
    FILE *file = fopen(found.gl_pathv[at], "re");
    long value;
    if (file && fscanf(file, "%ld", &value) == 1 && value > hottest) hottest = value;
    if (file) fclose(file);
  }
  globfree(&found);
  return hottest;
}

static void take_turns(Request);
static void do_nothing(Request request) {}

/* Adds a reply to those that wait, and returns whether it is "ok". Its fields are followed by
   its status, its seconds and the temperature, since those are known last. */
static int answer(Request request, int is_last) {
  static const struct { const char *name; void (*act)(Request); } actions[] = {
      {"lock", take_lock},     {"unlock", unlock},     {"read", read_files},
      {"list", list_files},    {"append", append_file}, {"place", place_files},
      {"run", run_command},    {"start", start_program}, {"talk", talk},
      {"end", end_program},    {"nothing", do_nothing}, {"clock", read_clock},
  };
  double started = now();
  long place = ftell(replies);
  fwrite(&field_count, 4, 1, replies);
  field_count = 0, set_status("ok");
  for (size_t at = 0; at < sizeof actions / sizeof *actions; at++)
    if (!strcmp(request.fields[0].bytes, actions[at].name))
      actions[at].act((Request){request.fields + 1, request.count - 1});
  add_text(status), add_number(now() - started), add_number(temperature(is_last));
  fflush(replies);
  memcpy(replied + place, &field_count, 4);
  return !strcmp(status, "ok");
}

/* SECONDS TURNS, and for each side the count of its requests, which then follow. In each turn the
   sides go in the order opposite to the last. An empty message ends the replies. */
static void take_turns(Request plan) {
  int sides = plan.count - 2, turns = atoi(plan.fields[1].bytes), first[sides + 1], is_ok = 1;
  first[0] = 0;
  for (int side = 0; side < sides; side++)
    first[side + 1] = first[side] + atoi(plan.fields[2 + side].bytes);
  Request *requests = calloc(first[sides], sizeof(Request));
  for (int at = 0; at < first[sides]; at++) requests[at] = next_request();
  double end = now() + atof(plan.fields[0].bytes);
  for (int turn = 0; is_ok && turn < turns && (!turn || now() < end); turn++)
    for (int place = 0; place < sides; place++) {
      int side = turn % 2 ? sides - 1 - place : place;
      for (int at = first[side]; is_ok && at < first[side + 1]; at++)
        is_ok = answer(requests[at], 0);
    }
  fwrite(&(uint32_t){0}, 4, 1, replies);
  for (int at = 0; at < first[sides]; at++) free_request(requests[at]);
  free(requests);
}

int main(void) {
  adopt_orphans();
  srand(getpid());
  if (write(1, "ready\n", 6) != 6) return 1;
  for (;;) {
    Request request = next_request();
    if (request.count) { /* An empty one only shows that the host is there. */
      replies = open_memstream(&replied, &replied_size);
      if (strcmp(request.fields[0].bytes, "turns")) answer(request, 1);
      else take_turns((Request){request.fields + 1, request.count - 1});
      fclose(replies);
      if (fwrite(replied, 1, replied_size, stdout) != replied_size || fflush(stdout)) leave();
      free(replied);
    }
    free_request(request);
  }
}
