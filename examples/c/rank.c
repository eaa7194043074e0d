/* Serves the model compiled from ranker.mlir: binds its weights, checks its scores, and times it.
 */
#include "ranker.h"

#include <math.h>
#include <stdio.h>
#include <time.h>

enum { table_rows = 100000, width = 32, features = 16, hidden = 256, history_length = 20 };
enum { weight_count = 6, most_samples = 256 };

static _Alignas(64) float histories[table_rows][width], items[table_rows][width];
static float w1[features][hidden], w2[hidden][width], w3[3 * width][hidden], w4[hidden];
static float dense[most_samples][features], scores[most_samples];
static int64_t history[most_samples][history_length], item[most_samples];

static uint32_t next_random(void) {
  static uint64_t state = 1;
  state = state * 6364136223846793005U + 1442695040888963407U;
  return (uint32_t)(state >> 40);
}

static void randomize(void *memory, size_t bytes, float largest) {
  for (size_t at = 0; at < bytes / sizeof(float); ++at)
    ((float *)memory)[at] = largest * ((float)next_random() / (1 << 23) - 1);
}

/* Trained weights would come from a file: ranker_open(context, "ranker.safetensors", model). */
static SluiceStatus open_with_random_weights(SluiceContext *context, SluiceModel **model) {
  void *memory[weight_count] = {histories, items, w1, w2, w3, w4};
  const size_t bytes[] = {sizeof histories, sizeof items, sizeof w1,
                          sizeof w2,        sizeof w3,    sizeof w4};
  const SluiceArgument *described = sluice_model_entry(&ranker_entry)->weights;
  DLTensor views[weight_count];
  const DLTensor *weights[weight_count];
  for (int k = 0; k < weight_count; ++k) {
    randomize(memory[k], bytes[k], 0.25F);
    views[k] = sluice_tensor(memory[k], kDLFloat, 32, described[k].rank, described[k].shape);
    weights[k] = &views[k];
  }
  return ranker_open_tensors(context, weights, weight_count, model);
}

static SluiceStatus rank(SluiceContext *context, const SluiceModel *model, int64_t samples) {
  const int64_t dense_shape[] = {samples, features}, history_shape[] = {samples, history_length};
  DLTensor dense_view = sluice_tensor(dense, kDLFloat, 32, 2, dense_shape);
  DLTensor history_view = sluice_tensor(history, kDLInt, 64, 2, history_shape);
  DLTensor item_view = sluice_tensor(item, kDLInt, 64, 1, &samples);
  DLTensor score_view = sluice_tensor(scores, kDLFloat, 32, 1, &samples);
  return ranker_run(context, model, &dense_view, &history_view, &item_view, &score_view);
}

/* The same model in plain C, in double precision. */
static double expected_score(int sample) {
  double joined[3 * width] = {0}, score = 0;
  for (int unit = 0; unit < hidden; ++unit) {
    double sum = 0;
    for (int k = 0; k < features; ++k)
      sum += (double)dense[sample][k] * w1[k][unit];
    for (int column = 0; column < width; ++column)
      joined[column] += fmax(sum, 0) * w2[unit][column];
  }
  for (int column = 0; column < width; ++column) {
    for (int slot = 0; slot < history_length; ++slot)
      joined[width + column] += (double)histories[history[sample][slot]][column] / history_length;
    joined[2 * width + column] = items[item[sample]][column];
  }
  for (int unit = 0; unit < hidden; ++unit) {
    double sum = 0;
    for (int k = 0; k < 3 * width; ++k)
      sum += joined[k] * w3[k][unit];
    score += fmax(sum, 0) * w4[unit];
  }
  return score;
}

static double seconds_now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

int main(void) {
  randomize(dense, sizeof dense, 1);
  for (int sample = 0; sample < most_samples; ++sample) {
    item[sample] = next_random() % table_rows;
    for (int slot = 0; slot < history_length; ++slot)
      history[sample][slot] = next_random() % table_rows;
  }
  SluiceContext context = SLUICE_CONTEXT_INIT;
  SluiceModel *model = NULL;
  if (open_with_random_weights(&context, &model) || rank(&context, model, most_samples)) {
    fprintf(stderr, "%s\n", context.message);
    return 1;
  }
  for (int sample = 0; sample < most_samples; ++sample)
    if (!(fabs(scores[sample] - expected_score(sample)) <= 1e-5)) {
      fprintf(stderr, "score %d is wrong\n", sample);
      return 1;
    }
  printf("scores = [%.4f, %.4f, %.4f, ...]; each agrees with plain C in double precision\n",
         scores[0], scores[1], scores[2]);

  for (int samples = 1; samples <= most_samples; samples *= 16) {
    int calls = 100 * most_samples / samples;
    double start = seconds_now();
    for (int call = 0; call < calls; ++call)
      rank(&context, model, samples);
    printf("a batch of %d: %.1f us\n", samples, 1e6 * (seconds_now() - start) / calls);
  }
  ranker_close(model);
  sluice_context_release(&context);
  return 0;
}
