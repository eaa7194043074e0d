#include "Gradient/Backward.h"
#include "Gradient/Derivatives.h"
#include "Passes.h"
#include "Support/EntrySize.h"
#include "Support/GraphShapes.h"
#include "Support/IdChecks.h"
#include "Support/Signature.h"

#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_DIFFERENTIATEPASS
#include "Passes.h.inc"

namespace {

bool isReal(Value value) { return isa<FloatType>(getElementTypeOrSelf(value)); }

/// Arithmetic on scalars, outside any tensor op.
LogicalResult differentiateScalarOp(Backward &backward, Operation *op) {
  if (op->getNumResults() != 1 || givesTensor(op))
    return emitMissingRule(op);
  Value grad = backward.gradOf(op->getResult(0));
  for (Value operand : SetVector<Value>(llvm::from_range, op->getOperands())) {
    if (!backward.wants(operand))
      continue;
    FailureOr<Real> found;
    backward.add(operand, backward.graph.map({grad}, [&](const Elements &at) {
      ScalarGradients scalars(backward.b, {op->getIterator(), std::next(op->getIterator())}, {});
      scalars.add(op->getResult(0), at[0]);
      found = scalars.propagateTo(operand);
      return found.value_or(at[0]);
    }));
    if (failed(found))
      return failure();
  }
  return success();
}

/// Turns a copy of an entry into its backward function.
class Differentiator {
public:
  explicit Differentiator(func::FuncOp function)
      : function(function), body(function.front()), exit(body.getTerminator()),
        b(function.getLoc(), exit), shapes(b, GraphShapes::Checks::AlreadyEmitted),
        forward(Signature::of(function)), signature(forward), backward(b, active) {
    signature.names.truncate(forward.numInputs);
    signature.types.truncate(forward.numInputs);
    // The forward call has already updated arguments in place and counted bad ids, so the backward
    // function does neither.
    signature.inOut.clear();
    if (badIdsIn(function) != BadIds::Error)
      setBadIds(function, BadIds::Skip);
  }

  /// False if no result has a gradient for these arguments.
  FailureOr<bool> run(ArrayRef<unsigned> positions) {
    for (unsigned position : positions) {
      Value argument = body.getArgument(position);
      if (!isReal(argument) || isShapeOnly(forward.types[position]))
        return LogicalResult(emitError(argument.getLoc(), "'")
                             << forward.names[position] << "' has no gradient, since it has type "
                             << forward.types[position]);
      active.insert(argument);
    }
    if (failed(shapes.resolve(function)))
      return failure();
    SmallVector<Operation *> ops = findActiveOps();
    b.setInsertionPoint(exit);
    b.setLoc(function.getLoc());
    for (OpOperand &result : exit->getOpOperands())
      if (active.contains(result.get()))
        addIncomingGradient(result);
    if (signature.names.size() == forward.numInputs)
      return false;
    signature.numInputs = signature.names.size();

    for (Operation *op : llvm::reverse(ops)) {
      if (llvm::none_of(op->getResults(), [&](Value each) { return backward.hasGradient(each); }))
        continue;
      b.setLoc(op->getLoc());
      auto ruled = dyn_cast<GradientOpInterface>(op);
      if (failed(ruled ? ruled.addGradients(backward) : differentiateScalarOp(backward, op)))
        return failure();
    }
    b.setLoc(function.getLoc());
    exit->setOperands({});
    for (unsigned position : positions)
      returnGradient(position);
    function.setType(b.getFunctionType(body.getArgumentTypes(), exit->getOperandTypes()));
    signature.recordOn(function);
    IRRewriter rewriter(function.getContext());
    (void)runRegionDCE(rewriter, function.getBody());
    return true;
  }

private:
  SmallVector<Operation *> findActiveOps() {
    SmallVector<Operation *> ops;
    for (Operation &op : body.without_terminator()) {
      auto ruled = dyn_cast<GradientOpInterface>(op);
      // A destination that is only overwritten lends nothing but its shape.
      auto isUnread = [&](OpOperand &use) {
        auto structured = dyn_cast<linalg::LinalgOp>(use.getOwner());
        return structured && !structured.payloadUsesValueFromOperand(&use);
      };
      auto isActive = [&](Value value) {
        return active.contains(value) && llvm::any_of(value.getUses(), [&](OpOperand &use) {
                 return op.isAncestor(use.getOwner()) && !isUnread(use);
               });
      };
      if (!readsAny(&op, isActive))
        continue;
      ops.push_back(&op);
      for (OpResult result : op.getResults())
        if (isReal(result) && (!ruled || ruled.carriesGradient(result)))
          active.insert(result);
    }
    return ops;
  }

