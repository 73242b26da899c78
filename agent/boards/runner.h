/* The runner is all that benchfleet needs on a target. It is linked statically, reads requests on
   its input, and carries them out one at a time. link.py is its other end.

   A message is a count and then that many fields, each a length and its bytes. Counts and lengths
   take four bytes, the lowest first. Numbers in fields are decimal. A request's first field names
   it. A reply's status is "ok", "timeout", "ended" or "error". */
#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct { char *bytes; uint32_t size; } Field; /* A zero follows its bytes. */
typedef struct { Field *fields; uint32_t count; } Request;

/* runner.c */
void add(const void *bytes, size_t size); /* A field, to the reply. */
void add_text(const char *text);
void add_number(double number);
void set_status(const char *status);
void fail(const char *what); /* Makes the reply an error, with the cause that errno gives. */
double now(void);
void leave(void);

/* files.c */
int add_file(const char *path);
void read_files(Request), list_files(Request), append_file(Request), place_files(Request);
void remove_all(const char *path);

/* processes.c */
void adopt_orphans(void), end_all(void), use_all_cpus(void);
void run_command(Request), start_program(Request), talk(Request), end_program(Request);
void read_clock(Request);
