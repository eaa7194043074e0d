// Each op as a C++ function: `op(tensors..., options, launch)`. docs/ops.md says what they mean.
//
// A call builds the graph of that one op, compiles it for the tensors' device on first use, and
// keeps the code for as long as the process lives. New types, ranks or options compile again, and
// so does a new width of a table or a norm. Other sizes, and pad amounts, diagonals, alphas and
// tolerances, do not. Any thread may call, and bad input throws `sluice::Error`.
#pragma once

#include "sluice/error.h"
#include "sluice/sparse.h"

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

namespace sluice {

/// Where and how a call runs.
struct Launch {
  /// Gives the threads, the stream and the workspace. With one, a call on a GPU does not wait, and
  /// `sluice_context_synchronize` reports bad data. With none, it waits and throws.
  SluiceContext *context = nullptr;
  /// A place for each result. With none, they are allocated on the inputs' device.
  std::vector<DLTensor> out = {};
};

/// The results of a call, in the op's order. Copies share their memory.
class Results {
public:
  Results(std::vector<DLTensor> tensors, std::shared_ptr<void> owner)
      : tensors(std::move(tensors)), owner(std::move(owner)) {}

  size_t size() const { return tensors.size(); }
  /// Valid while a copy of this object is, or if it is one of `Launch::out` while that is.
  const DLTensor &operator[](size_t number) const &;
  const DLTensor &operator[](size_t number) const && = delete;

private:
  std::vector<DLTensor> tensors;
  std::shared_ptr<void> owner;
};

/// A tensor of the caller's, which it borrows, or the first result of a call, which it keeps alive.
struct Input : DLTensor {
  Input(const DLTensor &tensor) : DLTensor(tensor) {}
  Input(const Results &results) : DLTensor(results[0]), source(results) {}

private:
  std::optional<Results> source;
};
using OptionalInput = std::optional<Input>;

/// It is converted to the type that the op needs, and is an error if it is outside that type's
/// range.
struct Number {
  template <std::integral Integer>
  Number(Integer number)
      : value(
            static_cast<std::conditional_t<std::is_signed_v<Integer>, int64_t, uint64_t>>(number)) {
  }
  Number(double number) : value(number) {}

  std::variant<int64_t, double, uint64_t> value;
};

/// One number, or a tensor of them.
struct Tolerance {
  Tolerance(double number) : value(number) {}
  Tolerance(const std::convertible_to<Input> auto &tensor) : value(Input(tensor)) {}

