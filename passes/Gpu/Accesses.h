#pragma once

#include "Vector/Place.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace sluice {

/// Who reads and writes each buffer in a kernel, and what follows for the threads of a team. Sweeps
/// over one and the same view give each column to the same thread, so they can pass a row on in
/// registers, and need no barrier.
class Accesses {
public:
  struct Access {
    /// A sweep, or a load or store outside any sweep.
    mlir::Operation *op;
    /// The operand through which a sweep walks it in vectors. Null for any other access.
    mlir::Value view;
    bool writes;
  };

  explicit Accesses(KernelOp kernel);

  /// True if a row's threads must wait for each other, or merge what they found.
  bool needsCooperation() const;
  /// True if a thread may read what another wrote to this buffer.
  bool isSharedBetweenThreads(mlir::Value root) const;
  /// True if all that is read of this buffer comes from the registers of its one writer.
  bool isForwarded(mlir::Value root) const;
  /// True for scratch that is rewritten, but only ever through one view. Each thread then has its
  /// own columns of it.
  bool isPrivate(mlir::Value root) const;
  bool isWalkedByOthers(mlir::Value view, mlir::linalg::GenericOp sweep) const;
  /// True if a sweep other than `sweep` walks one of its views.
  bool sharesRow(mlir::linalg::GenericOp sweep) const;
  /// True if the values that a thread read or wrote through `view` stay valid, so that it may keep
  /// them in registers.
  bool isStable(mlir::Value view) const;
  /// The view whose first element `load` reads from a forwarded buffer, or null.
  mlir::Value findForwardedView(mlir::memref::LoadOp load) const;
  /// The *span loop* that contains or is `op`, or null: the outermost loop whose iterations are
  /// independent and only write spans of their own. Parts of a team can run them in parallel.
  mlir::scf::ForOp findSpanLoop(mlir::Operation *op) const { return spanLoops.lookup(op); }

  /// In such a kernel each loop deals out its own columns, so nothing stays in registers.
  const bool isInBlocks;

  const llvm::MapVector<mlir::Value, llvm::SmallVector<Access>> &byBuffer() const {
    return buffers;
  }

private:
  llvm::ArrayRef<Access> of(mlir::Value root) const;
  bool hasOneView(mlir::Value root) const;
  bool isReadBack(mlir::Value root) const;
  bool checkForwarded(mlir::Value root) const;
  bool isSpanLoop(mlir::scf::ForOp loop) const;

  llvm::MapVector<mlir::Value, llvm::SmallVector<Access>> buffers;
  /// The view that the writer of each forwarded buffer walks.
  llvm::DenseMap<mlir::Value, mlir::Value> forwarded;
  llvm::DenseMap<mlir::Operation *, mlir::scf::ForOp> spanLoops;
  bool reduces = false;
};

} // namespace sluice
