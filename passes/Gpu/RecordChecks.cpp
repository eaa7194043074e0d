#include "Gpu/Kernels.h"
#include "Passes.h"
#include "Llvm/Checks.h"
#include "Llvm/Frame.h"

using namespace mlir;

namespace sluice {
#define GEN_PASS_DEF_GPURECORDCHECKSPASS
#include "Passes.h.inc"

namespace {

using gpu_kernel::deviceScope;
using LLVM::AtomicOrdering;
/// A failure's rank is `rankBase - position`, so that an earlier failure ranks higher and 0 means
/// no failure.
constexpr int64_t rankBase = int64_t(1) << 62;

/// Builds the code that all failed checks of a kernel end in. The record goes to the first launch
/// that fails, and within it to the lowest position. Few threads reach the lock, since each gives
/// up as soon as it sees a better record.
class Recorder {
public:
  Recorder(LLVM::LLVMFuncOp kernel, size_t numValues)
      : b(kernel.getLoc(), kernel.getContext()), kernel(kernel), word(b.getI64Type()),
        record(kernel.getArgument(gpu_kernel::ErrorRecord)) {
    start = addBlock();
    text = start->addArgument(record.getType(), b.getLoc());
    for (size_t number = 0; number < 2 + numValues; ++number)
      numbers.push_back(start->addArgument(b.getIndexType(), b.getLoc()));
  }

  /// Its arguments are the text, the row, the position in the row, and the values.
  Block *build() {
    Block *look = addBlock(), *lock = addBlock(), *lookAgain = addBlock(), *write = addBlock();
    Block *halt = addBlock(), *unlock = addBlock(), *leave = addBlock();
    b.setInsertionPointToEnd(start);
    rowRank = rankBase - Index(b, numbers[0]);
    columnRank = rankBase - Index(b, numbers[1]);
    // Outside a captured graph that word is the record's own `Launch`, which is set under the lock.
    Value stop = kernel.getArgument(gpu_kernel::Stop);
    cf::CondBranchOp::create(
        b, LLVM::ICmpOp::create(b, LLVM::ICmpPredicate::eq, stop, addressOf(gpu_kernel::Launch)),
        look, halt);
    b.setInsertionPointToEnd(halt);
    Words(b, stop).storeIndices(0, Index(1));
    cf::BranchOp::create(b, look);

    b.setInsertionPointToEnd(look);
    cf::CondBranchOp::create(b, emitIsBest(), lock, leave);
    b.setInsertionPointToEnd(lock);
    Value exchange = LLVM::AtomicCmpXchgOp::create(
        b, addressOf(gpu_kernel::Lock), emitZero(b, word), emitInteger(b, word, 1),
        AtomicOrdering::acquire, AtomicOrdering::monotonic, deviceScope);
    cf::CondBranchOp::create(b, LLVM::ExtractValueOp::create(b, exchange, 1), lookAgain, look);
    b.setInsertionPointToEnd(lookAgain);
    cf::CondBranchOp::create(b, emitIsBest(), write, unlock);
    b.setInsertionPointToEnd(write);
    emitWrite(unlock);
    b.setInsertionPointToEnd(unlock);
    publish(gpu_kernel::Lock, 0);
    cf::BranchOp::create(b, leave);
    b.setInsertionPointToEnd(leave);
    LLVM::ReturnOp::create(b, ValueRange());
    return start;
  }

private:
  Block *addBlock() { return &kernel.getBody().emplaceBlock(); }
  Value addressOf(int64_t slot) { return emitByteOffset(b, record, 8 * slot); }
  Index launch() { return integerToIndex(b, kernel.getArgument(gpu_kernel::LaunchNumber)); }

  Index observe(int64_t slot) {
    auto load = LLVM::LoadOp::create(b, word, addressOf(slot), /*alignment=*/8);
    load.setOrdering(AtomicOrdering::acquire);
    load.setSyncscope(deviceScope);
    return integerToIndex(b, load);
  }

  void publish(int64_t slot, Index value) {
    Value bits = toI64(b, value);
    auto store = LLVM::StoreOp::create(b, bits, addressOf(slot), /*alignment=*/8);
    store.setOrdering(AtomicOrdering::release);
    store.setSyncscope(deviceScope);
  }

  /// True if this thread's failure should replace the recorded one. The column is written before
  /// the row and read after it, so it never comes from an older record than the row.
  Value emitIsBest() {
    Index owner = observe(gpu_kernel::Launch), row = observe(gpu_kernel::RowRank);
    Index column = observe(gpu_kernel::ColumnRank);
    Condition isOpen = equal(owner, 0) | equal(owner, launch());
    return (isOpen & ((rowRank > row) | (equal(rowRank, row) & (columnRank > column)))).toValue(b);
  }

