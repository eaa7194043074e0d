#include "Compile/Explanation.h"
#include "Compile/Session.h"
#include "Cpu/Buffers.h"
#include "Cpu/Marks.h"
#include "Fusion/Notes.h"
#include "Passes.h"
#include "Support/Signature.h"
#include "Vector/Footprint.h"
#include "Vector/Totals.h"

using namespace mlir;

namespace sluice {
namespace {

using Phrases = SmallVector<std::string>;

std::string counted(int64_t count, StringRef noun) {
  return llvm::formatv("{0} {1}{2}", count, noun, count == 1 ? "" : "s");
}

std::string formatBytes(int64_t bytes) {
  for (auto [unit, name] : {std::pair{1 << 30, "GB"}, {1 << 20, "MB"}, {1 << 10, "KB"}})
    if (bytes >= unit)
      return llvm::formatv("{0:F1} {1}", static_cast<double>(bytes) / unit, name);
  return counted(bytes, "byte");
}

std::string nameBuffers(ArrayRef<Value> buffers, const Signature &signature) {
  constexpr size_t maxNames = 8;
  SmallVector<size_t> positions;
  for (Value buffer : buffers) {
    if (auto argument = dyn_cast<BlockArgument>(buffer);
        argument && isa<MemRefType>(buffer.getType()))
      positions.push_back(argument.getArgNumber());
    else if (auto output = buffer.getDefiningOp<OutputOp>())
      positions.push_back(signature.numInputs + output.getPosition());
  }
  llvm::sort(positions);
  Phrases names;
  for (size_t position : ArrayRef(positions).take_front(maxNames))
    names.push_back(signature.names[position].str());
  if (positions.size() > maxNames)
    names.push_back(llvm::formatv("{0} more", positions.size() - maxNames));
  auto isTemporary = [](Value buffer) { return bool(buffer.getDefiningOp<memref::AllocOp>()); };
  if (int64_t count = llvm::count_if(buffers, isTemporary))
    names.push_back(count == 1 ? "a temporary" : std::to_string(count) + " temporaries");
  return names.empty() ? "nothing" : llvm::join(names, ", ");
}

std::string describeTraffic(ArrayRef<KernelOp> kernels, const Signature &signature) {
  SetVector<Value> reads, writes;
  std::optional<int64_t> total = 0;
  for (KernelOp kernel : kernels) {
    Footprint footprint(kernel);
    reads.insert_range(llvm::make_filter_range(
        footprint.reads, [&](Value buffer) { return !footprint.writes.contains(buffer); }));
    for (Value buffer : footprint.writes) {
      auto picked = buffer.getDefiningOp<PickBufferOp>();
      for (Value each : picked ? ValueRange(picked.getBuffers()) : ValueRange(buffer))
        writes.insert(rootOf(each));
    }
    std::optional<int64_t> bytes = getConstantIntValue(kernel.getBytes());
    total = total && bytes ? std::optional(std::min(*total + *bytes, sizeLimit)) : std::nullopt;
  }
  return llvm::formatv("reads {0}; writes {1}; {2}", nameBuffers(reads.getArrayRef(), signature),
                       nameBuffers(writes.getArrayRef(), signature),
                       total ? "moves " + formatBytes(*total)
                             : "its bytes depend on the ? sizes, which --shape fixes");
}

/// Such as `8 x ? steps`, for each form of the kernel.
std::string describeLoops(KernelOp kernel) {
  Phrases forms;
  kernel.walk([&](scf::ForallOp loop) {
    Phrases extents;
    for (int64_t extent : loop.getStaticUpperBound())
      extents.push_back(ShapedType::isStatic(extent) ? std::to_string(extent) : "?");
    forms.push_back(llvm::join(extents, " x ") + " parallel steps");
  });
  return forms.empty() ? "one step" : llvm::join(forms, " if dense, else ");
}

void describeCpuSchedule(KernelOp kernel, CpuScheduleAttr schedule, Phrases &phrases) {
  if (hasOneColumn(kernel))
    return phrases.push_back("vectors across rows where they are dense");
  bool isWide = false, isScalar = false, streams = false, gathers = false, prefetches = false;
  kernel.walk([&](memref::PrefetchOp) { prefetches = true; });
  kernel.walk([&](linalg::GenericOp sweep) {
    streams |= sweep->hasAttr(streamingAttrName);
    auto analysis = LaneAnalysis::run(sweep, {.stores = true, .gaps = true});
    (analysis && Totals::of(sweep) ? isWide : isScalar) = true;
    gathers |= analysis && analysis->hasInnerLoop();
  });
  if (kernel.walk([](MultiplyBlockOp) { return WalkResult::interrupt(); }).wasInterrupted())
    phrases.emplace_back("a product in register tiles");
  if (isWide)
    phrases.push_back(llvm::formatv("{0}-bit vectors", schedule.getVectorBits()));
  if (isScalar)
    phrases.emplace_back("scalar loops where columns are scattered or checked");
  if (gathers)
    phrases.push_back(llvm::formatv("totals in up to {0} registers", schedule.getStripRegisters()));
  if (prefetches)
    phrases.emplace_back("prefetches");
  if (streams)
    phrases.push_back("results from " + formatBytes(schedule.getStreamingBytes()) +
                      " bypass the cache");
}

void describeGpuSchedule(KernelOp kernel, GpuScheduleAttr schedule, Phrases &phrases) {
  std::optional<int64_t> team = getConstantIntValue(kernel.getThreads().front());
  phrases.push_back((team ? counted(*team, "thread") : "? threads") + " for each");
  phrases.push_back(counted(schedule.getVectors(), "vector") + " of " +
                    counted(schedule.getLanes(), "lane") + " in a thread");
  if (kernel.getPools())
    phrases.push_back(counted(schedule.getInFlight(), "load") + " in flight");
}

std::string describeSchedule(KernelOp kernel) {
  Phrases phrases{describeLoops(kernel)};
  if (auto cpu = dyn_cast_if_present<CpuScheduleAttr>(kernel.getScheduleAttr()))
    describeCpuSchedule(kernel, cpu, phrases);
  else if (auto gpu = dyn_cast_if_present<GpuScheduleAttr>(kernel.getScheduleAttr()))
    describeGpuSchedule(kernel, gpu, phrases);
  else
    phrases.emplace_back("plain loops");
  return llvm::join(phrases, ", ");
}

void explainEntry(func::FuncOp entry, llvm::raw_ostream &out) {
  llvm::MapVector<int64_t, SmallVector<KernelOp>> groups;
  for (auto kernel : entry.getOps<KernelOp>())
    groups[GroupNote::of(kernel).value_or(GroupNote()).number].push_back(kernel);
  out << entry.getName() << "\n";
  for (auto &[number, kernels] : groups) {
    GroupNote note = GroupNote::of(kernels.front()).value_or(GroupNote());
    out << "  group " << number << ": " << note.ops << "\n";
    // A sort has many kernels that are alike.
    llvm::MapVector<std::string, int64_t, llvm::StringMap<unsigned>> schedules;
    for (KernelOp kernel : kernels)
      ++schedules[describeSchedule(kernel)];
    for (const auto &[schedule, count] : schedules)
      out << "    " << counted(count, "kernel") << ": " << schedule << "\n";
    out << "    " << describeTraffic(kernels, Signature::of(entry)) << "\n";
    if (!note.whyNotFused.empty())
      out << "    not fused into " << note.whyNotFused << "\n";
  }
}

} // namespace

std::vector<GroupNote> noteKernels(const Graph &graph, const CompileOptions &options) {
  Session session(graph, options);
  OwningOpRef<ModuleOp> module = session.lowerToLinalg(/*withNotes=*/true);
  std::vector<GroupNote> notes;
  for (auto kernel : (*module->getOps<func::FuncOp>().begin()).getOps<KernelOp>())
    notes.push_back(GroupNote::of(kernel).value_or(GroupNote()));
  return notes;
}

std::string explainKernels(ModuleOp module) {
  std::string text;
  llvm::raw_string_ostream out(text);
  for (auto entry : module.getOps<func::FuncOp>())
    explainEntry(entry, out);
  return text;
}

} // namespace sluice
