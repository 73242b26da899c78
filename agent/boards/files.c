/* The runner's requests about files. See runner.h. */
#include "runner.h"

#include <ftw.h>
#include <glob.h>

static char chunk[1 << 16];

/* Adds a path and its content, unless it cannot be read. A folder has none. */
int add_file(const char *path) {
  int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return 0;
  char *content;
  size_t size;
  FILE *memory = open_memstream(&content, &size);
  for (ssize_t count; (count = read(file, chunk, sizeof chunk)) > 0;)
    fwrite(chunk, 1, count, memory);
  fclose(memory), close(file);
  add_text(path), add(content, size);
  free(content);
  return 1;
}

static void for_each_match(Request patterns, int (*act)(const char *)) {
  for (uint32_t at = 0; at < patterns.count; at++) {
    glob_t found;
    if (glob(patterns.fields[at].bytes, 0, NULL, &found)) continue;
    for (size_t match = 0; match < found.gl_pathc; match++) act(found.gl_pathv[match]);
    globfree(&found);
  }
}

/* PATTERN... Replies with each file's path and content. */
void read_files(Request patterns) {
  use_all_cpus(); /* So that /proc/self/status shows them. */
  for_each_match(patterns, add_file);
}

static int add_size(const char *path) {
  struct stat status;
  if (!stat(path, &status)) add_text(path), add_number(status.st_size), add_number(status.st_mtime);
  return 0;
}

/* PATTERN... Replies with each file's path, size and time. */
void list_files(Request patterns) { for_each_match(patterns, add_size); }

static int write_all(int file, const char *bytes, size_t size) {
  for (ssize_t count; size; bytes += count, size -= count)
    if ((count = write(file, bytes, size)) < 0) return -1;
  return 0;
}

/* PATH MODE BYTES */
void append_file(Request request) {
  Field *path = request.fields, *mode = path + 1, *content = path + 2;
  int file = open(path->bytes, O_WRONLY | O_CREAT | O_APPEND, atoi(mode->bytes));
  if (file < 0 || write_all(file, content->bytes, content->size)) fail(path->bytes);
  close(file);
}

static int copy(const char *from, const char *to) {
  struct stat status;
  int source = open(from, O_RDONLY), copy = -1;
  ssize_t count = -1;
  if (!fstat(source, &status) && (copy = open(to, O_WRONLY | O_CREAT, status.st_mode)) >= 0)
    while ((count = read(source, chunk, sizeof chunk)) > 0 && !write_all(copy, chunk, count)) {}
  close(source), close(copy);
  return count != 0;
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *place) {
  remove(path);
  return 0;
}

void remove_all(const char *path) { nftw(path, remove_one, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT); }

/* After this, a power cut cannot leave a file with its name and without its content. */
static int write_out(const char *path) {
  int file = open(path, O_RDONLY), failed = fdatasync(file);
  close(file);
  return failed;
}

static int place(const char *how, const char *from, const char *to) {
  if (!strcmp(how, "remove")) return remove_all(to), 0;
  if (!strcmp(how, "folder")) return mkdir(to, 0700) && errno != EEXIST;
  if (!strcmp(how, "symlink")) return symlink(from, to);
  if (!strcmp(how, "move")) return write_out(from) || rename(from, to);
  utimensat(AT_FDCWD, from, NULL, 0); /* So that it is kept for longer. */
  return (strcmp(how, "link") || link(from, to)) && copy(from, to);
}

/* HOW FROM TO, any number of times. */
void place_files(Request request) {
  for (Field *step = request.fields; step < request.fields + request.count; step += 3)
    if (place(step[0].bytes, step[1].bytes, step[2].bytes)) return fail(step[2].bytes);
}
