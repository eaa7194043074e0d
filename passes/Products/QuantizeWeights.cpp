#include "Passes.h"
#include "Support/GraphBuilder.h"
#include "Support/Signature.h"

#include "mlir/Transforms/RegionUtils.h"
#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_QUANTIZEWEIGHTSPASS
#include "Passes.h.inc"

namespace {

constexpr Packing packing{8};
/// Smaller weights stay floats: they would lose accuracy, and gain little room or speed.
constexpr int64_t leastTableWidth = 8, leastMatrixExtent = 16;
/// A deeper sum of products of bytes could overflow an i32.
constexpr int64_t mostDepth = 1 << 16;
/// A weight's codes are unsigned. Less this, they are the signed bytes that a product takes.
constexpr int64_t middleCode = 128;

/// A product's matrix that is a weight, or some of its columns.
struct Matrix {
  static std::optional<Matrix> of(ProductOp op) {
    if (op.getBatchRank() > 0 || elementTypeOf(op).isF64())
      return std::nullopt;
    Matrix found{op, {}, op.getTransposed() ? 0 : 1, 0, 0};
    Value source = uncast(op.getRhs());
    auto type = cast<ShapedType>(source.getType());
    if (auto slice = source.getDefiningOp<tensor::ExtractSliceOp>()) {
      source = uncast(slice.getSource());
      found.first = slice.getStaticOffsets()[found.axis];
      if (!slice.hasUnitStride() || rankOf(source) != 2 ||
          type.getDimSize(1 - found.axis) != slice.getSourceType().getDimSize(1 - found.axis))
        return std::nullopt;
    }
    found.weight = dyn_cast<BlockArgument>(source);
    found.count = type.getDimSize(found.axis);
    int64_t depth = type.getDimSize(1 - found.axis);
    bool suits = found.weight && found.first >= 0 && depth <= mostDepth &&
                 std::min(depth, found.count) >= leastMatrixExtent;
    return suits ? std::optional(found) : std::nullopt;
  }

  ProductOp product;
  BlockArgument weight;
  /// The product's columns lie along this axis of the weight.
  int64_t axis, first, count;
};

ValueRange tablesOf(Operation *op) {
  if (auto collection = dyn_cast<EmbeddingBagCollectionOp>(op))
    return collection.getTables();
  return isa<EmbeddingOp, EmbeddingBagOp>(op) ? op->getOperands().take_front() : ValueRange();
}

/// What the integer product needs of packed rows. All of it is worked out when a model is opened.
class PackedMatrix {
public:
  PackedMatrix(GraphBuilder &graph, const Matrix &matrix)
      : graph(graph), b(graph.b), count(matrix.count),
        depth(graph.shapeOf(matrix.weight)[1] - packing.trailerBytes()),
        packed(graph.slice(matrix.weight, 0, matrix.first, count)) {}

  /// Signed codes, four in each word, and zeros after a row's last.
  Value words() {
    Index length = divideCeil(depth, codesPerWord);
    return graph.map({count, length}, readWord(b.getAffineDimExpr(1) * codesPerWord),
                     [&](const Elements &at) {
                       return joinBytes([&](int64_t byte) -> Value {
                         Value flipped = arith::XOrIOp::create(
                             b, at.value(byte), emitInteger(b, b.getI8Type(), -middleCode));
                         Condition exists = at.position(1) * codesPerWord + byte < depth;
                         return arith::SelectOp::create(b, exists.toValue(b), flipped,
                                                        emitZero(b, b.getI8Type()));
                       });
                     });
  }

  Value scales() { return field(0); }
  /// For the signed codes.
  Value biases() {
    return graph.map({scales(), field(1)},
                     [](const Elements &at) { return fma(at[0], middleCode, at[1]); });
  }

  /// The sum of each row's signed codes, which f32 holds exactly.
  Value totals() {
    Value codes = graph.map({graph.slice(packed, 1, 0, depth)}, [&](const Elements &at) {
      return arith::UIToFPOp::create(b, b.getF32Type(), at.value(0));
    });
    Value sums = graph.dropAxes(graph.reduce(Reduction::Sum, codes, 1), 1);
    return graph.map({sums}, [&](const Elements &at) {
      return at[0] - static_cast<double>(middleCode * *depth.constant());
    });
  }

private:
  SmallVector<Read> readWord(AffineExpr column) {
    return llvm::map_to_vector(llvm::seq(codesPerWord), [&](int64_t byte) {
      return Read(packed, {b.getAffineDimExpr(0), column + byte});
    });
  }

  Value joinBytes(function_ref<Value(int64_t)> byteAt) {
    Value word = emitZero(b, b.getI32Type());
    for (int64_t byte = 0; byte < codesPerWord; ++byte) {
      Value wide = arith::ExtUIOp::create(b, word.getType(), byteAt(byte));
      Value placed = arith::ShLIOp::create(b, wide, emitInteger(b, word.getType(), 8 * byte));
      word = arith::OrIOp::create(b, word, placed);
    }
    return word;
  }

