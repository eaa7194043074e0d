// Each op as a C++ function: `op(tensors..., options, launch)`. docs/ops.md says what they mean.
//
// A call builds the graph of that one op, compiles it for the tensors' device on first use, and
// keeps the code for as long as the process lives. A new batch size compiles nothing. Any thread
// may call, and bad input throws `sluice::Error`.
#pragma once

#include "sluice/error.h"
#include "sluice/sparse.h"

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
  /// Valid while a copy of this object is.
  const DLTensor &operator[](size_t number) const { return tensors.at(number); }
  /// The first result, so that calls nest.
  operator const DLTensor &() const { return tensors.front(); }

private:
  std::vector<DLTensor> tensors;
  std::shared_ptr<void> owner;
};

using OptionalTensor = std::optional<DLTensor>;
/// It is converted to the type that the op needs. An integer type drops a fraction, and wraps.
using Number = std::variant<int64_t, double>;
using Tolerance = std::optional<std::variant<double, DLTensor>>;

enum class Pooling : uint8_t { Sum, Mean, Max };
enum class Padding : uint8_t { Constant, Reflect, Replicate, Circular };

struct EmbeddingOptions {
  std::optional<int64_t> padding_idx = {};
  bool zero_padding_output = false;
  std::optional<double> max_norm = {};
  double norm_type = 2;
};
Results embedding(const DLTensor &ids, const DLTensor &table, const EmbeddingOptions &options = {},
                  const Launch &launch = {});

struct EmbeddingBagOptions {
  OptionalTensor offsets = {};
  Pooling mode = Pooling::Mean;
  OptionalTensor weights = {};
  bool include_last_offset = false;
  std::optional<int64_t> padding_idx = {};
  std::optional<double> max_norm = {};
  double norm_type = 2;
};
Results embedding_bag(const DLTensor &ids, const DLTensor &table,
                      const EmbeddingBagOptions &options = {}, const Launch &launch = {});

struct ScaledEmbeddingOptions {
  Number alpha1 = 1;
  OptionalTensor i2 = {};
  OptionalTensor table2 = {};
  Number alpha2 = 1;
};
Results scaled_embedding(const DLTensor &i1, const DLTensor &table1,
                         const ScaledEmbeddingOptions &options = {}, const Launch &launch = {});

struct PadOptions {
  /// One amount for each axis, the first axis first.
  std::vector<int64_t> low = {};
  std::vector<int64_t> high = {};
  Padding mode = Padding::Constant;
  std::optional<Number> fill = {};
};
Results pad(const DLTensor &input, const PadOptions &options, const Launch &launch = {});

struct ZeroPadOptions {
  /// One amount, or left, right, top, bottom, front and back. Each new list compiles.
  std::vector<int64_t> padding = {};
  bool channels_last = false;
};
Results zero_pad1d(const DLTensor &input, const ZeroPadOptions &options, const Launch &launch = {});
Results zero_pad2d(const DLTensor &input, const ZeroPadOptions &options, const Launch &launch = {});
Results zero_pad3d(const DLTensor &input, const ZeroPadOptions &options, const Launch &launch = {});

struct BlockDiagOptions {};
Results block_diag(const std::vector<DLTensor> &blocks, const BlockDiagOptions &options = {},
                   const Launch &launch = {});

struct TriangleOptions {
  int64_t diagonal = 0;
};
Results tril(const DLTensor &input, const TriangleOptions &options = {}, const Launch &launch = {});
Results triu(const DLTensor &input, const TriangleOptions &options = {}, const Launch &launch = {});

struct CausalSoftmaxOptions {
  std::optional<int64_t> diagonal = {};
};
Results causal_softmax(const DLTensor &input, const CausalSoftmaxOptions &options = {},
                       const Launch &launch = {});

struct LayerNormOptions {
  OptionalTensor scale = {};
  OptionalTensor bias = {};
  int64_t axis = -1;
  double eps = 1e-5;
  bool statistics = false;
  bool variance = false;
};
Results layer_norm(const DLTensor &input, const LayerNormOptions &options = {},
                   const Launch &launch = {});

struct RmsNormOptions {
  OptionalTensor scale = {};
  int64_t axis = -1;
  /// By default 2^-23, or 2^-52 for f64, as in PyTorch.
  std::optional<double> eps = {};
  bool statistics = false;
  bool cast_before_scale = false;
};
Results rms_norm(const DLTensor &input, const RmsNormOptions &options = {},
                 const Launch &launch = {});

struct GroupNormOptions {
  int64_t groups = 1;
  OptionalTensor scale = {};
  OptionalTensor bias = {};
  double eps = 1e-5;
  bool channels_last = false;
  bool statistics = false;
  bool variance = false;
};
Results group_norm(const DLTensor &input, const GroupNormOptions &options,
                   const Launch &launch = {});

struct InstanceNormOptions {
  OptionalTensor scale = {};
  OptionalTensor bias = {};
  double eps = 1e-5;
  bool channels_last = false;
  bool statistics = false;
  bool variance = false;
};
Results instance_norm(const DLTensor &input, const InstanceNormOptions &options = {},
                      const Launch &launch = {});

struct VectorNormOptions {
  double p = 2;
  std::vector<int64_t> axes = {};
  bool keepdim = false;
};
Results vector_norm(const DLTensor &input, const VectorNormOptions &options = {},
                    const Launch &launch = {});

struct NormalizeOptions {
  double p = 2;
  /// As in PyTorch and Paddle.
  int64_t axis = 1;
  double eps = 1e-12;
};
Results normalize(const DLTensor &input, const NormalizeOptions &options = {},
                  const Launch &launch = {});

struct HSigmoidLossOptions {
  std::optional<int64_t> num_classes = {};
  OptionalTensor bias = {};
  OptionalTensor path_table = {};
  OptionalTensor path_code = {};
  bool exact_path = false;
  /// Gives `pre_out` as a second result.
  bool pre_out = false;
};
Results hsigmoid_loss(const DLTensor &input, const DLTensor &label, const DLTensor &weight,
                      const HSigmoidLossOptions &options, const Launch &launch = {});

struct MatrixRankOptions {
  Tolerance atol = {};
  Tolerance rtol = {};
  Tolerance tol = {};
  bool hermitian = false;
};
Results matrix_rank(const DLTensor &input, const MatrixRankOptions &options = {},
                    const Launch &launch = {});

using AnyTensor = std::variant<DLTensor, SluiceSparseTensor>;
/// It reads no tensor's memory, so it needs no launch, and answers at once.
bool is_same_shape(const AnyTensor &lhs, const AnyTensor &rhs);

} // namespace sluice
