/* The runner's requests about programs. See runner.h.

   A command is the fields FOLDER CPUS OUTPUT, its NAME=VALUE variables, an empty one, and its
   words. Without an OUTPUT file, what it prints goes with its errors, whose end is kept. */
#include "runner.h"

#include <ftw.h>
#include <glob.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#define MOST_PROGRAMS 256
#define TAIL_BYTES 4096

typedef struct {
  pid_t id;
  int printed, requests, replies;
  size_t tail_size;
  char tail[2 * TAIL_BYTES];
} Process;

typedef struct { FILE *file; char *bytes; size_t size; } Text;

static Process *programs[MOST_PROGRAMS]; /* Those that stay between requests. */
static sigset_t usual_mask;
static volatile sig_atomic_t is_told_to_end;

static void on_signal(int signal) { is_told_to_end |= signal != SIGCHLD && signal != SIGPIPE; }

void adopt_orphans(void) {
  sigset_t blocked;
  sigemptyset(&blocked), sigaddset(&blocked, SIGCHLD);
  sigprocmask(SIG_BLOCK, &blocked, &usual_mask);
  for (int *signal = (int[]){SIGCHLD, SIGPIPE, SIGHUP, SIGTERM, SIGINT, 0}; *signal; signal++)
    sigaction(*signal, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_NOCLDSTOP}, 0);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
}

static cpu_set_t usual_cpus;

void use_all_cpus(void) {
  if (CPU_COUNT(&usual_cpus)) sched_setaffinity(0, sizeof usual_cpus, &usual_cpus);
}

static void keep_to(char *cpus) {
  cpu_set_t set;
  if (!CPU_COUNT(&usual_cpus)) sched_getaffinity(0, sizeof usual_cpus, &usual_cpus);
  CPU_ZERO(&set);
  for (char *rest = cpus; *rest; rest += *rest == ',') CPU_SET(strtol(rest, &rest, 10), &set);
  sched_setaffinity(0, sizeof set, &set);
}

static void become(Field *command, const Process *process, int printed) {
  const char *folder = command[0].bytes, *output = command[2].bytes;
  Field *field = command + 3;
  char padding[4200] = "BENCHFLEET_PADDING="; /* It moves the stack, so that no side is favoured. */
  memset(padding + strlen(padding), 'x', rand() % 4096), putenv(padding);
  while (field->size) putenv(field++->bytes);
  size_t count = 0;
  while (field[++count].bytes) {}
  char *words[count];
  for (size_t at = 0; at < count; at++) words[at] = field[at + 1].bytes;
  setpgid(0, 0), prctl(PR_SET_PDEATHSIG, SIGKILL), sigprocmask(SIG_SETMASK, &usual_mask, NULL);
  dup2(printed, 2);
  dup2(*output ? open(output, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600) : printed, 1);
  dup2(process->requests ? process->requests : open("/dev/null", O_RDONLY | O_CLOEXEC), 0);
  if (process->replies) dup2(fcntl(process->replies, F_DUPFD_CLOEXEC, 4), 3);
  if (!chdir(folder)) execvp(words[0], words);
  dprintf(2, "cannot run %s: %s\n", words[0], strerror(errno));
  _exit(127);
}

/* Returns when it was started. */
static double spawn(Field *command, Process *process) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC)) leave();
  fcntl(process->printed = ends[0], F_SETFL, O_NONBLOCK);
  keep_to(command[1].bytes), rand();
  double started = now();
  if (!(process->id = fork())) become(command, process, ends[1]);
  if (process->id < 0) leave();
  close(ends[1]);
  return started;
}

static int keep_tail(Process *process) {
  ssize_t count = read(process->printed, process->tail + process->tail_size, TAIL_BYTES);
  if (!count) close(process->printed), process->printed = -1;
  if (count > 0 && (process->tail_size += count) > TAIL_BYTES) {
    memmove(process->tail, process->tail + process->tail_size - TAIL_BYTES, TAIL_BYTES);
    process->tail_size = TAIL_BYTES;
  }
  return count > 0;
}

enum { READY, ENDED, LATE };

/* Waits until a descriptor is ready, the process has ended, or the time is up. */
static int await(Process *process, int descriptor, short events, double deadline) {
  for (;;) {
    siginfo_t ended = {0};
    waitid(P_PID, process->id, &ended, WEXITED | WNOHANG | WNOWAIT);
    if (ended.si_pid && descriptor < 0) return ENDED;
    double left = ended.si_pid ? 0 : deadline - now();
    if (left < 0) return LATE;
    left = left < 60 ? left : 60;
    struct pollfd watched[] = {{descriptor, events}, {process->printed, POLLIN}, {0, POLLRDHUP}};
    ppoll(watched, 3, &(struct timespec){left, (left - (long)left) * 1e9}, &usual_mask);
    if (is_told_to_end || watched[2].revents) leave();
    if (watched[0].revents) return READY;
    if (ended.si_pid) return ENDED;
    if (watched[1].revents) keep_tail(process);
  }
}

