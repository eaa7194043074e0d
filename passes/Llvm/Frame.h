// The frame: the array of 64-bit words through which the runtime, the plan and the kernels talk.
// `runtime/Program.h` is the other side of this contract.
#pragma once

#include "Support/Emit.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace sluice {

/// Where an entry keeps what in its frame. It is recorded on the plan function.
struct FrameLayout {
  /// Nothing if `function` is no plan.
  static std::optional<FrameLayout> of(mlir::Operation *function);
  void recordOn(mlir::Operation *function) const;

  int64_t allocate(int64_t words) { return std::exchange(numWords, numWords + words); }
  /// A buffer is its address, its strides, then its extents. A scalar is one word.
  int64_t allocateFor(mlir::Type type);

  std::string entryName;
  int64_t numWords = 0;
  int64_t temporaryBytesSlot = 0;
  /// -1 unless the entry counts the ids that it skips.
  int64_t badIdsSlot = -1;
  /// -1 unless the plan asks for the number of threads.
  int64_t threadsSlot = -1;
  llvm::SmallVector<int64_t> argumentSlots;
  llvm::SmallVector<int64_t> temporarySlots;
  /// Each holds the sizes that the runtime needs to launch a kernel.
  llvm::SmallVector<int64_t> kernelSlots;
  llvm::SmallVector<std::string> kernelNames;
};

/// Reads and writes an array of words inside one function.
class Words {
public:
  Words(Emitter &b, mlir::Value pointer) : b(b), pointer(pointer) {}

  mlir::Value loadScalar(Index slot, mlir::Type type) const;
  Index loadIndex(Index slot) const { return {b, loadScalar(slot, b.getIndexType())}; }
  mlir::Value loadBuffer(Index slot, mlir::MemRefType type) const;

  void storeScalar(Index slot, mlir::Value value) const;
  void storeIndices(int64_t firstSlot, llvm::ArrayRef<Index> indices) const;
  /// Atomically, among the threads of this LLVM scope.
  void add(Index slot, Index amount, llvm::StringRef scope = {}) const;

private:
  mlir::Value addressOf(Index slot) const;

  Emitter &b;
  mlir::Value pointer;
};

/// A memref over memory at `address`.
mlir::Value emitBuffer(Emitter &b, mlir::MemRefType type, mlir::Value address,
                       llvm::ArrayRef<Index> strides, llvm::ArrayRef<Index> extents);
mlir::Value emitByteOffset(Emitter &b, mlir::Value address, Index bytes);

/// The extents of a buffer that an op makes from the sizes of its `?` axes.
Indices extentsOf(Emitter &b, mlir::MemRefType type, mlir::ValueRange dynamicSizes);
/// The bytes of a dense buffer, in whole cache lines.
Index paddedBytes(llvm::ArrayRef<Index> extents, mlir::Type elementType);

/// A constant array of words, in the module before `neighbour`.
mlir::LLVM::GlobalOp createTable(mlir::SymbolTable &symbols, mlir::Operation *neighbour,
                                 llvm::ArrayRef<int64_t> words);
/// A function without a body, which only the module's own code can call.
mlir::func::FuncOp createInternalFunction(mlir::SymbolTable &symbols, const llvm::Twine &name,
                                          mlir::FunctionType type);

/// The text of the checks that a module's functions report by number.
constexpr llvm::StringLiteral checksAttrName = SluiceDialect::ChecksAttrHelper::getNameStr();

} // namespace sluice
