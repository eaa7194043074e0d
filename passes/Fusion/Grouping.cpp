#include "Fusion/Grouping.h"
#include "Fusion/Notes.h"
#include "Rows/RowOpInterface.h"
#include "Support/GraphShapes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace sluice {
namespace {

/// LLVM's time grows faster than a function, so a kernel holds only so many sweeps: this many ops
/// of whole rows in a chain, and this many results beside its last.
constexpr unsigned maxRowOpsInChain = 16, maxSideResults = 16;

/// How the root of a group, through all the ops between, comes to read a value.
struct Path {
  Group *group = nullptr;
  Reach reach = Reach::Buffer;
  /// How many of the value's leading axes have the same extent and position as the root's.
  int64_t alignedAxes = 0;
  /// Two paths with the same class read the same row, or the same column, at the same time.
  unsigned rowClass = 0;
  unsigned columnClass = 0;
  bool hoisted = false;
  /// The ops on the way that work on whole rows.
  unsigned rowOps = 0;
};

struct Use {
  OpOperand *operand;
  Path path;
};

bool tolerates(RowCost cost, Reach reach) {
  switch (cost) {
  case RowCost::Free:
    return reach <= Reach::Repeated;
  case RowCost::PerElement:
    return reach <= Reach::Scattered;
  case RowCost::PerRow:
  case RowCost::Leads:
    return reach == Reach::Rows;
  case RowCost::Whole:
    return false;
  }
  llvm_unreachable("unknown cost");
}

StringRef explainIntolerance(RowOpInterface op, Reach reach) {
  if (op.getRowCost() == RowCost::Whole)
    return "it must finish before any of its result is read";
  if (reach == Reach::Buffer)
    return "that needs it whole and in memory";
  if (reach == Reach::Repeated)
    return "that reads its elements many times, which would repeat its work";
  return "that reads across its rows, and it computes a whole row at once";
}

/// True if `op` is too cheap to get a kernel of its own, so that it may join even a full group.
bool isTrivial(RowOpInterface op) {
  return isa<CastOpInterface>(*op) || llvm::all_of(op->getOpOperands(), [&](OpOperand &operand) {
           return !isTensor(operand.get()) || (op.getRowCost() == RowCost::Free &&
                                               op.getRowAccess(operand).reach == Reach::Buffer);
         });
}

/// Visits the ops from last to first, so that each finds its readers already placed.
class Grouper {
public:
  Grouper(Block &body, unsigned maxOps) : body(body), maxOps(maxOps) {}

  LogicalResult placeAll() {
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(llvm::reverse(body)))) {
      if (!givesTensor(op) || isa<GroupOp>(op))
        continue;
      auto rowOp = dyn_cast<RowOpInterface>(op);
      if (!rowOp)
        return op->emitOpError("has no row lowering");
      if (op->use_empty())
        op->erase();
      else
        place(rowOp);
    }
    return success();
  }

  std::deque<Group> groups;

