#include "Quantize.h"

#include "Fail.h"
#include "Files/Safetensors.h"
#include "Files/StagedFiles.h"
#include "Loader/OpenFile.h"
#include "Run/Invocation.h"

#include "sluice/compiler.h"

#include "llvm/Support/FormatVariadic.h"

#include <cmath>
#include <set>

using namespace llvm;

namespace sluice {
namespace {

using Entry = SafetensorsIndex::Entry;

constexpr uint64_t chunkBytes = 8 << 20;

/// Gives the packed rows, then for each row its largest error, the norm of its errors, and its
/// norm.
Graph packingGraph(StringRef type, int bits) {
  constexpr const char *text = R"(
!rows = tensor<?x?x{0}>
!bytes = tensor<?x?xui8>
!wide = tensor<?x?xf64>
!each = tensor<?xf64>
func.func @quantize(%table: !rows) -> (!bytes, !each, !each, !each) {{
  %packed = sluice.quantize %table bits {1} : !rows -> !bytes
  %kept = sluice.dequantize %packed bits {1} : !bytes -> tensor<?x?xf32>
  %after = arith.extf %kept : tensor<?x?xf32> to !wide
  %before = {2} %table : !rows to !wide
  %errors = arith.subf %after, %before : !wide
  %largest = sluice.vector_norm %errors {{p = 0x7FF0000000000000 : f64, axes = array<i64: 1>} : !wide -> !each
  %error = sluice.vector_norm %errors {{axes = array<i64: 1>} : !wide -> !each
  %norm = sluice.vector_norm %before {{axes = array<i64: 1>} : !wide -> !each
  return %packed, %largest, %error, %norm : !bytes, !each, !each, !each
})";
  return {formatv(text, type, bits, type == "f64" ? "tensor.cast" : "arith.extf").str(), "-"};
}

class Progress {
public:
  explicit Progress(uint64_t totalBytes) : total(totalBytes) {}
  Progress(const Progress &) = delete;
  ~Progress() { clear(); }

  void advance(uint64_t bytes) {
    uint64_t step = errs().is_displayed() ? 1 : 10;
    uint64_t before = done * 100 / total / step;
    done += bytes;
    if (done * 100 / total / step > before)
      errs() << done * 100 / total << "% of " << formatv("{0:F1}", double(total) / 1e6) << " MB"
             << (errs().is_displayed() ? "\r" : "\n");
  }

  static void clear() { errs() << (errs().is_displayed() ? "\033[K" : ""); }

private:
  uint64_t total, done = 0;
};

class Quantizer {
public:
  explicit Quantizer(const QuantizeRequest &request) : request(request), file(request.source) {}

  void run() {
    chooseTables();
    std::vector<Safetensors::Planned> plan;
    std::map<std::string, std::string> metadata = file.index.metadata;
    uint64_t total = 0;
    for (const std::string &name : file.index.keys()) {
      Entry entry = file.index.find(name);
      total += entry.size;
      plan.push_back({name, tables.contains(name) ? packedEntry(name, entry) : entry});
    }
    for (const std::string &name : tables)
      metadata["sluice.bits." + name] = std::to_string(request.bits);

    Progress progress(total);
    StagedFiles staged;
    staged.addInParts(request.destination, [&](StagedFiles::Sink write) {
      write(Safetensors::header(plan, metadata));
      for (const auto &[name, entry] : plan) {
        if (tables.contains(name))
          pack(name, entry, write, progress);
        else
          copy(entry, write, progress);
      }
    });
    staged.commit();
  }

private:
  bool isFloatMatrix(const std::string &name) const {
    Entry entry = file.index.find(name);
    std::optional<DLDataType> dtype = SafetensorsIndex::typeNamed(entry.type);
    return dtype && (dtype->code == kDLFloat || dtype->code == kDLBfloat) &&
           entry.shape.size() == 2;
  }

  void chooseTables() {
    for (const std::string &name : request.tables.empty() ? file.index.keys() : request.tables) {
      if (isFloatMatrix(name))
        tables.insert(name);
      else if (!request.tables.empty())
        fail("'" + name + "' is " + typeName(file.index.typeOf(name)) +
             shapeText(file.index.find(name).shape) + ", but a table is a matrix of floats");
    }
    if (tables.empty())
      fail(request.source + " has no matrix of floats to pack");
  }

  Invocation startPacking(const Tensor &rows) {
    StringRef type = typeName(rows.dtype);
    if (!libraries.contains(type))
      libraries.emplace(type, compile(packingGraph(type, request.bits)));
    return {libraries.at(type).entry(), {rows}, 0};
  }

  /// The kernel's message, in terms of the whole table.
  [[noreturn]] void reject(const std::string &name, StringRef message, int64_t firstRow,
                           StringRef advice = {}) const {
    auto [before, after] = message.split(": ").second.rsplit(" (").first.split("'table'");
    std::string place = before.str();
    if (int64_t row = 0; before.consume_front("row ") && !before.consumeInteger(10, row))
      place = ("row " + Twine(firstRow + row) + before).str();
    fail(request.source + ": " + place + "'" + name + "'" + after + advice);
  }

  Entry packedEntry(const std::string &name, const Entry &entry) {
    Tensor none = Tensor::allocate(file.index.typeOf(name), {0, entry.shape[1]});
    try {
      int64_t rowBytes = startPacking(none).outputs()[0].tensor.shape[1];
      return {
          "U8", {entry.shape[0], rowBytes}, 0, static_cast<uint64_t>(entry.shape[0] * rowBytes)};
    } catch (const Error &error) {
      reject(name, error.what(), 0, "; name the tables to pack with --table");
    }
  }

  void copy(const Entry &entry, StagedFiles::Sink write, Progress &progress) const {
    std::string chunk;
    for (uint64_t done = 0; done < entry.size; done += chunk.size()) {
      chunk.resize(std::min(chunkBytes, entry.size - done));
      file.read(entry.offset + done, chunk.size(), chunk.data());
      write(chunk);
      progress.advance(chunk.size());
    }
  }

  std::vector<NamedTensor> packChunk(const std::string &name, const Tensor &rows,
                                     int64_t firstRow) {
    Invocation packing = startPacking(rows);
    try {
      packing.start();
    } catch (const Error &error) {
      reject(name, error.what(), firstRow);
    }
    return packing.outputs();
  }

  void pack(const std::string &name, const Entry &packed, StagedFiles::Sink write,
            Progress &progress) {
    Entry entry = file.index.find(name);
    DLDataType dtype = file.index.typeOf(name);
    int64_t height = entry.shape[0], width = entry.shape[1], rowBytes = width * dtype.bits / 8;
    int64_t step = std::max<int64_t>(int64_t(chunkBytes) / std::max<int64_t>(rowBytes, 64), 1);
    double largest = 0, errorSquares = 0, squares = 0;
    for (int64_t first = 0; first < height; first += step) {
      int64_t count = std::min(step, height - first);
      Tensor rows = Tensor::allocate(dtype, {count, width});
      file.read(entry.offset + first * rowBytes, rows.byteSize(), rows.data);
      std::vector<NamedTensor> results = packChunk(name, rows, first);
      write(results[0].tensor.bytes());
      for (int64_t row = 0; row < count; ++row) {
        auto figure = [&](int number) {
          return reinterpret_cast<const double *>(results[number].tensor.data)[row];
        };
        largest = std::max(largest, figure(1));
        errorSquares += figure(2) * figure(2);
        squares += figure(3) * figure(3);
      }
      progress.advance(rows.byteSize());
    }
    Progress::clear();
    outs() << formatv("{0}: {1}{2} -> ui8{3}, largest error {4:e2}, relative RMS error {5:e2}\n",
                      name, typeName(dtype), shapeText(entry.shape), shapeText(packed.shape),
                      largest, squares > 0 ? std::sqrt(errorSquares / squares) : 0.0);
    outs().flush();
  }

  const QuantizeRequest &request;
  OpenFile file;
  std::set<std::string> tables;
  /// By element type.
  std::map<StringRef, Library> libraries;
};

} // namespace

void quantizeCommand(const QuantizeRequest &request) {
  if (request.bits != 8 && request.bits != 4)
    fail("--bits must be 8 or 4, but is " + Twine(request.bits));
  if (sys::fs::equivalent(request.source, request.destination))
    fail(request.destination + " is the input, whose exact values would be lost");
  if (sys::fs::equivalent(request.destination, "/dev/stdout") && request.destination != "/dev/null")
    fail(request.destination + " is the standard output, which the tables' errors go to");
  Quantizer(request).run();
}

} // namespace sluice