  std::variant<double, Input> value;
};

enum class Pooling : uint8_t { Sum, Mean, Max };
enum class Padding : uint8_t { Constant, Reflect, Replicate, Circular };

struct EmbeddingOptions {
  std::optional<int64_t> padding_idx = {};
  bool zero_padding_output = false;
  std::optional<double> max_norm = {};
  double norm_type = 2;
};
Results embedding(const Input &ids, const Input &table, const EmbeddingOptions &options = {},
                  const Launch &launch = {});

struct EmbeddingBagOptions {
  OptionalInput offsets = {};
  Pooling mode = Pooling::Mean;
  OptionalInput weights = {};
  bool include_last_offset = false;
  std::optional<int64_t> padding_idx = {};
  std::optional<double> max_norm = {};
  double norm_type = 2;
};
Results embedding_bag(const Input &ids, const Input &table, const EmbeddingBagOptions &options = {},
                      const Launch &launch = {});

struct ScaledEmbeddingOptions {
  Number alpha1 = 1;
  OptionalInput i2 = {};
  OptionalInput table2 = {};
  /// By default 1.
  std::optional<Number> alpha2 = {};
};
Results scaled_embedding(const Input &i1, const Input &table1,
                         const ScaledEmbeddingOptions &options = {}, const Launch &launch = {});

struct PadOptions {
  /// One amount for each axis, the first axis first.
  std::vector<int64_t> low = {};
  std::vector<int64_t> high = {};
  Padding mode = Padding::Constant;
  /// An integer type drops its fraction.
  std::optional<Number> fill = {};
};
Results pad(const Input &input, const PadOptions &options, const Launch &launch = {});

struct ZeroPadOptions {
  /// One amount, or left, right, top, bottom, front and back. Each new list compiles.
  std::vector<int64_t> padding = {};
  bool channels_last = false;
};
Results zero_pad1d(const Input &input, const ZeroPadOptions &options, const Launch &launch = {});
Results zero_pad2d(const Input &input, const ZeroPadOptions &options, const Launch &launch = {});
Results zero_pad3d(const Input &input, const ZeroPadOptions &options, const Launch &launch = {});

struct BlockDiagOptions {};
Results block_diag(const std::vector<Input> &blocks, const BlockDiagOptions &options = {},
                   const Launch &launch = {});

struct TriangleOptions {
  int64_t diagonal = 0;
};
Results tril(const Input &input, const TriangleOptions &options = {}, const Launch &launch = {});
Results triu(const Input &input, const TriangleOptions &options = {}, const Launch &launch = {});

struct CausalSoftmaxOptions {
  std::optional<int64_t> diagonal = {};
};
Results causal_softmax(const Input &input, const CausalSoftmaxOptions &options = {},
                       const Launch &launch = {});

struct SoftmaxOptions {
  /// By default the last.
  std::optional<int64_t> axis = {};
};
Results softmax(const Input &input, const SoftmaxOptions &options = {}, const Launch &launch = {});

struct AttentionOptions {
  OptionalInput mask = {};
  OptionalInput offsets = {};
  std::optional<double> scale = {};
  bool causal = false;
  bool grouped_heads = false;
};
Results attention(const Input &query, const Input &key, const Input &value,
                  const AttentionOptions &options = {}, const Launch &launch = {});

struct JaggedToPaddedOptions {
  int64_t length;
  Number fill = 0;
};
Results jagged_to_padded_dense(const Input &values, const Input &offsets,
                               const JaggedToPaddedOptions &options, const Launch &launch = {});

struct DenseToJaggedOptions {
  /// The last offset.
  int64_t total;
};
Results dense_to_jagged(const Input &dense, const Input &offsets,
                        const DenseToJaggedOptions &options, const Launch &launch = {});

struct PoolSegmentsOptions {
  Pooling mode = Pooling::Mean;
};
Results pool_segments(const Input &values, const Input &offsets,
                      const PoolSegmentsOptions &options = {}, const Launch &launch = {});

enum class Reducing : uint8_t { Sum, Mean, Max, Min, Prod };

struct ReduceOptions {
  Reducing kind = Reducing::Sum;
  /// None means all.
  std::vector<int64_t> axes = {};
  bool keepdim = false;
};
Results reduce(const Input &input, const ReduceOptions &options = {}, const Launch &launch = {});

struct LayerNormOptions {
  OptionalInput scale = {};
  OptionalInput bias = {};
  int64_t axis = -1;
  double eps = 1e-5;
  bool statistics = false;
  bool variance = false;
};
Results layer_norm(const Input &input, const LayerNormOptions &options = {},
                   const Launch &launch = {});

struct RmsNormOptions {
  OptionalInput scale = {};
  int64_t axis = -1;
  /// By default 2^-23, or 2^-52 for f64, as in PyTorch.
  std::optional<double> eps = {};
  bool statistics = false;
  bool cast_before_scale = false;
};
Results rms_norm(const Input &input, const RmsNormOptions &options = {}, const Launch &launch = {});

struct GroupNormOptions {
  /// It has no default.
  int64_t groups = 0;
  OptionalInput scale = {};
  OptionalInput bias = {};
  double eps = 1e-5;
  bool channels_last = false;
  bool statistics = false;
  bool variance = false;
};
Results group_norm(const Input &input, const GroupNormOptions &options, const Launch &launch = {});

struct InstanceNormOptions {
  OptionalInput scale = {};
  OptionalInput bias = {};
  double eps = 1e-5;
  bool channels_last = false;
  bool statistics = false;
  bool variance = false;
};
Results instance_norm(const Input &input, const InstanceNormOptions &options = {},
                      const Launch &launch = {});

struct VectorNormOptions {
  double p = 2;
  std::vector<int64_t> axes = {};
  bool keepdim = false;
};
Results vector_norm(const Input &input, const VectorNormOptions &options = {},
                    const Launch &launch = {});

struct NormalizeOptions {
  double p = 2;
  /// As in PyTorch and Paddle.
  int64_t axis = 1;
  double eps = 1e-12;
};
Results normalize(const Input &input, const NormalizeOptions &options = {},
                  const Launch &launch = {});

struct HSigmoidLossOptions {
  std::optional<int64_t> num_classes = {};
  OptionalInput bias = {};
  OptionalInput path_table = {};
  OptionalInput path_code = {};
  bool exact_path = false;
  /// Gives `pre_out` as a second result.
  bool pre_out = false;
};
Results hsigmoid_loss(const Input &input, const Input &label, const Input &weight,
                      const HSigmoidLossOptions &options, const Launch &launch = {});

struct MatrixRankOptions {
  std::optional<Tolerance> atol = {};
  std::optional<Tolerance> rtol = {};
  std::optional<Tolerance> tol = {};
  bool hermitian = false;
};
Results matrix_rank(const Input &input, const MatrixRankOptions &options = {},
                    const Launch &launch = {});

using AnyTensor = std::variant<Input, SluiceSparseTensor>;
/// It reads no tensor's memory, so it needs no launch.
bool is_same_shape(const AnyTensor &lhs, const AnyTensor &rhs);

} // namespace sluice
