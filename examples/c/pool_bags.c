/* Calls the library compiled from bag_norm.mlir: checks it, times it, and shows an error. */
#include "bag_norm.h"

#include <math.h>
#include <stdio.h>
#include <time.h>

enum { table_rows = 20000, width = 128, bags = 2048, bag_length = 20, calls = 200 };

static _Alignas(64) float table[table_rows][width], y[bags][width];
static float scale[width], bias[width];
static int64_t ids[bags * bag_length], offsets[bags];

static uint32_t next_random(void) {
  static uint64_t state = 1;
  state = state * 6364136223846793005U + 1442695040888963407U;
  return (uint32_t)(state >> 40);
}

static void make_inputs(void) {
  for (int row = 0; row < table_rows; ++row)
    for (int column = 0; column < width; ++column)
      table[row][column] = (float)next_random() / (1 << 23) - 1;
  for (int column = 0; column < width; ++column) {
    scale[column] = 1 + (float)column / width;
    bias[column] = 0.5F;
  }
  for (int position = 0; position < bags * bag_length; ++position)
    ids[position] = next_random() % table_rows;
  for (int64_t bag = 0; bag < bags; ++bag)
    offsets[bag] = bag * bag_length;
}

static SluiceStatus pool(SluiceContext *context) {
  const int64_t ids_shape[] = {(int64_t)bags * bag_length}, table_shape[] = {table_rows, width};
  const int64_t offsets_shape[] = {bags}, row_shape[] = {width}, y_shape[] = {bags, width};
  DLTensor ids_view = sluice_tensor(ids, kDLInt, 64, 1, ids_shape);
  DLTensor offsets_view = sluice_tensor(offsets, kDLInt, 64, 1, offsets_shape);
  DLTensor table_view = sluice_tensor(table, kDLFloat, 32, 2, table_shape);
  DLTensor scale_view = sluice_tensor(scale, kDLFloat, 32, 1, row_shape);
  DLTensor bias_view = sluice_tensor(bias, kDLFloat, 32, 1, row_shape);
  DLTensor y_view = sluice_tensor(y, kDLFloat, 32, 2, y_shape);
  return bag_norm_run(context, &ids_view, &offsets_view, &table_view, &scale_view, &bias_view,
                      &y_view);
}

/* Whether one row of `y` is within 1e-5 of the same computation in double precision. */
static int is_right(int bag) {
  double sum[width] = {0}, mean = 0, variance = 0;
  for (int column = 0; column < width; ++column) {
    for (int slot = 0; slot < bag_length; ++slot)
      sum[column] += table[ids[offsets[bag] + slot]][column];
    mean += sum[column] / width;
  }
  for (int column = 0; column < width; ++column)
    variance += (sum[column] - mean) * (sum[column] - mean) / width;
  for (int column = 0; column < width; ++column) {
    double expected = (sum[column] - mean) / sqrt(variance + 1e-5) * scale[column] + bias[column];
    if (!(fabs(y[bag][column] - expected) <= 1e-5))
      return 0;
  }
  return 1;
}

static double seconds_now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

int main(void) {
  SluiceContext context = SLUICE_CONTEXT_INIT;
  make_inputs();
  if (pool(&context) != SLUICE_OK) {
    fprintf(stderr, "%s\n", context.message);
    return 1;
  }
  for (int bag = 0; bag < bags; ++bag)
    if (!is_right(bag)) {
      fprintf(stderr, "row %d is wrong\n", bag);
      return 1;
    }
  printf("%d bags of %d rows from a %d x %d table, pooled and normalised\n", bags, bag_length,
         table_rows, width);
  printf("y[0] = [%.4f, %.4f, %.4f, ...]; every row agrees with plain C in double precision\n",
         y[0][0], y[0][1], y[0][2]);

  double start = seconds_now();
  for (int call = 0; call < calls; ++call)
    pool(&context);
  double seconds = (seconds_now() - start) / calls;
  printf("%.0f us a call: %.0f million lookups a second\n", 1e6 * seconds,
         1e-6 * bags * bag_length / seconds);

  ids[7] = table_rows;
  SluiceStatus status = pool(&context);
  printf("With a bad id: %s\n", context.message);
  sluice_context_release(&context);
  return status == SLUICE_OUT_OF_RANGE ? 0 : 1;
}
