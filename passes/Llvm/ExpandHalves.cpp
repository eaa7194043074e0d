#include "Passes.h"
#include "Support/Emit.h"
#include "Support/Retype.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_EXPANDHALVESPASS
#include "Passes.h.inc"

namespace {

bool isHalf(Type type) { return isa<Float16Type, BFloat16Type>(getElementTypeOrSelf(type)); }

Value bitcast(Emitter &b, Value value, Type elementType) {
  return arith::BitcastOp::create(b, withElementType(value.getType(), elementType), value);
}

/// ORs the low bits of a large i64, which f64 would round away, into a sticky bit that it keeps.
/// Converting through f64 to f16 or bf16 then gives the same result as rounding once.
Value withStickyBit(Emitter &b, Value integer, bool isSigned) {
  auto constant = [&](int64_t number) { return emitInteger(b, integer.getType(), number); };
  Value lost = arith::AndIOp::create(b, integer, constant(0x7ff));
  Value sticky = arith::OrIOp::create(b, integer, arith::AddIOp::create(b, lost, constant(0x7ff)));
  sticky = arith::AndIOp::create(b, sticky, constant(~0x7ff));
  Value size = isSigned ? math::AbsIOp::create(b, integer) : integer;
  Value isLarge =
      arith::CmpIOp::create(b, arith::CmpIPredicate::ugt, size, constant(int64_t(1) << 53));
  return arith::SelectOp::create(b, isLarge, sticky, integer);
}

/// Makes an op compute on wide floats, and round its result.
void computeWide(Operation *op) {
  Emitter b(op->getLoc(), op);
  for (OpOperand &operand : op->getOpOperands())
    if (isHalf(operand.get().getType()))
      operand.set(convertFloat(b, operand.get(), b.getF32Type()));
  // Avoids rounding twice: f32 cannot hold a large integer exactly, so that goes through f64, and
  // an i64 also gets a sticky bit.
  bool convertsInteger =
      isa<arith::SIToFPOp, arith::UIToFPOp>(op) && isHalf(op->getResult(0).getType());
  unsigned integerBits = convertsInteger ? bitWidthOf(getElementTypeOrSelf(op->getOperand(0))) : 0;
  if (integerBits == 64)
    op->setOperand(0, withStickyBit(b, op->getOperand(0), isa<arith::SIToFPOp>(op)));
  b.setInsertionPointAfter(op);
  for (Value result : op->getResults()) {
    Type type = result.getType();
    if (!isHalf(type))
      continue;
    result.setType(withElementType(type, integerBits > 16 ? b.getF64Type() : b.getF32Type()));
    auto rounded = arith::TruncFOp::create(b, type, result);
    result.replaceAllUsesExcept(rounded, rounded);
  }
}

/// Rounds an f64 to the f32 with an odd last bit, unless it is exact. Rounding that again to a half
/// gives what rounding once would.
Value roundToOdd(Emitter &b, Value wide) {
  using arith::CmpFPredicate;
  Value nearest = convertFloat(b, wide, b.getF32Type());
  Value size = math::AbsFOp::create(b, wide);
  Value nearestSize = math::AbsFOp::create(b, convertFloat(b, nearest, b.getF64Type()));
  Value bits = bitcast(b, nearest, b.getI32Type());
  auto flag = [&](CmpFPredicate predicate) {
    return arith::ExtUIOp::create(b, bits.getType(),
                                  arith::CmpFOp::create(b, predicate, nearestSize, size));
  };
  bits = arith::SubIOp::create(b, bits, flag(CmpFPredicate::OGT));
  bits = arith::OrIOp::create(b, bits, flag(CmpFPredicate::ONE));
  return bitcast(b, bits, b.getF32Type());
}

/// For a CPU. By hand, since LLVM calls a library for each element, and the AVX-512 instruction
/// flushes subnormal numbers.
Value roundToBfloatBits(Emitter &b, Value single) {
  Value bits = bitcast(b, single, b.getI32Type());
  auto constant = [&](int64_t number) { return emitInteger(b, bits.getType(), number); };
  Value sixteen = constant(16);
  Value upper = arith::ShRUIOp::create(b, bits, sixteen);
  Value isOdd = arith::AndIOp::create(b, upper, constant(1));
  Value biased = arith::AddIOp::create(b, bits, arith::AddIOp::create(b, isOdd, constant(0x7fff)));
  // Adding the rounding bias could turn a NaN into infinity or zero. So a NaN is ORed with all
  // ones, which is a NaN too and needs no blend instruction.
  Value isNan = arith::CmpFOp::create(b, arith::CmpFPredicate::UNO, single, single);
  biased = arith::OrIOp::create(b, biased, arith::ExtSIOp::create(b, bits.getType(), isNan));
  return arith::TruncIOp::create(b, withElementType(bits.getType(), b.getI16Type()),
                                 arith::ShRUIOp::create(b, biased, sixteen));
}

/// `half` is the type that the bits in `operand` stand for.
Value widenBits(Emitter &b, Value operand, Type half) {
  if (half.isF16())
    return convertFloat(b, bitcast(b, operand, half), b.getF32Type());
  Type type = withElementType(operand.getType(), b.getI32Type());
  Value bits = arith::ExtUIOp::create(b, type, operand);
  return bitcast(b, arith::ShLIOp::create(b, bits, emitInteger(b, type, 16)), b.getF32Type());
}

Value roundToBits(Emitter &b, Value operand, Type half) {
  if (getElementTypeOrSelf(operand).isF64())
    operand = roundToOdd(b, operand);
  if (half.isF16() || b.getInsertionBlock()->getParentOp()->getParentOfType<gpu::GPUModuleOp>())
    return bitcast(b, convertFloat(b, operand, half), b.getI16Type());
  return roundToBfloatBits(b, operand);
}

struct ExpandHalvesPass : impl::ExpandHalvesPassBase<ExpandHalvesPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    module.walk([](Operation *op) {
      if (isa<arith::ArithDialect, math::MathDialect>(op->getDialect()) &&
          !isa<arith::BitcastOp, arith::ConstantOp, arith::ExtFOp, arith::SelectOp,
               arith::TruncFOp>(op))
        computeWide(op);
    });

    SmallVector<std::pair<Operation *, Type>> conversions;
    module.walk([&](Operation *op) {
      if (!isa<arith::ExtFOp, arith::TruncFOp>(op))
        return;
      Type narrow = isa<arith::ExtFOp>(op) ? op->getOperand(0).getType() : op->getResultTypes()[0];
      if (isHalf(narrow))
        conversions.emplace_back(op, getElementTypeOrSelf(narrow));
    });
    Type bits = IntegerType::get(&getContext(), 16);
    retypeElements(module, [&](Type type) { return isHalf(type) ? bits : type; });

    for (auto [op, half] : conversions) {
      Emitter b(op->getLoc(), op);
      Value operand = op->getOperand(0), result = op->getResult(0);
      result.replaceAllUsesWith(
          isa<arith::ExtFOp>(op)
              ? convertFloat(b, widenBits(b, operand, half), getElementTypeOrSelf(result))
              : roundToBits(b, operand, half));
      op->erase();
    }
  }
};

} // namespace
} // namespace sluice