  StringRef addToSignature(const Twine &wanted, Type type) {
    std::string name = wanted.str();
    while (llvm::is_contained(signature.names, name))
      name += "_";
    signature.types.push_back(type);
    return signature.names.emplace_back(b.getStringAttr(name).getValue());
  }

  void addIncomingGradient(OpOperand &result) {
    Indices extents = shapes.shapeOf(result.get());
    auto type = RankedTensorType::get(staticShape(extents), elementTypeOf(result.get()));
    StringRef resultName = forward.names[forward.numInputs + result.getOperandNumber()];
    StringRef name = addToSignature(resultName + gradientSuffix, type);
    Value grad = body.addArgument(type, function.getLoc());
    for (auto [axis, own, wanted] : llvm::enumerate(backward.graph.shapeOf(grad), extents))
      emitRequire(b, equal(own, wanted),
                  "dimension " + Twine(axis) + " of '" + name + "' is {}, but that of '" +
                      resultName + "' is {}",
                  {own, wanted});
    backward.add(result.get(), grad);
  }

  void returnGradient(unsigned position) {
    Value argument = body.getArgument(position);
    Values grads = backward.sparseGradOf(argument);
    SmallVector<StringRef> endings{"_rows", "_values", "_count"};
    if (grads.empty()) {
      grads = {backward.gradOf(argument)};
      endings = {""};
    }
    for (auto [grad, ending] : llvm::zip_equal(grads, endings))
      addToSignature(forward.names[position] + gradientSuffix + ending, grad.getType());
    exit->insertOperands(exit->getNumOperands(), grads);
  }

  func::FuncOp function;
  Block &body;
  Operation *exit;
  Emitter b;
  GraphShapes shapes;
  Signature forward, signature;
  DenseSet<Value> active;
  Backward backward;
};

struct DifferentiatePass : impl::DifferentiatePassBase<DifferentiatePass> {
  using Base::Base;

  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    SetVector<StringRef> wanted;
    for (StringRef name : arguments)
      wanted.insert(name.ltrim('%'));
    // For each requested argument name: an entry that has that argument, or null once some entry
    // has produced a gradient for it.
    llvm::StringMap<func::FuncOp> barren;
    for (auto entry : llvm::to_vector(getOperation().getOps<func::FuncOp>())) {
      Signature signature = Signature::of(entry);
      SmallVector<unsigned> positions;
      for (StringRef name : wanted)
        if (size_t position = llvm::find(signature.names, name) - signature.names.begin();
            position < signature.numInputs)
          positions.push_back(position);
      FailureOr<bool> isMade = positions.empty() ? false : differentiate(entry, positions, symbols);
      if (failed(isMade))
        return signalPassFailure();
      for (unsigned position : positions)
        if (auto own = barren.try_emplace(signature.names[position], entry).first; *isMade)
          own->second = nullptr;
    }
    for (StringRef name : wanted) {
      if (!barren.contains(name))
        emitError(UnknownLoc::get(&getContext()), "a gradient is asked for '")
            << name << "', which names no argument of the graph";
      else if (func::FuncOp entry = barren.lookup(name))
        entry.emitError("no result of '")
            << entry.getName() << "' has a gradient for '" << name << "'";
      else
        continue;
      return signalPassFailure();
    }
  }

  static FailureOr<bool> differentiate(func::FuncOp entry, ArrayRef<unsigned> positions,
                                       SymbolTable &symbols) {
    std::string name = (entry.getName() + backwardSuffix).str();
    if (Operation *taken = symbols.lookup(name))
      return LogicalResult(taken->emitError("the name '")
                           << name << "' is needed for a backward function");
    func::FuncOp copy = entry.clone();
    copy.setName(name);
    symbols.insert(copy, std::next(entry->getIterator()));
    FailureOr<bool> isMade = Differentiator(copy).run(positions);
    if (!isMade.value_or(false))
      symbols.erase(copy);
    else if (failed(checkEntrySize(copy)))
      return failure();
    return isMade;
  }
};

} // namespace
} // namespace sluice
