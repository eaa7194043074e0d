// Ops that make a tensor from no other.
#include "Rows/RowLowering.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace sluice {
namespace {

template <typename Self, typename Op>
struct SourceLowering : RowLowering<Self, Op> {
  using RowLowering<Self, Op>::RowLowering;

  static RowCost cost(Op) { return RowCost::Free; }
  static RowAccess access(Op, OpOperand &) { llvm_unreachable("it has no tensor operand"); }
};

/// Its contents are unspecified. Zeros keep results repeatable.
struct EmptyLowering : SourceLowering<EmptyLowering, tensor::EmptyOp> {
  using SourceLowering::SourceLowering;

  Rows emitRows(ArrayRef<Index>) {
    return {Row::splat(b, width(), emitZero(b, elementTypeOf(op)))};
  }
};

struct ConstantLowering : SourceLowering<ConstantLowering, arith::ConstantOp> {
  using SourceLowering::SourceLowering;

  memref::GlobalOp findOrCreateGlobal(DenseElementsAttr values) const {
    Type stored = storageType(values.getElementType());
    if (stored != values.getElementType())
      values = values.mapValues(stored, [](const APInt &bit) { return bit.zext(8); });
    auto module = op->getParentOfType<ModuleOp>();
    for (auto global : module.getOps<memref::GlobalOp>())
      if (global.getInitialValueAttr() == values)
        return global;
    OpBuilder detached(op.getContext());
    auto global = memref::GlobalOp::create(
        detached, op.getLoc(), "sluice.constant", b.getStringAttr("private"),
        MemRefType::get(values.getType().getShape(), stored), values, /*constant=*/true, nullptr);
    SymbolTable(module).insert(global, module.getBody()->begin());
    return global;
  }

  Rows emitRows(ArrayRef<Index> position) {
    auto values = cast<DenseElementsAttr>(op.getValue());
    if (values.empty())
      return {Row::splat(b, width(), emitZero(b, values.getElementType()))};
    if (values.isSplat())
      return {
          Row::splat(b, width(), arith::ConstantOp::create(b, values.getSplatValue<TypedAttr>()))};
    memref::GlobalOp global = findOrCreateGlobal(values);
    Value buffer = memref::GetGlobalOp::create(b, global.getType(), global.getName());
    return {StoredRow{buffer, Indices(position), values.getElementType()}.asRow(b, width())};
  }
};

struct FromElementsLowering : SourceLowering<FromElementsLowering, tensor::FromElementsOp> {
  using SourceLowering::SourceLowering;

  Rows emitRows(ArrayRef<Index> position) {
    Indices extents = rows.shapeOf(op);
    Index first = linearize(position, ArrayRef(extents).take_front(position.size())) * width();
    return {Row(b, width(), [*this, first](Index column) {
      Value value = emitZero(b, elementTypeOf(op));
      for (auto [number, element] : llvm::enumerate(op.getElements())) {
        Value isHere = equal(first + column, static_cast<int64_t>(number)).toValue(b);
        value = b.createOrFold<arith::SelectOp>(isHere, element, value);
      }
      return value;
    })};
  }
};

} // namespace

void registerSourceRows(DialectRegistry &registry) {
  attachRowLowerings<arith::ArithDialect, ConstantLowering>(registry);
  attachRowLowerings<tensor::TensorDialect, EmptyLowering, FromElementsLowering>(registry);
}

} // namespace sluice
