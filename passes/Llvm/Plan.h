#pragma once

#include "Llvm/Frame.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace sluice {

/// Turns an entry into its plan function, for any target. The target takes each kernel out with
/// `moveKernelInto`; what remains checks shapes and fills in the frame.
class PlanBuilder {
public:
  /// Lays out the arguments, and gives each temporary a place in the workspace.
  PlanBuilder(mlir::func::FuncOp entry, mlir::SymbolTable &symbols);

  /// Starts a function `<entry>.<suffix>` whose arguments are the frame, the place for the values
  /// of a failed check, then `moreArguments`. It returns 0.
  mlir::func::FuncOp createFunction(const llvm::Twine &suffix, mlir::TypeRange moreArguments);

  /// Moves a kernel's body into `function`, and passes it through the frame all that it uses.
  /// `sizes` are what the runtime needs to launch it.
  void moveKernelInto(KernelOp kernel, mlir::FunctionOpInterface function,
                      llvm::ArrayRef<Index> sizes);

  int64_t frameWords() const { return layout.numWords; }
  int64_t badIdsSlot() const { return layout.badIdsSlot; }
  void finish();

  /// Computes at the plan's top level.
  Emitter &emitter() { return b; }
  llvm::SmallVector<KernelOp> kernels() { return llvm::to_vector(plan.getOps<KernelOp>()); }

private:
  void placeOutputs();
  void placeTemporaries();
  mlir::Value passToKernel(mlir::Value value, Emitter &inside, const Words &frame);
  /// Gives their first slot in the frame.
  int64_t storeChoices(const Indices &choices);
  void lowerPick(PickOp op, const Words &frame);
  void lowerPickRow(PickRowOp op, const Words &frame);
  void lowerPickBuffer(PickBufferOp op, const Words &frame);
  Index pickSlot(mlir::Value position, mlir::ValueRange buffers);
  Index lookUp(llvm::ArrayRef<int64_t> table, Index position);

  mlir::func::FuncOp entry;
  mlir::SymbolTable &symbols;
  Emitter b;
  mlir::func::FuncOp plan;
  Words planFrame;
  FrameLayout layout;
  llvm::DenseMap<mlir::Value, int64_t> slots;
  llvm::DenseMap<mlir::Attribute, mlir::LLVM::GlobalOp> tables;
  std::vector<std::pair<int64_t, Indices>> storedChoices;
};

} // namespace sluice