  void emitWrite(Block *next) {
    publish(gpu_kernel::Launch, launch());
    publish(gpu_kernel::ColumnRank, columnRank);
    publish(gpu_kernel::RowRank, rowRank);
    Words words(b, record);
    words.storeIndices(gpu_kernel::Values, toIndices(b, ArrayRef(numbers).drop_front(2)));
    Words(b, words.loadScalar(gpu_kernel::Flag, record.getType())).storeIndices(0, Index(1));

    // The text is copied, so that the record can be read after the library is gone.
    Block *copy = addBlock();
    cf::BranchOp::create(b, copy, Index(0).toValue(b));
    b.setInsertionPointToEnd(copy);
    Index slot(b, copy->addArgument(b.getIndexType(), b.getLoc()));
    Index characters = Words(b, text).loadIndex(slot);
    words.storeScalar(slot + gpu_kernel::Text, characters.toValue(b));
    Value following = (slot + 1).toValue(b);
    cf::CondBranchOp::create(b, equal(characters, 0).toValue(b), next, ValueRange(), copy,
                             following);
  }

  Emitter b;
  LLVM::LLVMFuncOp kernel;
  Type word;
  Value record, text;
  Block *start;
  Values numbers;
  Index rowRank, columnRank;
};

/// Lays the messages end to end, each padded to the same number of words and ending in a zero word.
/// Also returns the bytes that each takes.
std::pair<std::string, int64_t> joinTexts(const std::string &prefix,
                                          ArrayRef<std::string> messages) {
  size_t longest = 0;
  for (const std::string &message : messages)
    longest = std::max(longest, prefix.size() + message.size());
  size_t bytes = llvm::alignTo(std::min<size_t>(longest, 8 * (gpu_kernel::textWords - 1)), 8);
  std::string all;
  for (const std::string &message : messages) {
    std::string text = prefix + message;
    text.resize(bytes);
    all += text + std::string(8, '\0');
  }
  return {all, bytes + 8};
}

struct GpuRecordChecksPass : impl::GpuRecordChecksPassBase<GpuRecordChecksPass> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    llvm::StringMap<LLVM::GlobalOp> texts;
    auto findText = [&](const std::string &text) {
      LLVM::GlobalOp &global = texts[text];
      if (!global) {
        Emitter b(getOperation().getLoc(), &getContext());
        global = LLVM::GlobalOp::create(b, LLVM::LLVMArrayType::get(b.getI8Type(), text.size()),
                                        /*isConstant=*/true, LLVM::Linkage::Private, "message",
                                        b.getStringAttr(text), /*alignment=*/8);
        symbols.insert(global, getOperation().getBody()->begin());
      }
      return global;
    };
    for (auto kernel : getOperation().getOps<LLVM::LLVMFuncOp>())
      if (failed(lowerChecks(kernel, findText)))
        return signalPassFailure();
  }

  static LogicalResult lowerChecks(LLVM::LLVMFuncOp kernel,
                                   function_ref<LLVM::GlobalOp(const std::string &)> findText) {
    SmallVector<RequireOp> checks;
    kernel.walk([&](RequireOp op) { checks.push_back(op); });
    auto entry = kernel->getAttrOfType<StringAttr>(gpu_kernel::entryAttrName);
    size_t numValues = 0;
    for (RequireOp op : checks) {
      if (op->getParentOp() != kernel || op.getPosition().size() != 2 || !entry)
        return op.emitOpError("must be outlined and free of 'scf' before it is lowered");
      numValues = std::max(numValues, op.getValues().size());
    }
    if (checks.empty())
      return success();
    std::string prefix = entry.str() + ": ";
    llvm::replace(prefix, '{', '_');
    Block *recorder = Recorder(kernel, numValues).build();
    // From the back, so that each split moves only the ops up to the next check.
    for (RequireOp op : llvm::reverse(checks))
      branchOnFailure(op, [&](Emitter &b) {
        auto [text, stride] = joinTexts(prefix, messagesOf(op));
        Value all = LLVM::AddressOfOp::create(b, findText(text));
        Values arguments{op.getChoice() ? emitByteOffset(b, all, choiceOf(b, op) * stride) : all};
        llvm::append_values(arguments, op.getPosition()[0], op.getPosition()[1]);
        llvm::append_range(arguments, op.getValues());
        arguments.resize(recorder->getNumArguments(), Index(0).toValue(b));
        cf::BranchOp::create(b, recorder, arguments);
      });
    return success();
  }
};

} // namespace
} // namespace sluice