static double number_in(const char *format, pid_t id, const char *pattern) {
  char path[64];
  double number = 0;
  snprintf(path, sizeof path, format, id);
  FILE *file = fopen(path, "re");
  if (file && fscanf(file, pattern, &number) != 1) number = 0;
  if (file) fclose(file);
  return number;
}

/* Ends every child, such as one that left its process group. Returns whether there was one. */
static int end_children(void) {
  int had_one = 0;
  for (glob_t found; waitpid(-1, NULL, WNOHANG) >= 0; globfree(&found)) {
    if (glob("/proc/[0-9]*", GLOB_NOSORT, NULL, &found)) break;
    for (size_t at = 0; at < found.gl_pathc; at++) {
      pid_t id = atoi(found.gl_pathv[at] + strlen("/proc/"));
      if (!waitpid(id, NULL, WNOHANG)) had_one = 1, kill(id, SIGKILL), waitpid(id, NULL, 0);
    }
  }
  return had_one;
}

/* Ends a process, and adds: its exit code or minus its signal, the end of what it printed, its user
   and system seconds, its peak in KiB, and whether it left a process behind. */
static void finish(Process *process, int is_told) {
  int status, is_alone = 1;
  struct rusage usage;
  kill(process->id, SIGKILL), wait4(process->id, &status, 0, &usage);
  int left_behind = !kill(-process->id, SIGKILL);
  for (int slot = 0; slot < MOST_PROGRAMS; slot++) is_alone &= !programs[slot];
  left_behind |= is_alone && end_children();
  for (int reads = 0; reads < 64 && keep_tail(process); reads++) {}
  close(process->printed);
  if (!is_told) return;
  add_number(WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status));
  add(process->tail, process->tail_size);
  add_number(usage.ru_utime.tv_sec + usage.ru_utime.tv_usec / 1e6);
  add_number(usage.ru_stime.tv_sec + usage.ru_stime.tv_usec / 1e6);
  add_number(usage.ru_maxrss), add_number(left_behind);
  if (status) set_status("ended");
}

static int hand_over(const char *path, const struct stat *status, int kind, struct FTW *place) {
  if (S_ISREG(status->st_mode)) add_file(path);
  if (kind != FTW_DP || place->level > 1) remove(path);
  return 0;
}

/* TIMEOUT SCRATCH, and a command. Replies with its seconds, the nanoseconds that it waited for a
   CPU, what `finish` adds, and the files in the folder SCRATCH, which are then removed. */
void run_command(Request request) {
  Process process = {0};
  double started = spawn(request.fields + 2, &process);
  int outcome = await(&process, -1, 0, started + atof(request.fields[0].bytes));
  add_number(now() - started), add_number(number_in("/proc/%d/schedstat", process.id, "%*f %lf"));
  finish(&process, 1);
  if (outcome == LATE) set_status("timeout");
  nftw(request.fields[1].bytes, hand_over, 16, FTW_DEPTH | FTW_PHYS);
}

static int named_pipe(const char *folder, const char *name) {
  char path[4200];
  snprintf(path, sizeof path, "%s/%s", folder, name);
  unlink(path), mkfifo(path, 0600);
  return open(path, O_RDWR | O_CLOEXEC); /* Opened both ways, it waits for nobody. */
}

static void end_slot(int slot, int is_told) {
  Process *process = programs[slot];
  programs[slot] = NULL;
  finish(process, is_told);
  close(process->requests), close(process->replies), free(process);
}

/* SLOT PIPES POLICY, and a command. The program gets the named pipes `requests` and `events` in the
   folder PIPES. They are its descriptors 0 and 3 too. */
void start_program(Request request) {
  const char *folder = request.fields[1].bytes;
  Process *process = programs[atoi(request.fields[0].bytes)] = calloc(1, sizeof(Process));
  mkdir(folder, 0700);
  process->requests = named_pipe(folder, "requests");
  process->replies = named_pipe(folder, "events");
  sched_setscheduler(0, atoi(request.fields[2].bytes), &(struct sched_param){0});
  spawn(request.fields + 3, process);
  sched_setscheduler(0, SCHED_OTHER, &(struct sched_param){0});
}

static int is_whole(const char *reply, size_t size, int has_length) {
  uint32_t length;
  if (!has_length) return size && reply[size - 1] == '\n';
  return size >= 4 && (memcpy(&length, reply, 4), size - 4 >= length);
}

