#include "Passes.h"
#include "Prepare/Raise.h"
#include "Prepare/Triangles.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_FINDTRIANGLESPASS
#include "Passes.h.inc"

namespace {

bool isPlainZero(const Formula &formula) {
  Attribute constant = formula.asConstant();
  return isZero(constant) && !matchPattern(constant, m_NegZeroFloat());
}

Value raiseTriangle(GraphBuilder &graph, linalg::GenericOp root) {
  Read own(root.getResult(0));
  std::optional<Formula> formula = Formula::of({own.tensor, own.index});
  std::optional<Choice> choice = formula ? Choice::of(*formula) : std::nullopt;
  if (!choice || own.index.size() < 2)
    return nullptr;
  bool hides = isPlainZero(choice->ifTrue);
  std::optional<Formula::Element> kept = (hides ? choice->ifFalse : choice->ifTrue).asElement();
  if (!kept || kept->index != own.index || !(hides || isPlainZero(choice->ifFalse)))
    return nullptr;
  std::optional<Triangle> triangle = TriangleMatcher(graph.b, own.index.end()[-2], own.index.back())
                                         .matchCondition(choice->condition);
  if (!triangle)
    return nullptr;
  if (triangle->isLower != hides)
    return TrilOp::create(graph.b, kept->tensor, triangle->diagonal.toValue(graph.b), 0);
  Index diagonal = min(triangle->diagonal, sizeLimit) + 1;
  return TriuOp::create(graph.b, kept->tensor, diagonal.toValue(graph.b), 0);
}

struct FindTrianglesPass : impl::FindTrianglesPassBase<FindTrianglesPass> {
  void runOnOperation() override { raiseGenerics(getOperation(), raiseTriangle); }
};

} // namespace
} // namespace sluice
