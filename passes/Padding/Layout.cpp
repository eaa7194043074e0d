#include "Padding/Layout.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace sluice {

EqualExtents::EqualExtents(func::FuncOp function) : context(function.getContext()) {
  Emitter b(function.getLoc(), context);
  for (auto check : function.getOps<RequireOp>())
    if (auto test = check.getCondition().getDefiningOp<arith::CmpIOp>();
        test && test.getPredicate() == arith::CmpIPredicate::eq)
      note({b, test.getLhs()}, {b, test.getRhs()});
}

const void *EqualExtents::keyOf(Index extent) const {
  Builder builder(context);
  return extent.toFoldResult(builder).getOpaqueValue();
}

void EqualExtents::note(Index first, Index second) {
  classes.unionSets(keyOf(first), keyOf(second));
}

bool EqualExtents::operator()(Index first, Index second) const {
  return classes.isEquivalent(keyOf(first), keyOf(second));
}

static bool isOther(const Factor &factor) { return factor.kind == Factor::Other; }

/// Joins neighbouring fixed factors, and gives none for an axis without the batch or the tokens.
static Factors simplified(ArrayRef<Factor> factors) {
  auto isFixed = [](const Factor &factor) { return isOther(factor) && factor.extent.constant(); };
  Factors kept;
  for (const Factor &factor : factors)
    if (isFixed(factor) && !kept.empty() && isFixed(kept.back()))
      kept.back().extent = kept.back().extent * factor.extent;
    else if (!isOther(factor) || !factor.extent.is(1))
      kept.push_back(factor);
  return llvm::all_of(kept, isOther) ? Factors() : kept;
}

int64_t Layout::axisOf(Factor::Kind kind) const {
  auto hasIt = [&](const Factors &axis) { return llvm::is_contained(axis, Factor{kind, 0}); };
  return llvm::find_if(*this, hasIt) - begin();
}

bool Layout::isPlain() const {
  return llvm::all_of(*this, [](const Factors &axis) { return axis.size() <= 1; });
}

bool Layout::isFreeFrom(int64_t firstAxis) const {
  return std::max(axisOf(Factor::Batch), axisOf(Factor::Token)) < firstAxis;
}

Layout Layout::joined(ArrayRef<ReassociationIndices> groups, ArrayRef<Index> shape) const {
  Layout result;
  for (const ReassociationIndices &group : groups) {
    Factors all;
    for (int64_t axis : group)
      all.append((*this)[axis].empty() ? Factors{{Factor::Other, shape[axis]}} : (*this)[axis]);
    result.push_back(simplified(all));
  }
  return result;
}

/// Takes an axis of this extent off the front of `factors`.
static std::optional<Factors> takeFront(Factors &factors, Index extent,
                                        const EqualExtents &areEqual) {
  if (!factors.empty() && areEqual(factors.front().extent, extent)) {
    Factors taken{factors.front()};
    factors.erase(factors.begin());
    return simplified(taken);
  }
  if (extent.is(1))
    return Factors();
  if (factors.empty() || !isOther(factors.front()) || !extent.constant() ||
      !factors.front().extent.constant() || !(factors.front().extent % extent).is(0))
    return std::nullopt;
  factors.front().extent = factors.front().extent / extent;
  return Factors();
}

std::optional<Layout> Layout::split(ArrayRef<ReassociationIndices> groups, ArrayRef<Index> shape,
                                    const EqualExtents &areEqual) const {
  Layout result(shape.size());
  for (auto [own, group] : llvm::zip(*this, groups)) {
    Factors rest = own;
    ReassociationIndices axes = group;
    // Axes are matched from the front and then from the back. The one that is left has the rest.
    for (int direction = 0; direction < 2 && !own.empty(); ++direction) {
      while (axes.size() > 1) {
        std::optional<Factors> taken = takeFront(rest, shape[axes.front()], areEqual);
        if (!taken)
          break;
        result[axes.front()] = *taken;
        axes.erase(axes.begin());
      }
      std::ranges::reverse(rest);
      std::ranges::reverse(axes);
    }
    if (axes.size() > 1 && !simplified(rest).empty())
      return std::nullopt;
    result[axes.front()] = simplified(rest);
  }
  return result;
}

} // namespace sluice
