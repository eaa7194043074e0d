// What the gradient of a collection must know about each id.
#include "Rows/LookupList.h"
#include "Rows/Offsets.h"
#include "Rows/RowLowering.h"
#include "Rows/Table.h"

using namespace mlir;

namespace sluice {
namespace {

struct ListLookupsLowering : RowLowering<ListLookupsLowering, ListLookupsOp> {
  using RowLowering::RowLowering;

  static RowCost cost(Op) { return RowCost::Whole; }
  static RowAccess access(Op, OpOperand &) { return {Reach::Repeated}; }

  Index bytesRead(OpOperand &operand) {
    return operand.getOperandNumber() < op.getTables().size() ? 0 : rows.bytesOf(operand.get());
  }

  Offsets offsets() const { return {rows, op.getOffsets(), op.getIds(), /*includesLast=*/true}; }

  void emitPrologue() { offsets().checkEnds(); }

  void emitKernels(KernelBuilder &kernels) {
    Indices heights, means;
    std::vector<std::string> names;
    for (auto [feature, table] : llvm::enumerate(tablesOfFeatures(op))) {
      Table each(rows, op.getTables()[table]);
      heights.push_back(each.height());
      names.push_back(each.name());
      means.emplace_back(modeOfFeature(op.getModes(), feature) == BagMode::Mean ? 1 : 0);
    }
    LookupList list(rows, op);
    Buffer keys = kernels.bufferFor(op.getKeys()), places = kernels.bufferFor(op.getPlaces());
    Buffer shares = kernels.bufferFor(op.getShares());
    Index features = std::ssize(heights), samples = offsets().numBags() / features;
    kernels.launchSerial({features, samples}, kernels.groupBytes(), [&](ArrayRef<Index> bag) {
      Index feature = bag[0], height = pick(b, feature, heights);
      Index firstKey = list.keyOf(feature, 0), place = list.placeOf(bag[1], feature);
      auto [begin, end] = offsets().find(feature * samples + bag[1]);
      Index members = emitFold(b, begin, end, 0, [&](Index slot, Index count) {
        Index id = rows.integer(op.getIds(), slot);
        Condition isKept = true;
        if (badIdsIn(op) == BadIds::Error)
          requireIdInTable(b, id, slot, rows.nameOf({op.getIds(), "ids"}), height,
                           rows.standIns.addName(feature, names));
        else
          isKept = inRange(id, height);
        keys.store(slot, select(isKept, firstKey + id, -1));
        places.store(slot, place);
        return count + select(isKept, 1, 0);
      });
      if (!hasMean(op.getModes()))
        return;
      Index divisor = select(pick(b, feature, means) > 0, max(members, 1), 1);
      Real share = 1 / Real::fromIndex(b, elementTypeOf(op.getShares()), divisor);
      emitFor(b, begin, end, [&](Index slot) { shares.store(slot, share); });
    });
  }
};

struct LookupDotsLowering : RowLowering<LookupDotsLowering, LookupDotsOp> {
  using RowLowering::RowLowering;

  static RowCost cost(Op) { return RowCost::Whole; }
  static RowAccess access(Op op, OpOperand &operand) {
    return {operand.getOperandNumber() < op.getTables().size() ? Reach::Repeated : Reach::Buffer};
  }

  Real dot(const Row &row, std::pair<Index, Index> bag) const {
    Type type = elementTypeOf(op);
    Row grad = rows.row(op.getGrad(), bag.first).shifted(bag.second, row.width());
    return sumColumns(b, row.width(), type, [&](Index column, Real total) {
      Real x = Real(b, row.at(column)).to(type);
      return fma(x, Real(b, grad.at(column)).to(type), total);
    });
  }

  void emitKernels(KernelBuilder &kernels) {
    LookupList list(rows, op);
    Buffer dots = kernels.bufferFor(op);
    for (const PartClass &each : list.classifyTables()) {
      auto tables = each.map([&](int64_t number) { return op.getTables()[number]; });
      Index bytes = saturatingProduct({width(), Table(rows, tables[0]).rowBytes() + 8, 2});
      kernels.launch(width(), bytes, [&](ArrayRef<Index> slot) {
        rows.markGuarded();
        Index key = rows.integer(op.getKeys(), slot[0]);
        emitWhen(b, key < 0, [&] { dots.store(slot, emitZero(b, elementTypeOf(op))); });
        LookupList::Found found = list.findTable(each, key);
        emitWhen(b, found.isInClass, [&] {
          Row row = Table::pick(rows, found.member, tables).keptRow(key - found.firstKey);
          dots.store(slot, dot(row, list.findBag(rows.integer(op.getPlaces(), slot[0]))));
        });
      });
    }
  }
};

} // namespace

void registerLookupListRows(DialectRegistry &registry) {
  attachRowLowerings<SluiceDialect, ListLookupsLowering, LookupDotsLowering>(registry);
}

} // namespace sluice
