/* Loops that move a workload's bytes and do nothing else: the speed that memory allows. */
#include <pthread.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef struct {
  char *source;
  int64_t read_bytes;
  char *target;
  int64_t written_bytes;
  /* If set, `read_bytes` are rows of `source`, and each repeat takes the next set of ids. */
  const int64_t *ids;
  int64_t id_sets;
  int64_t row_bytes;
  /* If set, each gathered row is also written back. */
  int64_t updates;
} Traffic;

typedef struct {
  const Traffic *traffic;
  int64_t part, parts, repeats;
  uint64_t checksum;
} Share;

enum { line_bytes = 64, lines_ahead = 64, max_threads = 256 };

/* One word of a line brings in all of it. */
static uint64_t touch(const char *bytes, int64_t count) {
  uint64_t sum = 0;
  for (int64_t at = 0; at < count; at += line_bytes)
    sum += (unsigned char)bytes[at];
  return count ? sum + (unsigned char)bytes[count - 1] : 0;
}

static void rewrite(volatile char *bytes, int64_t count) {
  for (int64_t at = 0; at < count; at += line_bytes)
    bytes[at] = bytes[at];
}

static uint64_t gather(const Traffic *traffic, const int64_t *ids, int64_t count) {
  int64_t size = traffic->row_bytes, ahead = (int64_t)lines_ahead * line_bytes / size + 1;
  uint64_t sum = 0;
  for (int64_t i = 0; i < count; ++i) {
    const char *upcoming = traffic->source + ids[i + ahead < count ? i + ahead : i] * size;
    for (int64_t at = 0; at < size; at += line_bytes)
      __builtin_prefetch(upcoming + at);
    __builtin_prefetch(upcoming + size - 1);
    sum += touch(traffic->source + ids[i] * size, size);
    if (traffic->updates)
      rewrite(traffic->source + ids[i] * size, size);
  }
  return sum;
}

static void *move_share(void *argument) {
  Share *share = argument;
  const Traffic *traffic = share->traffic;
  int64_t read = traffic->read_bytes / share->parts,
          written = traffic->written_bytes / share->parts;
  int64_t copied = traffic->ids ? 0 : read < written ? read : written;
  char *target = traffic->target + share->part * written;
  for (int64_t repeat = 0; repeat < share->repeats; ++repeat) {
    if (traffic->ids) {
      int64_t count = read / traffic->row_bytes;
      int64_t slice = repeat % traffic->id_sets * share->parts + share->part;
      share->checksum += gather(traffic, traffic->ids + slice * count, count);
    } else {
      const char *source = traffic->source + share->part * read;
      memcpy(target, source, copied);
      share->checksum += touch(source + copied, read - copied);
    }
    memset(target + copied, 0, written - copied);
    __asm__ volatile("" ::: "memory");
  }
  return NULL;
}

/* Returns 0, or -1 if the threads could not be started. */
int bare_move(const Traffic *traffic, int64_t threads, int64_t repeats) {
  Share shares[max_threads];
  pthread_t workers[max_threads];
  int64_t started = 1;
  if (threads < 1 || threads > max_threads)
    return -1;
  for (int64_t part = 0; part < threads; ++part)
    shares[part] = (Share){traffic, part, threads, repeats, 0};
  while (started < threads &&
         !pthread_create(&workers[started], NULL, move_share, &shares[started]))
    ++started;
  move_share(&shares[0]);
  for (int64_t part = 1; part < started; ++part)
    pthread_join(workers[part], NULL);
  return started == threads ? 0 : -1;
}

typedef int (*Entry)(void *context, const void *arguments, int32_t count);

/* Calls an entry with no Python in between. Returns its last status. */
int bare_repeat(Entry entry, void *context, const void *arguments, int32_t count, int64_t repeats) {
  int status = 0;
  for (int64_t repeat = 0; repeat < repeats; ++repeat)
    status = entry(context, arguments, count);
  return status;
}
