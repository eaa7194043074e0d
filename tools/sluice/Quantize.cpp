#include "Quantize.h"
#include "Packer.h"
#include "Progress.h"

#include "Fail.h"
#include "Files/Safetensors.h"
#include "Files/StagedFiles.h"
#include "Loader/OpenFile.h"

#include "llvm/Support/FormatVariadic.h"

#include <set>

using namespace llvm;

namespace sluice {
namespace {

using Entry = SafetensorsIndex::Entry;

constexpr uint64_t chunkBytes = 8 << 20;

class Quantizer {
public:
  explicit Quantizer(const QuantizeRequest &request)
      : request(request), file(request.source), packer(request.bits) {}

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
      metadata[SafetensorsIndex::bitsFieldOf(name)] = std::to_string(request.bits);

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

  [[noreturn]] void reject(const std::string &name, StringRef message, int64_t firstRow,
                           StringRef advice = {}) const {
    fail(request.source + ": " + Packer::reword(message, name, firstRow) + advice);
  }

  Entry packedEntry(const std::string &name, const Entry &entry) {
    DLDataType dtype = file.index.typeOf(name);
    try {
      int64_t rowBytes = packer.packedWidth(dtype, entry.shape[1]);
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

  Tensor packChunk(const std::string &name, const Tensor &rows, int64_t firstRow,
                   PackingError &errorSoFar) {
    try {
      return packer.pack(rows, errorSoFar);
    } catch (const Error &error) {
      reject(name, error.what(), firstRow);
    }
  }

  void pack(const std::string &name, const Entry &packed, StagedFiles::Sink write,
            Progress &progress) {
    Entry entry = file.index.find(name);
    DLDataType dtype = file.index.typeOf(name);
    int64_t height = entry.shape[0], width = entry.shape[1], rowBytes = width * dtype.bits / 8;
    int64_t step = std::max<int64_t>(int64_t(chunkBytes) / std::max<int64_t>(rowBytes, 64), 1);
    PackingError error;
    for (int64_t first = 0; first < height; first += step) {
      int64_t count = std::min(step, height - first);
      Tensor rows = Tensor::allocate(dtype, {count, width});
      file.read(entry.offset + first * rowBytes, rows.byteSize(), rows.data);
      write(packChunk(name, rows, first, error).bytes());
      progress.advance(rows.byteSize());
    }
    Progress::clear();
    outs() << error.describe(name, dtype, entry.shape, packed.shape);
    outs().flush();
  }

  const QuantizeRequest &request;
  OpenFile file;
  Packer packer;
  std::set<std::string> tables;
};

} // namespace

void quantizeCommand(const QuantizeRequest &request) {
  if (request.bits != 8 && request.bits != 4)
    fail("--bits must be 8 or 4, but is " + Twine(request.bits));
  requireNoInput(request.destination, request.source);
  requireFormat(request.destination, {".safetensors"});
  if (sys::fs::equivalent(request.destination, "/dev/stdout") && request.destination != "/dev/null")
    fail(request.destination + " is the standard output, which the tables' errors go to");
  Quantizer(request).run();
}

} // namespace sluice
