// The optimisers. Each run of equal keys is one row of one table, and one step of a kernel.
#include "Rows/LookupList.h"
#include "Rows/RowLowering.h"
#include "Rows/Runs.h"
#include "Rows/Table.h"

using namespace mlir;

namespace sluice {
namespace {

/// Each id's place and factor, copied into sorted order. Read through the sort's permutation
/// instead, each would be a cache miss that delays the fetching of rows.
struct SortedLookups {
  SortedLookups(KernelBuilder &kernels, UpdateRunsOp op)
      : count(kernels.rows.widthOf(op.getOrder())), places(gather(kernels, op, op.getPlaces())) {
    if (op.getFactors())
      factors = gather(kernels, op, op.getFactors());
  }

  Buffer gather(KernelBuilder &kernels, UpdateRunsOp op, Value source) const {
    RowBuilder &rows = kernels.rows;
    Buffer sorted = kernels.temporary(count, elementTypeOf(source));
    kernels.launchSerial(count, saturatingProduct({count, 24}), [&](ArrayRef<Index> slot) {
      Index position = rows.integer(op.getOrder(), slot);
      sorted.store(slot, rows.element(source, position));
    });
    return sorted;
  }

  Index count;
  Buffer places;
  std::optional<Buffer> factors;
};

/// Updates the tables of one class.
class Updater {
public:
  Updater(KernelBuilder &kernels, UpdateRunsOp op, const LookupList &list,
          const SortedLookups &lookups, const PartClass &tables)
      : kernels(kernels), rows(kernels.rows), b(rows.emitter()), op(op), list(list),
        lookups(lookups), tables(tables), first(rows, op.getTables()[tables.members.front()]),
        type(accumulationType(first.elementType())), width(first.width()) {}

  void emit() {
    Runs runs(kernels, op.getOrder(), op.getStarts(), width, type,
              [this](Real total, Index slot, Index column) { return add(total, slot, column); });
    runs.sumChunks([&](Index run) {
      rows.markGuarded();
      return list.findTable(tables, rows.integer(op.getKeys(), run)).isInClass;
    });
    Index room = rows.widthOf(op.getKeys());
    // A row is read and written, and each id reads a row of the gradient.
    Index rowsMoved = saturatingSum({room, room, lookups.count});
    Index share = divideCeil(rowsMoved, std::ssize(op.getTables())) * std::ssize(tables.members);
    kernels.launch(room, saturatingProduct({share, first.rowBytes()}), [&](ArrayRef<Index> run) {
      rows.markGuarded();
      rows.markPooling();
      Index key = rows.integer(op.getKeys(), run[0]);
      emitWhen(b, key >= 0, [&] {
        LookupList::Found found = list.findTable(tables, key);
        emitWhen(b, found.isInClass, [&] {
          auto [begin, end] = runs.find(run[0]);
          // The keys rise, so the upcoming one is nearly always of the same table.
          Index upcoming = rows.integer(op.getKeys(), min(run[0] + first.lookahead(), room - 1));
          step(found.member, key - found.firstKey, upcoming - found.firstKey, runs.sum(begin, end));
        });
      });
    });
  }

private:
  Indices findInGrad(Index slot, Index column) const {
    auto [sample, start] = list.findBag(lookups.places.loadIndex(slot));
    return {sample, start + column};
  }

  Real add(Real total, Index slot, Index column) const {
    Buffer all(b, rows.bufferOf(op.getGrad()));
    all.prefetch(findInGrad(min(slot + first.lookahead(), lookups.count - 1), column));
    Real grad = all.loadReal(findInGrad(slot, column)).to(type);
    return lookups.factors ? fma(lookups.factors->loadReal(slot).to(type), grad, total)
                           : total + grad;
  }

  Buffer pickBuffer(ValueRange tensors, Index member) const {
    auto choices = tables.map([&](int64_t number) { return tensors[number]; });
    return {b, rows.bufferOf(pickTensor(rows, member, choices))};
  }

  /// Replaces each element of a row with what `next` makes of it.
  void change(const StoredRow &row, function_ref<Real(Index column, Real old)> next) const {
    writeSpan(b, row, 0, width,
              {b, width, [&](Index column) {
                 return next(column, Real(b, row.load(b, column)).to(type)).to(row.elementType);
               }});
  }

  void step(Index member, Index id, Index upcoming, const Row &sum) const {
    Buffer table = pickBuffer(op.getTables(), member);
    std::optional<Buffer> state;
    if (!op.getStates().empty())
      state = pickBuffer(op.getStates(), member);
    Row grad(b, width, [&](Index column) {
      table.prefetch({upcoming, column});
      if (state && op.getOptimizer() == Optimizer::Adagrad)
        state->prefetch({upcoming, column});
      return sum.at(column);
    });
    if (!state)
      return change(table.row(id), [&](Index column, Real old) {
        return old - rate() * Real(b, grad.at(column));
      });
    if (op.getOptimizer() == Optimizer::Adagrad)
      return stepAdagrad(table.row(id), state->row(id), rows.keep(grad, type));
    state->prefetch(upcoming);
    stepRowwise(table.row(id), *state, id, rows.keep(grad, type));
  }

  Real rate() const { return Real(b, op.getRate()).to(type); }

  void stepAdagrad(const StoredRow &row, const StoredRow &state, const Row &grad) const {
    change(state, [&](Index column, Real old) {
      Real g(b, grad.at(column));
      return fma(g, g, old);
    });
    change(row, [&](Index column, Real old) {
      Real scaled = rate() * Real(b, grad.at(column));
      return old - scaled / (sqrt(Real(b, state.load(b, column))) + op.getEps());
    });
  }

  void stepRowwise(const StoredRow &row, const Buffer &state, Index id, const Row &grad) const {
    double decay = op.getWeightDecay();
    Real squares = sumColumns(b, width, type, [&](Index column, Real total) {
      Real h(b, grad.at(column));
      if (decay != 0 && !op.getDecoupled())
        h = fma(decay, Real(b, row.load(b, column)).to(type), h);
      return fma(h, h, total);
    });
    Real moment = state.loadReal(id) + squares / Real::fromIndex(b, type, max(width, 1));
    state.store(id, moment);
    Real factor = rate() / (sqrt(moment) + op.getEps());
    Real kept = 1 - (op.getDecoupled() ? rate() : factor) * decay;
    change(row, [&](Index column, Real old) {
      Real change = factor * Real(b, grad.at(column));
      return (decay == 0 ? old : kept * old) - change;
    });
  }

  KernelBuilder &kernels;
  RowBuilder &rows;
  Emitter &b;
  mutable UpdateRunsOp op;
  const LookupList &list;
  const SortedLookups &lookups;
  const PartClass &tables;
  Table first;
  Type type;
  Index width;
};

struct UpdateRunsLowering : RowLowering<UpdateRunsLowering, UpdateRunsOp> {
  using RowLowering::RowLowering;

  static RowCost cost(Op) { return RowCost::Whole; }
  /// All operands must be in memory: a fused producer's check could fail after a table was already
  /// changed.
  static RowAccess access(Op, OpOperand &) { return {Reach::Buffer}; }

  void emitKernels(KernelBuilder &kernels) {
    LookupList list(rows, op);
    SortedLookups lookups(kernels, op);
    for (const PartClass &each : list.classifyTables())
      Updater(kernels, op, list, lookups, each).emit();
  }
};

} // namespace

void registerUpdateRows(DialectRegistry &registry) {
  attachRowLowerings<SluiceDialect, UpdateRunsLowering>(registry);
}

} // namespace sluice
