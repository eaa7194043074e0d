// The gradients of a collection's tables: first of all together, then dealt out to each.
#include "Rows/RowLowering.h"
#include "Rows/TableRuns.h"

using namespace mlir;

namespace sluice {
namespace {

template <typename Self, typename Op>
struct TableShapesLowering : RowLowering<Self, Op> {
  using RowLowering<Self, Op>::RowLowering;

  static RowCost cost(Op) { return RowCost::Whole; }
  static RowAccess access(Op op, OpOperand &operand) {
    return {operand.getOperandNumber() < op.getTables().size() ? Reach::Repeated : Reach::Buffer};
  }
};

struct SumTableRunsLowering : TableShapesLowering<SumTableRunsLowering, SumTableRunsOp> {
  using TableShapesLowering::TableShapesLowering;

  void emitKernels(KernelBuilder &kernels) {
    TableRuns runs(kernels, op);
    Buffer ids = kernels.bufferFor(op.getRows()), values = kernels.bufferFor(op.getValues());
    for (const PartClass &tables : runs.list.classifyTables())
      runs.forEach(tables, [&](const TableRuns::Run &run) {
        ids.store(run.number, run.id);
        Index own = run.gradient.width();
        writeSpan(b, values.row(run.number), 0, own,
                  {b, own, [&](Index column) {
                     return run.gradient.realAt(column).to(elementTypeOf(op.getValues()));
                   }});
      });
    Buffer bounds = kernels.bufferFor(op.getBounds());
    Index count = std::ssize(op.getTables());
    kernels.launchSerial(count + 1, (count + 1) * cacheLineBytes, [&](ArrayRef<Index> table) {
      Index end =
          select(table[0] < count, runs.list.firstKeyOf(min(table[0], count - 1)), sizeLimit);
      // The unused runs come last, with the key -1.
      bounds.store(table, emitCountLeading(b, rows.widthOf(op.getKeys()), [&](Index run) {
                     return inRange(rows.integer(op.getKeys(), run), end);
                   }));
    });
  }
};

struct DealRowsLowering : TableShapesLowering<DealRowsLowering, DealRowsOp> {
  using TableShapesLowering::TableShapesLowering;

  enum SparsePart : uint8_t { Ids, Values, Count };

  Value resultOf(int64_t table, SparsePart part = Values) const {
    return op.getResult(op.getSparse() ? 3 * table + part : table);
  }

  /// Deals to the tables of one class, whose gradients have one type and width.
  struct Dealer {
    Buffer pickResult(Index member, SparsePart part = Values) const {
      return kernels.pickResult(
          member, tables.map([&](int64_t table) { return self.resultOf(table, part); }));
    }

    /// Where the rows of a table begin among those of all, and how many it has.
    std::pair<Index, Index> findRows(Index member) const {
      Index number = pick(self.b, member,
                          tables.map([&](int64_t at) { return Index(self.op.getNumbers()[at]); }));
      Index begin = self.rows.integer(self.op.getBounds(), number);
      return {begin, self.rows.integer(self.op.getBounds(), number + 1) - begin};
    }

    /// A kernel over the first `most` rows of each result.
    void forEachRow(Index most, function_ref<void(Index member, Index row)> step) const {
      Indices heights = tables.map(
          [&](int64_t table) { return min(self.rows.shapeOf(self.resultOf(table))[0], most); });
      Indices starts = startsOf(heights);
      Index total = saturatingSum(heights);
      kernels.launch(total, saturatingProduct({total, width + 2, 4}), [&](ArrayRef<Index> at) {
        self.rows.markGuarded();
        Index member = findPart(self.b, at[0], starts);
        step(member, at[0] - pick(self.b, member, starts));
      });
    }

    void clear(Index member, Index row) const {
      Emitter &b = self.b;
      writeSpan(b, pickResult(member).row(row), 0, width, Row::splat(b, width, emitZero(b, type)));
    }

    void copy(Index member, Index row, Index source) const {
      Row sum = self.rows.row(self.op.getValues(), source);
      writeSpan(self.b, pickResult(member).row(row), 0, width,
                {self.b, width, [&](Index column) { return sum.realAt(column).to(type); }});
    }

    Index idAt(Index source) const { return self.rows.integer(self.op.getRows(), source); }

    void dealDense() const {
      forEachRow(sizeLimit, [&](Index member, Index row) { clear(member, row); });
      forEachRow(self.rows.widthOf(self.op.getRows()), [&](Index member, Index row) {
        auto [begin, count] = findRows(member);
        emitWhen(self.b, row < count, [&] { copy(member, idAt(begin + row), begin + row); });
      });
    }

    void dealSparse() const {
      forEachRow(sizeLimit, [&](Index member, Index row) {
        auto [begin, count] = findRows(member);
        Buffer ids = pickResult(member, Ids);
        emitBranches(
            self.b, row < count,
            [&] {
              ids.store(row, idAt(begin + row));
              copy(member, row, begin + row);
            },
            [&] {
              ids.store(row, Index(-1));
              clear(member, row);
            });
      });
      Index members = std::ssize(tables.members);
      kernels.launchSerial(members, members * 8, [&](ArrayRef<Index> member) {
        pickResult(member[0], Count).store({}, findRows(member[0]).second);
      });
    }

    const DealRowsLowering &self;
    KernelBuilder &kernels;
    const PartClass &tables;
    Index width = self.rows.widthOf(self.resultOf(tables.members.front()));
    Type type = elementTypeOf(self.resultOf(tables.members.front()));
  };

  void emitKernels(KernelBuilder &kernels) {
    auto areAlike = [&](int64_t lhs, int64_t rhs) {
      return elementTypeOf(resultOf(lhs)) == elementTypeOf(resultOf(rhs)) &&
             rows.widthOf(resultOf(lhs)).sameAs(rows.widthOf(resultOf(rhs)));
    };
    for (const PartClass &tables : classify(op.getTables().size(), areAlike)) {
      Dealer dealer{*this, kernels, tables};
      op.getSparse() ? dealer.dealSparse() : dealer.dealDense();
    }
  }
};

} // namespace

void registerTableGradientRows(DialectRegistry &registry) {
  attachRowLowerings<SluiceDialect, SumTableRunsLowering, DealRowsLowering>(registry);
}

} // namespace sluice
