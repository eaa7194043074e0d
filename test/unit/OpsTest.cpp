#include "sluice/ops.h"

#include <gtest/gtest.h>

#include <cmath>
#include <thread>

namespace {

/// A tensor that a test spells out.
template <typename T>
struct Given {
  Given(std::vector<int64_t> shape, std::vector<T> values)
      : shape(std::move(shape)), values(std::move(values)) {}

  operator sluice::Input() const { return view(); }
  DLTensor view() const {
    return sluice_tensor(values.data(), std::is_integral_v<T> ? kDLInt : kDLFloat, 8 * sizeof(T),
                         static_cast<int32_t>(shape.size()), shape.data());
  }

  std::vector<int64_t> shape;
  std::vector<T> values;
};
using Floats = Given<float>;
using Integers = Given<int64_t>;

template <typename T>
void expectTensor(const sluice::Input &found, const Given<T> &expected) {
  ASSERT_EQ(std::vector(found.shape, found.shape + found.ndim), expected.shape);
  ASSERT_EQ(found.dtype.bits, 8 * sizeof(T));
  for (size_t index = 0; index < expected.values.size(); ++index)
    EXPECT_NEAR(static_cast<const T *>(found.data)[index], expected.values[index], 1e-5) << index;
}

template <typename Call>
std::string errorOf(Call call) {
  try {
    call();
  } catch (const sluice::Error &error) {
    return error.what();
  }
  return "no error";
}
#define EXPECT_ERROR(call, text)                                                                   \
  EXPECT_PRED_FORMAT2(testing::IsSubstring, text, errorOf([&] { call; }))

const Floats table({4, 2}, {1, 10, 2, 20, 4, 40, 8, 80}), square({2, 2}, {1, 2, 3, 4});
const Integers ids({3}, {0, 2, 3});

TEST(Ops, Lookups) {
  expectTensor(sluice::embedding(ids, table, {.padding_idx = -1, .zero_padding_output = true}),
               Floats({3, 2}, {1, 10, 4, 40, 0, 0}));
  expectTensor(sluice::embedding_bag(ids, table, {.offsets = Integers({3}, {0, 2, 2})}),
               Floats({3, 2}, {2.5, 25, 0, 0, 8, 80}));
  expectTensor(
      sluice::embedding_bag(Integers({1, 2}, {1, 2}), table,
                            {.mode = sluice::Pooling::Sum, .weights = Floats({1, 2}, {1, -1})}),
      Floats({1, 2}, {-2, -20}));
  expectTensor(
      sluice::scaled_embedding(Integers({1}, {3}), table,
                               {.alpha1 = 0.5, .i2 = Integers({1}, {1}), .table2 = square}),
      Floats({1, 2}, {7, 44}));
}

TEST(Ops, PadsAndMasks) {
  Floats line({4}, {1, 2, 3, 4});
  expectTensor(sluice::pad(line, {.low = {-1}, .high = {2}, .fill = 9}),
               Floats({5}, {2, 3, 4, 9, 9}));
  expectTensor(sluice::pad(line, {.low = {2}, .high = {0}, .mode = sluice::Padding::Circular}),
               Floats({6}, {3, 4, 1, 2, 3, 4}));
  expectTensor(sluice::pad(ids, {.low = {1}, .high = {0}, .fill = -2.7}),
               Integers({4}, {-2, 0, 2, 3}));
  expectTensor(sluice::zero_pad1d(line, {.padding = {1}}), Floats({6}, {0, 1, 2, 3, 4, 0}));
  expectTensor(sluice::zero_pad2d(square, {.padding = {0, -1, 1, 0}}), Floats({3, 1}, {0, 1, 3}));
  expectTensor(sluice::zero_pad3d(Floats({1, 1, 1}, {5}), {.padding = {0, 0, 0, 0, 0, 1}}),
               Floats({2, 1, 1}, {5, 0}));
  expectTensor(sluice::block_diag({Floats({}, {7}), square}),
               Floats({3, 3}, {7, 0, 0, 0, 1, 2, 0, 3, 4}));
  expectTensor(sluice::tril(square), Floats({2, 2}, {1, 0, 3, 4}));
  expectTensor(sluice::triu(sluice::tril(square), {.diagonal = 0}), Floats({2, 2}, {1, 0, 0, 4}));
  expectTensor(sluice::causal_softmax(Floats({2, 2}, {9, 9, 1, 1})),
               Floats({2, 2}, {1, 0, 0.5, 0.5}));
}

TEST(Ops, Sequences) {
  Integers offsets({3}, {0, 1, 3});
  Floats values({3, 1}, {2, 4, 8}), alike({3, 1}, {1, 1, 1});
  expectTensor(sluice::attention(alike, alike, values, {.offsets = offsets, .causal = true}),
               Floats({3, 1}, {2, 4, 6}));
  sluice::Results padded =
      sluice::jagged_to_padded_dense(values, offsets, {.length = 2, .fill = 9});
  expectTensor(padded, Floats({2, 2, 1}, {2, 9, 4, 8}));
  expectTensor(sluice::dense_to_jagged(padded, offsets, {.total = 3}), values);
  expectTensor(sluice::pool_segments(values, offsets), Floats({2, 1}, {2, 6}));
}

TEST(Ops, Norms) {
  sluice::Results all =
      sluice::layer_norm(square, {.bias = Floats({2}, {1, 2}), .eps = 0, .statistics = true});
  ASSERT_EQ(all.size(), 3U);
  expectTensor(all[0], Floats({2, 2}, {0, 3, 0, 3}));
  expectTensor(all[1], Floats({2}, {1.5, 3.5}));
  expectTensor(all[2], Floats({2}, {2, 2}));
  expectTensor(sluice::rms_norm(Floats({2}, {300, -400})), Floats({2}, {0.8485281, -1.1313708}));
  Floats image({1, 2, 2}, {1, 2, 3, 4});
  expectTensor(sluice::group_norm(image, {.groups = 1}),
               Floats({1, 2, 2}, {-1.3416355, -0.4472118, 0.4472118, 1.3416355}));
  expectTensor(sluice::instance_norm(image, {.eps = 0, .channels_last = true}),
               Floats({1, 2, 2}, {-1, -1, 1, 1}));
  expectTensor(sluice::vector_norm(square, {.p = -INFINITY, .axes = {0}}), Floats({2}, {1, 2}));
  expectTensor(sluice::vector_norm(square, {.p = 0}), Floats({}, {4}));
  expectTensor(sluice::normalize(Floats({1, 2}, {3, -4})), Floats({1, 2}, {0.6, -0.8}));
}

TEST(Ops, LossAndRank) {
  Floats x({1, 1}, {1}), weight({4, 1}, {0.5, -1, 2, 0.25});
  sluice::Results loss = sluice::hsigmoid_loss(x, Integers({1}, {1}), weight, {.num_classes = 5});
  EXPECT_EQ(loss.size(), 1U);
  expectTensor(loss, Floats({1, 1}, {3.294152}));
  loss = sluice::hsigmoid_loss(x, Integers({1}, {1}), weight, {.num_classes = 5, .pre_out = true});
  EXPECT_EQ(loss[1].shape[1], 3);
  EXPECT_ERROR(loss[2], "there is no result 2");
  expectTensor(sluice::matrix_rank(square, {.atol = 0}), Integers({}, {2}));
  expectTensor(sluice::matrix_rank(table), Integers({}, {1}));
  expectTensor(sluice::matrix_rank(square, {.rtol = 0.5}), Integers({}, {1}));
  expectTensor(sluice::matrix_rank(square, {.tol = Floats({3}, {0, 1, 9})}),
               Integers({3}, {2, 1, 0}));
}

TEST(Ops, SameShape) {
  SluiceSparseTensor sparse{SLUICE_COO, 2, square.shape.data(), nullptr, nullptr, nullptr};
  EXPECT_TRUE(sluice::is_same_shape(square, sparse));
  EXPECT_FALSE(sluice::is_same_shape(sparse, table));
  EXPECT_FALSE(sluice::is_same_shape(Floats({}, {1}), Floats({1}, {1})));
}

TEST(Ops, ViewsAndPlacesOfTheCaller) {
  Floats memory({2, 2}, {9, 9, 9, 9});
  DLTensor flipped = square.view();
  int64_t strides[] = {-2, 1};
  flipped.strides = strides;
  flipped.byte_offset = 8;
  SluiceContext context = SLUICE_CONTEXT_INIT;
  sluice::tril(flipped, {}, {.context = &context, .out = {memory.view()}});
  EXPECT_EQ(memory.values, (std::vector<float>{3, 0, 1, 2}));
  sluice_context_release(&context);
}

TEST(Ops, AResultLivesAsLongAsItsUse) {
  static_assert(!std::is_convertible_v<sluice::Results, DLTensor>);
  std::vector<sluice::Input> blocks{sluice::tril(Floats({1, 1}, {1})),
                                    sluice::triu(Floats({1, 1}, {2}))};
  expectTensor(sluice::block_diag(blocks), Floats({2, 2}, {1, 0, 0, 2}));
}

TEST(Ops, ManyThreadsAndBatchSizes) {
  std::vector<std::jthread> threads;
  for (int64_t rows = 1; rows <= 4; ++rows)
    threads.emplace_back([rows] {
      Floats ones({rows, 3}, std::vector<float>(3 * rows, 1));
      expectTensor(sluice::vector_norm(ones, {.p = 1, .axes = {1}}),
                   Floats({rows}, std::vector<float>(rows, 3)));
    });
}

TEST(Ops, ErrorsNameTheCause) {
  EXPECT_ERROR(sluice::embedding(Integers({1}, {4}), table), "ids[0] is 4, but 'table' has 4 rows");
  EXPECT_ERROR(sluice::pad(ids, {.low = {1}, .high = {0}, .fill = UINT64_MAX}), "not fit in i64");
  EXPECT_ERROR(sluice::pad(Floats({1}, {0}), {.low = {1}, .high = {0}, .fill = 1e39}),
               "not fit in f32");
  EXPECT_ERROR(sluice::tril(ids), "expects 'input' to have rank 2 or more");
  EXPECT_ERROR(sluice::layer_norm(square, {.scale = Floats({1}, {1})}),
               "dimension 0 of 'scale' is 1");
  EXPECT_ERROR(sluice::layer_norm(square, {.axis = -9, .statistics = true}),
               "expects an axis of 'input'");
  EXPECT_ERROR(sluice::softmax(ids),
               "softmax: 'input' must be ranked tensor of f16, bf16, f32 or f64");
  EXPECT_ERROR(sluice::scaled_embedding(ids, Integers({1, 1}, {1}), {.alpha1 = 0.5}),
               "whole alphas");
  EXPECT_ERROR(sluice::scaled_embedding(ids, table, {.alpha2 = 5}), "both with 'alpha2'");
  EXPECT_ERROR(sluice::block_diag({}), "expects at least one block");
  EXPECT_ERROR(sluice::pad(square, {}), "expects 2 low and 2 high amounts");
  EXPECT_ERROR(sluice::tril(square, {}, {.out = {square.view()}}),
               "output 'result' overlaps 'input'");
  EXPECT_ERROR(sluice::tril(square, {}, {.out = {square.view(), square.view()}}),
               "but 'out' has 2");
  DLTensor broken = square.view();
  broken.ndim = -1;
  EXPECT_ERROR(sluice::tril(broken), "'input' has rank -1");
}

} // namespace