/* Says something to a program, and adds its answer to what it has `answered`. */
static int exchange(Process *process, Field said, int has_length, double seconds, Text *answered) {
  double deadline = now() + seconds;
  size_t start = answered->size;
  char chunk[4096]; /* A pipe that is ready takes so much without waiting. */
  int outcome = READY;
  while (said.size && !(outcome = await(process, process->requests, POLLOUT, deadline))) {
    ssize_t count = write(process->requests, said.bytes, said.size < 4096 ? said.size : 4096);
    if (count > 0) said.bytes += count, said.size -= count;
  }
  while (!outcome && !is_whole(answered->bytes + start, answered->size - start, has_length))
    if (!(outcome = await(process, process->replies, POLLIN, deadline))) {
      ssize_t count = read(process->replies, chunk, sizeof chunk);
      if (count > 0) fwrite(chunk, 1, count, answered->file), fflush(answered->file);
    }
  return outcome;
}

/* Returns what to answer to an event of suites/served_program.py, or NULL to leave it to the host.
   The rule "towards" passes the benchmarks that lead to none of the names. "through" goes to the
   program's end, and enters all that lies under the names. */
static char *next_step(const char *event, Field *rule) {
  static const char at[] = "{\"event\":\"at\",\"name\":\"";
  int is_through = !strcmp(rule->bytes, "through");
  if (strncmp(event, at, strlen(at))) return is_through ? "pass\n" : NULL;
  const char *name = event + strlen(at);
  size_t length = strcspn(name, is_through ? "\"/" : "\"\\");
  if (name[length] == '\\') return NULL; /* It is spelt otherwise than the host's. */
  for (Field *wanted = rule + 1; wanted->bytes; wanted++)
    if (!strncmp(wanted->bytes, name, length) && strchr("/", wanted->bytes[length]))
      return is_through ? "enter\n" : NULL;
  return "pass\n";
}

/* SLOT TIMEOUT KIND BYTES [RULE NAME...]. Replies with the program's answers. Each is a line or, if
   KIND is "length", begins with its length. If KIND is "pause", the program is stopped until the
   next request. If it has ended, what `finish` adds follows. */
void talk(Request request) {
  int slot = atoi(request.fields[0].bytes), outcome;
  Process *process = programs[slot];
  if (!process) return errno = ESRCH, fail("the program");
  const char *kind = request.fields[2].bytes;
  Field said = request.fields[3], *rule = request.fields + 4;
  Text answered;
  fflush(answered.file = open_memstream(&answered.bytes, &answered.size));
  kill(process->id, SIGCONT);
  do {
    size_t start = answered.size;
    double seconds = atof(request.fields[1].bytes);
    outcome = exchange(process, said, !strcmp(kind, "length"), seconds, &answered);
    said.bytes = !outcome && rule->bytes ? next_step(answered.bytes + start, rule) : NULL;
  } while (said.bytes && (said.size = strlen(said.bytes)));
  fclose(answered.file), add(answered.bytes, answered.size), free(answered.bytes);
  if (outcome) end_slot(slot, 1), set_status(outcome == LATE ? "timeout" : "ended");
  else if (!strcmp(kind, "pause")) kill(process->id, SIGSTOP);
}

/* SLOT */
void end_program(Request request) {
  int slot = atoi(request.fields[0].bytes);
  if (programs[slot]) end_slot(slot, 1), set_status("ok");
}

void end_all(void) {
  for (int slot = 0; slot < MOST_PROGRAMS; slot++)
    if (programs[slot]) end_slot(slot, 0);
  end_children();
}

/* An addition that waits for the one before, and that the compiler can neither fold nor move. */
#define ADD sum += addend; __asm__ volatile("" : "+r"(sum), "+r"(addend));
#define FOUR(text) text text text text

static double chain_seconds(int turns) {
  unsigned long sum = 0, addend = turns;
  double least = 1e9;
  for (int chain = 0; chain < 3; chain++) {
    double started = now();
    for (int turn = 0; turn < turns; turn++) { FOUR(FOUR(FOUR(FOUR(ADD)))) }
    double seconds = now() - started;
    least = seconds < least ? seconds : least;
  }
  return least;
}

/* CPU. Replies with its clock in Hz, by the method of workers/clock.py, or with 0. A board's timer
   may be coarse, so the chain is longer. */
void read_clock(Request request) {
  keep_to(request.fields[0].bytes);
  double seconds = chain_seconds(2001) - chain_seconds(1);
  add_number(seconds > 0 ? 2000 * 256 / seconds : 0);
}
