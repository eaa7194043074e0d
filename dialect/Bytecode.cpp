// MLIR stores an op's attributes by position, so one more would make older bytecode unreadable. An
// op that gains one sets `useCustomPropertiesEncoding`, is stored by name from that version on, and
// keeps a reader for its old layout here.
#include "Bytecode.h"
#include "Ops.h"

using namespace mlir;

namespace sluice {
namespace {

/// Version 0 wrote no number. Version 1 stores `embedding` and `embedding_bag` by name.
constexpr uint64_t currentVersion = 1;

bool isVersion0(DialectBytecodeReader &reader) {
  return failed(reader.getDialectVersion<SluiceDialect>());
}

template <typename Op>
LogicalResult readByName(DialectBytecodeReader &reader, typename Op::Properties &properties) {
  DictionaryAttr all;
  if (failed(reader.readAttribute(all)))
    return failure();
  return Op::setPropertiesFromAttr(properties, all, [&] { return reader.emitError(); });
}

template <typename Op>
void writeByName(DialectBytecodeWriter &writer, Op op) {
  Attribute all = Op::getPropertiesAsAttr(op.getContext(), op.getProperties());
  writer.writeAttribute(all ? all : DictionaryAttr::get(op.getContext()));
}

template <typename... Attributes>
bool readInOrder(DialectBytecodeReader &reader, Attributes &...attributes) {
  return (succeeded(reader.readOptionalAttribute(attributes)) && ...);
}

} // namespace

void BytecodeVersions::writeVersion(DialectBytecodeWriter &writer) const {
  writer.writeVarInt(currentVersion);
}

std::unique_ptr<DialectVersion> BytecodeVersions::readVersion(DialectBytecodeReader &reader) const {
  uint64_t version = 0;
  if (failed(reader.readVarInt(version)))
    return nullptr;
  if (version <= currentVersion)
    return std::make_unique<DialectVersion>();
  reader.emitError("the graph has version ")
      << version << " of Sluice's ops, but this release reads up to " << currentVersion;
  return nullptr;
}

LogicalResult EmbeddingOp::readProperties(DialectBytecodeReader &reader, OperationState &state) {
  auto &own = state.getOrAddProperties<Properties>();
  if (!isVersion0(reader))
    return readByName<EmbeddingOp>(reader, own);
  return success(
      readInOrder(reader, own.max_norm, own.norm_type, own.padding_idx, own.zero_padding_output));
}

LogicalResult EmbeddingBagOp::readProperties(DialectBytecodeReader &reader, OperationState &state) {
  auto &own = state.getOrAddProperties<Properties>();
  if (!isVersion0(reader))
    return readByName<EmbeddingBagOp>(reader, own);
  if (!readInOrder(reader, own.include_last_offset, own.max_norm) ||
      failed(reader.readAttribute(own.mode)) || !readInOrder(reader, own.norm_type))
    return failure();
  MutableArrayRef<int32_t> segments(own.operandSegmentSizes);
  // From MLIR's format 6 on, these come last and are no attribute.
  if (reader.getBytecodeVersion() >= 6)
    return success(readInOrder(reader, own.padding_idx) &&
                   succeeded(reader.readSparseArray(segments)));
  DenseI32ArrayAttr sizes;
  if (failed(reader.readAttribute(sizes)) || sizes.size() != std::ssize(segments))
    return failure();
  llvm::copy(sizes.asArrayRef(), segments.begin());
  return success(readInOrder(reader, own.padding_idx));
}

void EmbeddingOp::writeProperties(DialectBytecodeWriter &writer) { writeByName(writer, *this); }
void EmbeddingBagOp::writeProperties(DialectBytecodeWriter &writer) { writeByName(writer, *this); }

} // namespace sluice
