// What the parts of `sluice-drop-padding` share.
//
// The *packed* form of a tensor is a batch of all real tokens, each a sequence of length 1. So an
// op that works on each token alone applies to it unchanged. The graph's own, *padded* ops stay
// beside their packed twins, and go when nothing reads them.
#pragma once

#include "Padding/Layout.h"
#include "Support/GraphBuilder.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace sluice {

class Tokens {
public:
  /// `shapes` must know the function of `mask`.
  Tokens(GraphBuilder &graph, GraphShapes &shapes, mlir::BlockArgument mask);

  /// True if its padded form is not to be computed.
  bool isPacked(mlir::Value tensor) const { return twins.contains(tensor); }
  /// Its twin, or else its real tokens, gathered.
  mlir::Value packed(mlir::Value tensor, const Layout &layout);
  /// With zeros at padding.
  mlir::Value unpacked(mlir::Value tensor);
  Indices packedShape(llvm::ArrayRef<Index> shape, const Layout &layout) const;

  /// Gives each factor an axis, and returns the layout of that.
  Layout splitFactors(mlir::Value &tensor, const Layout &layout, bool isPacked);
  mlir::Value joinFactors(mlir::Value tensor, const Layout &layout);
  /// Axis `k` of the result is axis `order[k]` of `tensor`.
  mlir::Value permute(mlir::Value tensor, llvm::ArrayRef<int64_t> order);

  /// Such as `'attention_mask'`.
  std::string maskName() const { return GraphBuilder::nameOf({mask, "mask"}); }

  GraphBuilder &graph;
  Emitter &b;
  GraphShapes &shapes;
  const mlir::BlockArgument mask;
  /// The mask, as bools.
  mlir::Value isReal;
  FindTokensOp found;

  llvm::DenseMap<mlir::Value, Layout> layouts;
  /// Of the results of the ops that now run packed.
  llvm::DenseMap<mlir::Value, mlir::Value> twins;
  /// The tensors that depend on the mask's elements.
  llvm::DenseSet<mlir::Value> guided;

private:
  Index extentOf(const Factor &factor, bool isPacked) const;
  mlir::Value move(mlir::Value tensor, const Layout &layout, bool isPacked);

  Index room;
};

/// Gives a layout to the mask, and to the other `inputs` whose first two axes are the mask's.
llvm::LogicalResult findInputs(Tokens &tokens, mlir::ValueRange inputs,
                               llvm::ArrayRef<mlir::Operation *> ops, EqualExtents &areEqual);

/// The layout of the op's result, if that has each token from the same token of its operands alone.
std::optional<Layout> findPerTokenLayout(Tokens &tokens, mlir::Operation *op,
                                         const EqualExtents &areEqual);
/// Builds the twin of such an op.
mlir::Value packPerToken(Tokens &tokens, mlir::Operation *op, const Layout &layout);
/// True for a product of each token with something that all tokens share.
bool isProductOfTokens(Tokens &tokens, mlir::Operation *op);

/// The twin of attention among the tokens, or null if it is none or its mask cannot hide padding.
mlir::Value packAttention(Tokens &tokens, AttentionOp op);
/// For other queries that attend to the tokens: gives the op keys and values with zeros at padding,
/// and checks that its mask hides those. Does nothing if it cannot.
void shieldAttention(Tokens &tokens, AttentionOp op);

/// Makes an op that mixes tokens independent of the places that are not computed, or reports it.
llvm::LogicalResult serveReader(Tokens &tokens, mlir::Operation *reader,
                                llvm::DenseSet<mlir::Operation *> &served);

} // namespace sluice
