// The optimisers: how one row of a table follows its gradient.
#include "Rows/RowLowering.h"
#include "Rows/TableRuns.h"
#include "Support/StochasticRounding.h"

using namespace mlir;

namespace sluice {
namespace {

class RowStep {
public:
  RowStep(RowBuilder &rows, UpdateRunsOp op, const PartClass &tables, const TableRuns::Run &run)
      : rows(rows), b(rows.emitter()), op(op), operands(op.getStep()), run(run),
        width(run.gradient.width()), table(pickBuffer(tables, op.getTables())),
        row(table.row(run.id)), type(accumulationType(row.elementType)) {
    for (ValueRange rest = op.getStates(); !rest.empty();
         rest = rest.drop_front(op.getTables().size()))
      states.push_back(pickBuffer(tables, rest));
    if (operands.seeds && type != row.elementType) {
      Index number = pick(b, run.member, llvm::to_vector_of<Index>(tables.members));
      rounding.emplace(b, rows.integer(operands.seeds, number) + run.id);
    }
  }

  void emit() const {
    bool isRowwise = op.getOptimizer() == Optimizer::RowwiseAdagrad;
    Row grad(b, width, [&](Index column) {
      table.prefetch({run.upcomingId, column});
      for (const Buffer &state : isRowwise ? ArrayRef<Buffer>() : ArrayRef(states))
        state.prefetch({run.upcomingId, column});
      return run.gradient.at(column);
    });
    switch (op.getOptimizer()) {
    case Optimizer::Sgd:
      return change(row,
                    [&](Index column, Real old) { return old - rate() * grad.realAt(column); });
    case Optimizer::Adagrad:
      return stepAdagrad(rows.keep(grad, type));
    case Optimizer::RowwiseAdagrad:
      states[0].prefetch(run.upcomingId);
      return stepRowwise(rows.keep(grad, type));
    case Optimizer::Adam:
      return stepAdam(rows.keep(grad, type));
    }
  }

private:
  Buffer pickBuffer(const PartClass &tables, ValueRange tensors) const {
    auto choices = tables.map([&](int64_t number) { return tensors[number]; });
    return {b, rows.bufferOf(pickTensor(rows, run.member, choices))};
  }

  /// Replaces each element of the table's row, or of a state's, with what `next` makes of it.
  void change(const StoredRow &target, function_ref<Real(Index column, Real old)> next) const {
    writeSpan(b, target, 0, width, {b, width, [&](Index column) {
                                      Real found = next(column, read(target, column));
                                      return rounding && target.elementType != type
                                                 ? rounding->round(found, column, row.elementType)
                                                 : found.to(target.elementType);
                                    }});
  }

  Real read(const StoredRow &source, Index column) const {
    return Real::widened(b, source.load(b, column));
  }

  Real rate() const { return Real(b, operands.rate()).to(type); }

  void stepAdagrad(const Row &grad) const {
    StoredRow squares = states[0].row(run.id);
    change(squares, [&](Index column, Real old) {
      return fma(grad.realAt(column), grad.realAt(column), old);
    });
    change(row, [&](Index column, Real old) {
      Real scaled = rate() * grad.realAt(column);
      return old - scaled / (sqrt(read(squares, column)) + op.getEps());
    });
  }

  void stepRowwise(const Row &grad) const {
    double decay = op.getWeightDecay();
    Real squares = sumColumns(b, width, type, [&](Index column, Real total) {
      Real h = grad.realAt(column);
      if (decay != 0 && !op.getDecoupled())
        h = fma(decay, read(row, column), h);
      return fma(h, h, total);
    });
    Real moment = states[0].loadReal(run.id) + squares / Real::fromIndex(b, type, max(width, 1));
    states[0].store(run.id, moment);
    Real factor = rate() / (sqrt(moment) + op.getEps());
    Real kept = 1 - (op.getDecoupled() ? rate() : factor) * decay;
    change(row, [&](Index column, Real old) {
      Real change = factor * grad.realAt(column);
      return (decay == 0 ? old : kept * old) - change;
    });
  }

  void stepAdam(const Row &grad) const {
    StoredRow mean = states[0].row(run.id), squares = states[1].row(run.id);
    Real meanShare = (1 - Real(b, operands.betas()[0])).to(type);
    Real squareShare = (1 - Real(b, operands.betas()[1])).to(type);
    change(mean,
           [&](Index column, Real old) { return fma(meanShare, grad.realAt(column) - old, old); });
    change(squares, [&](Index column, Real old) {
      return fma(squareShare, grad.realAt(column) * grad.realAt(column) - old, old);
    });
    change(row, [&](Index column, Real old) {
      Real scaled = rate() * read(mean, column);
      return old - scaled / (sqrt(read(squares, column)) + op.getEps());
    });
  }

  RowBuilder &rows;
  Emitter &b;
  mutable UpdateRunsOp op;
  StepOperands operands;
  const TableRuns::Run &run;
  Index width;
  Buffer table;
  StoredRow row;
  Type type;
  SmallVector<Buffer, 2> states;
  std::optional<StochasticRounding> rounding;
};

struct UpdateRunsLowering : RowLowering<UpdateRunsLowering, UpdateRunsOp> {
  using RowLowering::RowLowering;

  static RowCost cost(Op) { return RowCost::Whole; }
  /// All operands must be in memory: a fused producer's check could fail after a table was already
  /// changed.
  static RowAccess access(Op, OpOperand &) { return {Reach::Buffer}; }

  void emitKernels(KernelBuilder &kernels) {
    TableRuns runs(kernels, op);
    Real rate(b, StepOperands(op.getStep()).rate());
    for (const PartClass &tables : runs.list.classifyTables())
      runs.forEach(tables, [&](const TableRuns::Run &run) {
        emitWhen(b, equal(rate, rate), [&] { RowStep(rows, op, tables, run).emit(); });
      });
  }
};

} // namespace

void registerUpdateRows(DialectRegistry &registry) {
  attachRowLowerings<SluiceDialect, UpdateRunsLowering>(registry);
}

} // namespace sluice