private:
  std::nullopt_t decline(StringRef reason) {
    obstacle = reason;
    return std::nullopt;
  }

  Path follow(OpOperand &use, RowCost producerCost) {
    Operation *user = body.findAncestorOpInBlock(*use.getOwner());
    auto placed = paths.find(user);
    if (placed == paths.end())
      return {};
    Path path = placed->second;
    path.hoisted = false;
    if (user != use.getOwner() || isPerRowResult(use.get()) || isWrittenByOwner(use.get()))
      return {.group = path.group};

    RowAccess access = cast<RowOpInterface>(user).getRowAccess(use);
    int64_t rowRank = rowRankOf(use.get());
    path.alignedAxes = std::min(path.alignedAxes, access.sharedAxes);
    if (access.reach == Reach::Pieces) {
      // The reader cuts each row of the producer into several. To compute that row only once (to
      // *hoist* it), the group's loop runs over the producer's rows, and an inner loop over their
      // pieces.
      path.hoisted = producerCost != RowCost::Free && !emitsKernels(producerCost) &&
                     !path.group->isLed && path.reach == Reach::Rows && rowRank > 0 &&
                     path.alignedAxes == rowRank &&
                     (path.group->loopRankIsFixed ? path.group->loopRank == rowRank
                                                  : path.group->loopRank >= rowRank);
      access.reach = path.hoisted ? Reach::Rows : Reach::Scattered;
    }
    path.reach = std::max(path.reach, access.reach);
    if (access.sharedAxes != rowRank || rowRank != rowRankOf(user->getResult(0)))
      path.rowClass = ++numClasses;
    if (!access.sameColumns)
      path.columnClass = ++numClasses;
    return path;
  }

  /// The one path that serves all of `uses`, if `op` can be computed once for them.
  std::optional<Path> merge(RowOpInterface op, ArrayRef<Use> uses) {
    Path merged = uses.front().path;
    for (const Use &use : uses) {
      if (use.path.rowClass != merged.rowClass)
        return decline("its readers need different rows of it at the same time");
      merged.reach = std::max(merged.reach, use.path.reach);
      merged.rowOps = std::max(merged.rowOps, use.path.rowOps);
      if (use.path.columnClass != merged.columnClass)
        merged.columnClass = ++numClasses;
    }
    if (!merged.group || !tolerates(op.getRowCost(), merged.reach))
      return decline(explainIntolerance(op, merged.reach));
    merged.rowOps += op.getRowCost() == RowCost::PerRow ? 1 : 0;
    if ((merged.group->members.size() >= maxOps || merged.rowOps >= maxRowOpsInChain) &&
        !isTrivial(op))
      return decline(maxOps == 1 ? "fusion is off" : "that group is full");
    if (wouldRepeat(op, uses) && merged.reach != Reach::Rows)
      return decline("each of its readers would compute it again");
    if (emitsKernels(op.getRowCost()) && !canLead(op, merged))
      return decline("it works across rows, and that group has other rows or another such op");
    return merged;
  }

  /// True if `op` can be the group's leader: there is none yet, and each iteration of the group's
  /// loop reads just the row of `op` at the same position.
  static bool canLead(RowOpInterface op, const Path &path) {
    int64_t rowRank = rowRankOf(op->getResult(0));
    return !path.group->isLed && !path.group->loopRankIsFixed && path.group->loopRank == rowRank &&
           path.alignedAxes == rowRank;
  }

  /// True if several readers would each pay for `op`, unless its row is kept.
  static bool wouldRepeat(RowOpInterface op, ArrayRef<Use> uses) {
    if (uses.size() < 2 || op.getRowCost() == RowCost::Free)
      return false;
    return op.getRowCost() >= RowCost::PerRow ||
           !llvm::all_equal(llvm::map_range(uses, [](Use use) { return use.path.columnClass; }));
  }

  void join(Operation *op, Path path) {
    path.group->members.push_back(op);
    path.group->isLed |= emitsKernels(cast<RowOpInterface>(op).getRowCost());
    if (path.hoisted) {
      path.group->loopRank = path.alignedAxes;
      path.group->loopRankIsFixed = true;
      op->setAttr(GroupOp::hoistAttrName, UnitAttr::get(op->getContext()));
    }
    paths[op] = path;
  }

  void place(RowOpInterface op) {
    SmallVector<Use> uses;
    for (OpOperand &use : op->getUses())
      uses.push_back({&use, follow(use, op.getRowCost())});
    if (op.getRowCost() == RowCost::Free && copyToEachReader(op, uses))
      return;
    const Use &first = findFirst(uses);
    if (joinReader(op, uses, first.path.group))
      return;
    int64_t rowRank = rowRankOf(op->getResult(0));
    Group &group = groups.emplace_back(Group{op, rowRank});
    if (Operation *reader = first.operand->getOwner(); !isa<func::ReturnOp>(reader))
      group.whyNotFused = describeOp(reader) + ": " + obstacle.str();
    unsigned fresh = ++numClasses;
    join(op, {&group, Reach::Rows, rowRank, fresh, fresh});
  }

  bool copyToEachReader(RowOpInterface op, ArrayRef<Use> uses) {
    llvm::MapVector<unsigned, SmallVector<Use>> byRow;
    for (const Use &use : uses)
      byRow[use.path.rowClass].push_back(use);
    SmallVector<Path> merged;
    for (auto &[rowClass, readers] : byRow) {
      std::optional<Path> path = merge(op, readers);
      if (!path)
        return false;
      merged.push_back(*path);
    }
    OpBuilder builder(op);
    for (auto [entry, path] : llvm::zip(byRow, merged)) {
      Operation *copy = builder.clone(*op);
      for (const Use &use : entry.second)
        use.operand->set(copy->getResult(cast<OpResult>(use.operand->get()).getResultNumber()));
      join(copy, path);
    }
    op->erase();
    return true;
  }

  /// Finds the use that runs first. An op may join only that reader's group: all other readers then
  /// come after the group, so no cycle can form.
  const Use &findFirst(ArrayRef<Use> uses) {
    auto placeOf = [&](const Use &use) {
      return use.path.group ? use.path.group->root
                            : body.findAncestorOpInBlock(*use.operand->getOwner());
    };
    return *llvm::min_element(uses, [&](const Use &lhs, const Use &rhs) {
      return placeOf(lhs)->isBeforeInBlock(placeOf(rhs));
    });
  }

  bool joinReader(RowOpInterface op, ArrayRef<Use> uses, Group *group) {
    if (!group) {
      decline("that gives a scalar, and so is in no group");
      return false;
    }
    auto inside = llvm::filter_to_vector(uses, [&](Use use) { return use.path.group == group; });
    std::optional<Path> path = merge(op, inside);
    if (!path)
      return false;
    bool isAlsoResult = inside.size() < uses.size();
    int64_t rowRank = rowRankOf(op->getResult(0));
    if (isAlsoResult && (path->reach != Reach::Rows || path->alignedAxes < rowRank ||
                         (rowRank < group->loopRank && !path->hoisted))) {
      decline("all of it is needed later, and that group does not visit each of its rows once");
      return false;
    }
    if (isAlsoResult && sideResults[group]++ >= maxSideResults) {
      decline("that group is full");
      return false;
    }
    if (!isAlsoResult && wouldRepeat(op, inside))
      op->setAttr(GroupOp::keepAttrName, UnitAttr::get(op->getContext()));
    join(op, *path);
    return true;
  }

  Block &body;
  unsigned maxOps;
  DenseMap<Operation *, Path> paths;
  DenseMap<Group *, unsigned> sideResults;
  unsigned numClasses = 0;
  /// Why the last attempt to join failed.
  StringRef obstacle;
};

} // namespace

FailureOr<std::deque<Group>> formGroups(Block &body, unsigned maxOps) {
  Grouper grouper(body, maxOps);
  if (failed(grouper.placeAll()))
    return failure();
  return std::move(grouper.groups);
}

} // namespace sluice
