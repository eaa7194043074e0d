#include "Products/Contraction.h"
#include "Prepare/Formula.h"
#include "Support/GraphShapes.h"
#include "Support/Signature.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace sluice {

static Value skipWidening(Value scalar) {
  while (auto wider = scalar.getDefiningOp<arith::ExtFOp>())
    scalar = wider.getIn();
  return scalar;
}

static bool addsProduct(Block &body) {
  Operation *step = body.getTerminator()->getOperand(0).getDefiningOp(), *product = step;
  Value total = body.getArgument(2);
  if (isa_and_present<arith::AddFOp>(step) && llvm::is_contained(step->getOperands(), total))
    product = step->getOperand(step->getOperand(0) == total ? 1 : 0).getDefiningOp<arith::MulFOp>();
  else if (!isa_and_present<math::FmaOp>(step) || step->getOperand(2) != total)
    return false;
  if (!product)
    return false;
  std::array factors{skipWidening(product->getOperand(0)), skipWidening(product->getOperand(1))};
  return llvm::is_contained(factors, body.getArgument(0)) &&
         llvm::is_contained(factors, body.getArgument(1));
}

static Read readOf(linalg::GenericOp op, unsigned number) {
  OpOperand &operand = op->getOpOperand(number);
  return {operand.get(), op.getMatchingIndexingMap(&operand).getResults()};
}

std::optional<Contraction> Contraction::of(linalg::GenericOp op) {
  if (op.getNumDpsInputs() != 2 || op.getNumResults() != 1 ||
      !llvm::all_of(op->getOperands(), isTensor) || !addsProduct(*op.getBody()))
    return std::nullopt;
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  for (auto [number, map] : llvm::enumerate(maps))
    if (!map.isProjectedPermutation(/*allowZeroInResults=*/number < 2))
      return std::nullopt;
  for (unsigned loop = 0; loop < op.getNumLoops(); ++loop)
    if (llvm::count_if(maps, [&](AffineMap map) { return map.isFunctionOfDim(loop); }) < 2)
      return std::nullopt;
  if (maps[2].isPermutation())
    return std::nullopt;
  return Contraction{{readOf(op, 0), readOf(op, 1)}, readOf(op, 2), op.getNumLoops()};
}

Indices Contraction::findLoops(GraphBuilder &graph) const {
  Indices loops(numLoops);
  for (const Read &read : {factors[0], factors[1], initial})
    for (auto [position, extent] : llvm::zip(read.index, graph.shapeOf(read.tensor)))
      if (auto loop = dyn_cast<AffineDimExpr>(position);
          loop && !loops[loop.getPosition()].constant())
        loops[loop.getPosition()] = extent;
  return loops;
}

Value multiplyBytes(Emitter &b, Value word, ValueRange codes) {
  Type type = word.getType();
  Value sum = emitZero(b, type);
  for (int64_t byte = 0; byte < codesPerWord; ++byte) {
    Value top = arith::ShLIOp::create(b, word, emitInteger(b, type, 24 - 8 * byte));
    Value weight = arith::ShRSIOp::create(b, top, emitInteger(b, type, 24));
    Value code = arith::ExtUIOp::create(b, type, codes[byte]);
    sum = arith::AddIOp::create(b, sum, arith::MulIOp::create(b, code, weight));
  }
  return sum;
}

bool isZero(Value tensor) {
  std::optional<Formula> formula = Formula::of({uncast(tensor), Read(tensor).index});
  Attribute constant = formula ? formula->asConstant() : nullptr;
  return matchPattern(uncast(tensor), m_PosZeroFloat()) ||
         (constant && matchPattern(constant, m_PosZeroFloat()));
}

Axes loopsOf(const Read &read) {
  Axes loops;
  for (AffineExpr position : read.index)
    if (auto loop = dyn_cast<AffineDimExpr>(position))
      loops.push_back(loop.getPosition());
  return loops;
}

Read renumber(const Read &read, ArrayRef<int64_t> loops) {
  Axes axes;
  for (AffineExpr position : read.index) {
    auto loop = dyn_cast<AffineDimExpr>(position);
    axes.push_back(loop ? llvm::find(loops, loop.getPosition()) - loops.begin() : -1);
  }
  return {read.tensor, axes};
}

Indices extentsOf(ArrayRef<int64_t> loops, ArrayRef<Index> all) {
  return llvm::map_to_vector<4>(loops, [&](int64_t loop) { return all[loop]; });
}

std::optional<Read> asTransposition(Value tensor) {
  auto op = tensor.getDefiningOp<linalg::GenericOp>();
  if (!op || op.getNumDpsInputs() != 1 || op.getNumResults() != 1 || !isTensor(op->getOperand(0)) ||
      !llvm::all_of(op.getIndexingMapsArray(), std::mem_fn(&AffineMap::isPermutation)) ||
      skipWidening(op.getBody()->getTerminator()->getOperand(0)) != op.getBody()->getArgument(0))
    return std::nullopt;
  return renumber(readOf(op, 0), loopsOf(readOf(op, 1)));
}

} // namespace sluice