  Value field(int64_t number) {
    int64_t column = *depth.constant() + number * packing.fieldBytes();
    return graph.map(
        Index(count), readWord(b.getAffineConstantExpr(column)), [&](const Elements &at) {
          return arith::BitcastOp::create(b, b.getF32Type(),
                                          joinBytes([&](int64_t byte) { return at.value(byte); }));
        });
  }

  GraphBuilder &graph;
  Emitter &b;
  int64_t count;
  Index depth;
  Value packed;
};

/// With `x = s * (q - z)` and `w = t * c + u`, the sum of `x * w` is
/// `s * (t * (sum(q * c) - z * sum(c)) + u * sum(q - z))`.
void multiplyInIntegers(Matrix matrix) {
  ProductOp op = matrix.product;
  Emitter b(op.getLoc(), op);
  GraphBuilder graph(b);
  PackedMatrix weights(graph, matrix);
  auto rows = QuantizeRowsOp::create(b, op.getLhs());
  Value sums = ProductOp::create(b, rows.getCodes(), weights.words(), /*transposed=*/true, nullptr);
  Axes column{rankOf(op) - 1};
  SmallVector<Read> reads{sums, rows.getScale(), rows.getZero(), rows.getTotal()};
  for (Value ofColumns : {weights.scales(), weights.totals(), weights.biases()})
    reads.emplace_back(ofColumns, column);
  Value result = graph.map(reads, [&](const Elements &at) {
    Real sum(b, arith::SIToFPOp::create(b, b.getF32Type(), at.value(0)));
    Real centred = fma(-at[2], at[5], sum);
    return fma(at[4], centred, at[6] * at[3]) * at[1];
  });
  op.replaceAllUsesWith(graph.fit(result, op.getType()));
  op.erase();
}

/// Gives the argument a packed row for each position along `axis`, and its readers the floats.
void packArgument(BlockArgument weight, int64_t axis, Signature &signature) {
  auto b = Emitter::atBlockBegin(weight.getLoc(), weight.getOwner());
  GraphBuilder graph(b);
  auto type = cast<RankedTensorType>(weight.getType());
  auto readers = llvm::to_vector(llvm::make_pointer_range(weight.getUses()));
  auto packed = type.clone(
      {type.getDimSize(axis), type.getDimSize(1 - axis) + packing.trailerBytes()}, b.getI8Type());
  weight.setType(packed);
  StringRef &name = signature.names[weight.getArgNumber()];
  b.setLoc(NameLoc::get(b.getStringAttr(name), b.getLoc()));
  Value floats = DequantizeOp::create(b, weight, packing.bits);
  if (axis == 1) {
    floats = graph.copy({type.getDimSize(0), type.getDimSize(1)}, Read(floats, Axes{1, 0}));
    name = b.getStringAttr(name + Signature::transposedSuffix);
    signature.transposed.push_back(name);
  }
  floats = graph.fit(floats, type);
  for (OpOperand *reader : readers)
    reader->set(floats);
  signature.types[weight.getArgNumber()] = packed.clone(b.getIntegerType(8, /*isSigned=*/false));
  signature.packedBits[name] = packing.bits;
}

struct QuantizeWeightsPass : impl::QuantizeWeightsPassBase<QuantizeWeightsPass> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp entry = getOperation();
    Signature signature = Signature::of(entry);
    llvm::StringSet<> names(llvm::from_range, signature.names);
    auto mayPack = [&](BlockArgument argument) {
      return argument && argument.getArgNumber() >= signature.firstWeight() &&
             !names.contains(
                 (signature.names[argument.getArgNumber()] + Signature::transposedSuffix).str()) &&
             cast<ShapedType>(argument.getType()).hasStaticShape() &&
             isa<Float16Type, BFloat16Type, Float32Type>(elementTypeOf(argument));
    };
    // The axis along which each weight gets its rows. A table has the first say.
    llvm::MapVector<BlockArgument, int64_t> axes;
    for (Operation &op : entry.front())
      for (Value table : tablesOf(&op))
        if (auto weight = dyn_cast<BlockArgument>(uncast(table));
            mayPack(weight) && cast<ShapedType>(weight.getType()).getDimSize(1) >= leastTableWidth)
          axes.try_emplace(weight, 0);
    SmallVector<Matrix> matrices;
    for (auto op : entry.getOps<ProductOp>())
      if (std::optional<Matrix> found = Matrix::of(op);
          found && mayPack(found->weight) &&
          axes.try_emplace(found->weight, found->axis).first->second == found->axis)
        matrices.push_back(*found);
    if (axes.empty()) {
      entry.emitError("'") << entry.getName() << "' has no weight to store in 8 bits: that takes a "
                           << "table, or the right side of a product, of 16 or more columns and "
                           << "not in f64";
      return signalPassFailure();
    }

    for (auto [weight, axis] : axes)
      packArgument(weight, axis, signature);
    llvm::for_each(matrices, multiplyInIntegers);
    if (!bindsWeights)
      signature.numWeights = 0;
    signature.recordOn(entry);
    entry.setType(
        FunctionType::get(&getContext(), entry.front().getArgumentTypes(), entry.getResultTypes()));
    IRRewriter rewriter(&getContext());
    (void)runRegionDCE(rewriter, entry.getBody());
  }
};

} // namespace
} // namespace sluice
