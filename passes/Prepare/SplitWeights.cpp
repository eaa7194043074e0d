#include "Passes.h"
#include "Products/Contraction.h"
#include "Rows/RowOpInterface.h"
#include "Support/GraphShapes.h"
#include "Support/IdChecks.h"
#include "Support/Signature.h"

#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_SPLITWEIGHTSPASS
#include "Passes.h.inc"

namespace {

/// A result of this size is worth keeping even if its operands are smaller.
constexpr int64_t smallBytes = 64 << 10;

bool hasStaticShape(Value tensor) {
  auto type = dyn_cast<RankedTensorType>(tensor.getType());
  return type && type.hasStaticShape();
}

int64_t bytesOf(Value tensor) {
  return cast<ShapedType>(tensor.getType()).getNumElements() * elementBytes(elementTypeOf(tensor));
}

class Splitter {
public:
  explicit Splitter(func::FuncOp entry)
      : entry(entry), signature(Signature::of(entry)),
        weights(entry.getArguments().take_back(signature.numWeights)) {}

  LogicalResult run(SymbolTable &symbols) {
    for (BlockArgument weight : weights) {
      if (!hasStaticShape(weight))
        return entry.emitError("the weight '")
               << signature.names[weight.getArgNumber()] << "' must have a fixed shape";
      known[weight] = bytesOf(weight);
    }
    for (Operation &op : entry.front()) {
      if (auto product = dyn_cast<ProductOp>(op))
        pack(product);
      noteIfKnown(&op);
    }
    if (Values prepared = choosePrepared(); !prepared.empty()) {
      symbols.insert(createOpener(prepared), std::next(entry->getIterator()));
      passAsArguments(prepared);
    }
    return success();
  }

private:
  void noteIfKnown(Operation *op) {
    if (!op->hasTrait<OpTrait::ConstantLike>() &&
        !(givesTensor(op) && llvm::all_of(op->getResults(), hasStaticShape)))
      return;
    int64_t bytes = 0;
    for (Value value : readBy(op)) {
      if (!known.contains(value))
        return;
      bytes = std::min(bytes + known.at(value), sizeLimit);
    }
    for (Value result : op->getResults())
      known[result] = bytes;
  }

  /// A single column is read as it is.
  void pack(ProductOp op) {
    Value matrix = op.getRhs();
    if (!known.contains(matrix) || known.contains(op.getLhs()) || op.getBatchRank() > 0)
      return;
    int64_t columns = op.getRhs().getType().getDimSize(op.getTransposed() ? 0 : 1);
    if (columns < 2)
      return;
    Value &panels = packed[{matrix, op.getTransposedAttr()}];
    if (!panels) {
      Emitter b(op.getLoc(), op);
      panels = PackPanelsOp::create(b, matrix, op.getTransposed());
      noteIfKnown(panels.getDefiningOp());
    }
    op.getRhsMutable().assign(panels);
    op.setTransposed(false);
    op.setPackedColumns(columns);
  }

  bool isWorthKeeping(Value tensor) const {
    auto op = tensor.getDefiningOp<RowOpInterface>();
    if (!op || isa<PackPanelsOp>(*op))
      return op;
    int64_t sources = known.at(tensor);
    if (sources == 0 || isa<DequantizeOp>(*op) || bytesOf(tensor) > std::max(sources, smallBytes))
      return false;
    std::optional<Read> source = asTransposition(tensor);
    return op.getRowCost() != RowCost::Free || (source && !llvm::is_sorted(loopsOf(*source)));
  }

  /// The last values, of those that are worth it, on each path from a weight to the rest.
  Values choosePrepared() {
    DenseSet<Value> needed;
    Values prepared;
    for (Operation &op : llvm::reverse(entry.front())) {
      bool stays = op.getNumResults() == 0 || !known.contains(op.getResult(0));
      for (Value result : op.getResults()) {
        if (stays || !needed.contains(result))
          continue;
        if (isWorthKeeping(result))
          prepared.push_back(result);
        else
          stays = true;
      }
      if (stays)
        needed.insert_range(readBy(&op));
    }
    // They lie in memory in this order, so a product prefetches the start of the next one's matrix.
    std::ranges::reverse(prepared);
    return prepared;
  }

  /// After the weight, if that is what it is made from.
  StringRef nameOf(Value prepared) const {
    auto weight = dyn_cast<BlockArgument>(prepared.getDefiningOp()->getOperand(0));
    StringRef source = weight ? signature.names[weight.getArgNumber()] : "weights";
    return StringAttr::get(prepared.getContext(), "prepared " + source);
  }

  func::FuncOp createOpener(ValueRange prepared) {
    Emitter b(entry.getLoc(), entry.getContext());
    Signature own;
    own.numInputs = weights.size();
    own.names.assign(ArrayRef(signature.names).slice(signature.firstWeight(), weights.size()));
    llvm::append_range(own.types,
                       llvm::concat<Type>(ValueRange(weights).getTypes(), prepared.getTypes()));
    for (Value each : prepared)
      own.names.push_back(nameOf(each));
    auto opener = func::FuncOp::create(
        b, (entry.getName() + ".open").str(),
        b.getFunctionType(ValueRange(weights).getTypes(), prepared.getTypes()));
    own.recordOn(opener);
    setBadIds(opener, badIdsIn(entry));
    b.setInsertionPointToStart(opener.addEntryBlock());
    IRMapping copies;
    copies.map(weights, opener.getArguments());
    for (Operation &op : entry.front())
      if (op.getNumResults() > 0 && known.contains(op.getResult(0)))
        b.clone(op, copies);
    func::ReturnOp::create(
        b, llvm::map_to_vector(prepared, [&](Value each) { return copies.lookup(each); }));
    dropDeadOps(opener);
    return opener;
  }

  void passAsArguments(ValueRange prepared) {
    for (Value value : prepared) {
      signature.names.insert(signature.names.begin() + signature.numInputs, nameOf(value));
      signature.types.insert(signature.types.begin() + signature.numInputs++, value.getType());
      value.replaceAllUsesWith(entry.front().addArgument(value.getType(), value.getLoc()));
    }
    signature.numPrepared = prepared.size();
    signature.recordOn(entry);
    entry.setType(FunctionType::get(entry.getContext(), entry.front().getArgumentTypes(),
                                    entry.getResultTypes()));
    dropDeadOps(entry);
  }

  static void dropDeadOps(func::FuncOp function) {
    IRRewriter rewriter(function.getContext());
    (void)runRegionDCE(rewriter, function.getBody());
  }

  func::FuncOp entry;
  Signature signature;
  SmallVector<BlockArgument> weights;
  /// What follows from weights and constants alone, with the bytes of those weights.
  DenseMap<Value, int64_t> known;
  DenseMap<std::pair<Value, Attribute>, Value> packed;
};

struct SplitWeightsPass : impl::SplitWeightsPassBase<SplitWeightsPass> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    for (auto entry : llvm::to_vector(getOperation().getOps<func::FuncOp>()))
      if (Signature::of(entry).numWeights > 0 && failed(Splitter(entry).run(symbols)))
        return signalPassFailure();
  }
};

} // namespace
} // namespace sluice
