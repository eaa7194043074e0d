// Small pieces of IR that several stages emit. Each leaves out what is known not to run.
#pragma once

#include "Cpu/Target.h"
#include "Ops.h"

namespace sluice {

using Emitter = mlir::ImplicitLocOpBuilder;
using Values = llvm::SmallVector<mlir::Value>;

constexpr int64_t cacheLineBytes = CpuTarget::cacheLineBytes;

/// A loop that carries values. `body` returns them for the next step.
Values emitFor(Emitter &b, Index begin, Index end, Index step, mlir::ValueRange initial,
               llvm::function_ref<Values(Index, mlir::ValueRange)> body);
void emitFor(Emitter &b, Index begin, Index end, llvm::function_ref<void(Index)> body);
/// A loop that carries one index.
Index emitFold(Emitter &b, Index begin, Index end, Index initial,
               llvm::function_ref<Index(Index step, Index carried)> body);
/// How many of `[0, count)` pass `holds`, by a binary search. Those that do must come first.
Index emitCountLeading(Emitter &b, Index count, llvm::function_ref<Condition(Index)> holds);

Values emitIf(Emitter &b, Condition condition, llvm::function_ref<Values()> ifTrue,
              llvm::function_ref<Values()> ifFalse);
void emitBranches(Emitter &b, Condition condition, llvm::function_ref<void()> ifTrue,
                  llvm::function_ref<void()> ifFalse);
void emitWhen(Emitter &b, Condition condition, llvm::function_ref<void()> body);
/// Makes an op without results run only if `condition` holds. Leaves `b` after it.
void guardWith(Emitter &b, Condition condition, mlir::Operation *op);

Indices denseStrides(llvm::ArrayRef<Index> extents);
Indices emitStrides(Emitter &b, mlir::Value buffer);
/// `length` columns of one row of a buffer, as a buffer of rank 1.
mlir::Value emitSpanView(Emitter &b, mlir::Value buffer, llvm::ArrayRef<Index> position,
                         Index start, Index length);

/// The numbers are LLVM's locality hints.
enum class CacheLevel : uint8_t { First = 3, Second = 2 };
void emitPrefetch(Emitter &b, mlir::Value buffer, mlir::ValueRange index, CacheLevel level);

void emitRequire(Emitter &b, Condition condition, const llvm::Twine &message,
                 llvm::ArrayRef<Index> values = {});
/// If `op` is an integer division, requires that it will not trap on these operands.
void emitDivisionGuard(Emitter &b, mlir::Operation *op, mlir::ValueRange operands);

/// `type` may be a vector, which gives a splat.
mlir::Value emitFloat(Emitter &b, mlir::Type type, double value);
mlir::Value emitInteger(Emitter &b, mlir::Type type, int64_t value);
mlir::Value emitZero(Emitter &b, mlir::Type type);
/// Widens or rounds a float, or a vector of them, to this element type.
mlir::Value convertFloat(Emitter &b, mlir::Value value, mlir::Type elementType);
mlir::Value indexToFloat(Emitter &b, Index index, mlir::Type type);
Index integerToIndex(Emitter &b, mlir::Value integer);
mlir::Value toI64(Emitter &b, Index index);

/// For values of 0 or more, and distances below 64.
Index shiftLeft(Emitter &b, Index value, Index distance);
Index shiftRight(Emitter &b, Index value, Index distance);
/// The bits that a value of 0 or more needs.
Index bitLength(Emitter &b, Index value);
/// `value % powerOfTwo`, also for a negative value.
Index lowBits(Emitter &b, Index value, Index powerOfTwo);

/// `type` with another element type if it is a vector, and that element type if not.
mlir::Type withElementType(mlir::Type type, mlir::Type elementType);
/// An integer type as a signless one.
mlir::Type withoutSign(mlir::Type type);
/// An `index` has 64.
unsigned bitWidthOf(mlir::Type scalarType);
/// The bytes that an element takes in memory.
int64_t elementBytes(mlir::Type elementType);

} // namespace sluice
