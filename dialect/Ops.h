// The Sluice dialect. The `.td` file of each op family says what its ops mean.
#pragma once

#include "ShapeRules.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace sluice {
/// Marks an op that only passes create, and that a user's graph may not contain.
template <typename Op>
struct Internal : mlir::OpTrait::TraitBase<Op, Internal> {};
/// Marks an op whose every result takes the memory of the operand with the same number.
template <typename Op>
struct UpdatesInPlace : mlir::OpTrait::TraitBase<Op, UpdatesInPlace> {};
} // namespace sluice

#include "Dialect.h.inc"
#include "Enums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "Attributes.h.inc"
#define GET_OP_CLASSES
#include "Ops.h.inc"

namespace sluice {

/// Gives shape rules to the upstream ops that a graph may hold.
void registerUpstreamShapeRules(mlir::DialectRegistry &registry);

/// The index in `[0, count)` that a Python-style one stands for.
template <typename Count>
Count fromEndIfNegative(int64_t index, Count count) {
  return index < 0 ? count + index : Count(index);
}

/// The columns of a panel: a cache line of f32, and so one or two vectors.
constexpr int64_t panelColumns = 16;
/// The bytes that one step of an integer product takes from each side.
constexpr int64_t codesPerWord = 4;

/// The number of sequences that `offsets` describe, the last of which is the end.
llvm::FailureOr<Index> countSequences(ShapeRules &rules, mlir::Value offsets);

/// The layout of a quantised row: its codes, then a scale and a bias.
struct Packing {
  int64_t codesPerByte() const { return 8 / bits; }
  /// The size of the scale, which is also that of the bias.
  int64_t fieldBytes() const { return bits / 2; }
  mlir::FloatType fieldType(mlir::Builder &b) const {
    return bits == 8 ? b.getF32Type() : b.getF16Type();
  }
  int64_t trailerBytes() const { return 2 * fieldBytes(); }
  Index widthOf(Index rowBytes) const { return (rowBytes - trailerBytes()) * codesPerByte(); }

  int64_t bits;
};

/// The number of the table that each feature of a collection reads.
template <typename Op>
llvm::SmallVector<int64_t> tablesOfFeatures(Op op) {
  if (auto listed = op.getFeatureTables())
    return llvm::to_vector(*listed);
  return llvm::to_vector(llvm::seq<int64_t>(op.getTables().size()));
}
/// A lookup's *place* packs its sample and feature into one number:
/// `sample * placesPerSample + feature`.
inline int64_t placesPerSample(size_t features) { return llvm::bit_ceil<uint64_t>(features); }
BagMode modeOfFeature(mlir::ArrayAttr modes, size_t feature);
bool hasMean(mlir::ArrayAttr modes);
/// The `embedding_bag` ops that a `sluice.pool_bags` stands for. Empty if its settings do not
/// describe such ops.
std::vector<EmbeddingBagOp::Adaptor> bagsOf(PoolBagsOp::Adaptor op);

/// `sum`, or `sum, mean, ...`.
mlir::ParseResult parseModes(mlir::OpAsmParser &parser, mlir::ArrayAttr &modes);
void printModes(mlir::OpAsmPrinter &printer, mlir::Operation *op, mlir::ArrayAttr modes);

/// The operands of an update that may change from step to step. They are one group, as graphs that
/// were stored with only a rate must keep their operand segments.
struct StepOperands {
  explicit StepOperands(mlir::ValueRange all)
      : seeds(!all.empty() && llvm::isa<mlir::TensorType>(all.back().getType()) ? all.back()
                                                                                : nullptr),
        numbers(all.drop_back(seeds ? 1 : 0)) {}

  mlir::Value rate() const { return numbers.front(); }
  mlir::ValueRange betas() const { return numbers.drop_front(); }

  mlir::Value seeds;
  mlir::ValueRange numbers;
};

/// `rate %rate`, then perhaps `betas %first, %second` and `seeds %seeds`.
mlir::ParseResult parseStep(mlir::OpAsmParser &parser,
                            llvm::SmallVectorImpl<mlir::OpAsmParser::UnresolvedOperand> &all);
void printStep(mlir::OpAsmPrinter &printer, mlir::Operation *op, mlir::ValueRange all);

/// `diagonal -1`, `diagonal %k`, or nothing.
mlir::ParseResult parseDiagonal(mlir::OpAsmParser &parser,
                                std::optional<mlir::OpAsmParser::UnresolvedOperand> &dynamic,
                                mlir::IntegerAttr &constant);
void printDiagonal(mlir::OpAsmPrinter &printer, mlir::Operation *op, mlir::Value dynamic,
                   mlir::IntegerAttr constant);

} // namespace sluice
