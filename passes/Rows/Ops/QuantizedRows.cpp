#include "Rows/RowLowering.h"
#include "Rows/Table.h"

using namespace mlir;

namespace sluice {
namespace {

struct DequantizeLowering : RowLowering<DequantizeLowering, DequantizeOp> {
  using RowLowering::RowLowering;

  static RowCost cost(Op) { return RowCost::Free; }
  static RowAccess access(Op, OpOperand &) { return {Reach::Buffer}; }

  /// A lookup reads only some rows.
  Index bytesRead(OpOperand &operand) {
    Index whole = rows.bytesOf(operand.get()), wanted = 0;
    for (OpOperand &use : op->getUses()) {
      auto reader = dyn_cast<RowOpInterface>(use.getOwner());
      wanted = max(wanted, reader ? reader.getBytesRead(rows, use) : whole);
    }
    return min(wanted, whole);
  }

  Rows emitRows(ArrayRef<Index> position) { return {Table(rows, op).row(position[0])}; }
};

/// Each step is rounded as in PyTorch's packers.
struct QuantizeLowering : RowLowering<QuantizeLowering, QuantizeOp> {
  using RowLowering::RowLowering;

  struct Fields {
    Real scale, bias;
    /// What takes an element's distance from the bias to its code.
    Real inverse;
  };

  static RowCost cost(Op) { return RowCost::PerRow; }
  static RowAccess access(Op, OpOperand &) { return {Reach::Rows, 1}; }

  bool comesInSpans() { return true; }

  Packing packing() const { return {op.getBits()}; }
  double largestCode() const { return (1 << op.getBits()) - 1; }
  Real read(const Row &row, Index column) const {
    return Real(b, row.at(column)).to(b.getF32Type());
  }

  Fields findFields(const Row &row, Index number) const {
    Real lowest = Real::constant(b, b.getF32Type(), -infinity);
    Reals ends =
        reduceColumns(b, row.width(), {lowest, lowest}, [&](Index column, ArrayRef<Real> totals) {
          Real x = read(row, column);
          return Reals{maximum(totals[0], x), maximum(totals[1], -x)};
        });
    auto require = [&](Real first, Real second, StringRef problem) {
      emitRequire(b, (abs(first) < infinity) & (abs(second) < infinity),
                  "row {} of " + rows.nameOf({op.getTable(), "table"}) + problem, number);
    };
    auto rounded = [&](Real x) { return x.to(packing().fieldType(b)).to(x.type()); };
    require(ends[0], ends[1], " has a value that is not finite in f32");
    Real bias = rounded(-ends[1]), range = ends[0] - bias, scale = rounded(range / largestCode());
    require(scale, bias, " has values too large for its scale and bias");
    if (op.getBits() == 8)
      return {scale, bias, largestCode() / (range + 1e-8)};
    scale = select(equal(scale, 0), 1, scale);
    return {scale, bias, 1 / scale};
  }

  /// Puts `high` above the `bits` of `low`.
  Value join(Value low, Value high, int64_t bits) const {
    return arith::OrIOp::create(
        b, low, arith::ShLIOp::create(b, high, emitInteger(b, high.getType(), bits)));
  }

  Row packCodes(const Row &row, Fields fields) const {
    return {b, width(), [*this, row, fields](Index byte) {
              auto codeOf = [&](Index column) -> Value {
                Real code = Real::apply<math::RoundEvenOp>(
                    {(read(row, column) - fields.bias) * fields.inverse});
                code = select(code > 0, select(code < largestCode(), code, largestCode()), 0);
                return arith::FPToSIOp::create(b, b.getI32Type(), code);
              };
              Value codes = codeOf(byte * packing().codesPerByte());
              if (op.getBits() == 4)
                codes = join(codes, codeOf(byte * 2 + 1), 4);
              return arith::TruncIOp::create(b, b.getI8Type(), codes);
            }};
  }

  Row packFields(Fields fields, Index start) const {
    int64_t bits = 8 * packing().fieldBytes();
    auto bitsOf = [&](Real field) -> Value {
      Value word =
          arith::BitcastOp::create(b, b.getIntegerType(bits), field.to(packing().fieldType(b)));
      return arith::ExtUIOp::create(b, b.getI64Type(), word);
    };
    Value scale = bitsOf(fields.scale), both = join(scale, bitsOf(fields.bias), bits);
    return {b, width(), [&b = b, both, start](Index byte) {
              Value shifted = arith::ShRUIOp::create(b, both, toI64(b, (byte - start) * 8));
              return arith::TruncIOp::create(b, b.getI8Type(), shifted);
            }};
  }

  void emitSpans(ArrayRef<Index> position, SpanSink sink) {
    Row row = rows.keptRow(op.getTable(), position);
    Fields fields = findFields(row, position[0]);
    Index codeBytes = width() - packing().trailerBytes();
    sink(0, codeBytes, packCodes(row, fields));
    sink(codeBytes, packing().trailerBytes(), packFields(fields, codeBytes));
  }
};

struct QuantizeRowsLowering : RowLowering<QuantizeRowsLowering, QuantizeRowsOp> {
  using RowLowering::RowLowering;

  static RowCost cost(Op) { return RowCost::PerRow; }
  static RowAccess access(Op op, OpOperand &) { return {Reach::Rows, rowRankOf(op.getInput())}; }

  /// The largest element and the largest negated one. Neither is below 0, so 0 has an exact code.
  Reals findEnds(const Row &row) const {
    Real zero = Real::constant(b, b.getF32Type(), 0);
    return reduceColumns(b, row.width(), {zero, zero}, [&](Index column, ArrayRef<Real> ends) {
      Real x = row.realAt(column);
      return Reals{maximum(ends[0], x), maximum(ends[1], -x)};
    });
  }

  Rows emitRows(ArrayRef<Index> position) {
    // Just below 255, so that both ends may round outwards.
    constexpr double steps = 254.99;
    // Adding this rounds a small float to a whole number, which is then in its lowest bits.
    constexpr double rounder = 3 << 22;
    Row row = rows.keptRow(op.getInput(), position);
    Reals ends = findEnds(row);
    Real scale = (ends[0] + ends[1]) / steps;
    Real inverse = select(scale >= std::numeric_limits<float>::min(), 1 / scale, 0);
    Real origin = fma(ends[1], inverse, rounder);
    StoredRow stored = allocateScratch(b, width(), b.getI8Type());
    writeSpan(b, stored, 0, row.width(),
              {b, width(), [&](Index column) -> Value {
                 Real code = fma(row.realAt(column), inverse, origin);
                 return arith::TruncIOp::create(b, b.getI8Type(),
                                                arith::BitcastOp::create(b, b.getI32Type(), code));
               }});
    writeSpan(b, stored, row.width(), width() - row.width(),
              Row::splat(b, width(), emitZero(b, b.getI8Type())));
    Row codes = stored.asRow(b, width());
    Real zero = origin - rounder;
    Real total = sumColumns(b, row.width(), b.getF32Type(), [&](Index column, Real sum) {
      return sum + Real(b, arith::UIToFPOp::create(b, sum.type(), codes.at(column)));
    });
    total = fma(-zero, Real::fromIndex(b, total.type(), row.width()), total);
    return {codes, Row::splat(b, 1, scale), Row::splat(b, 1, zero), Row::splat(b, 1, total)};
  }
};

} // namespace

void registerQuantizedRows(DialectRegistry &registry) {
  attachRowLowerings<SluiceDialect, DequantizeLowering, QuantizeLowering, QuantizeRowsLowering>(
      registry);
}

} // namespace sluice
