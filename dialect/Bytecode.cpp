// MLIR stores an op's attributes by position, so one more would make older bytecode unreadable. An
// op that gains one sets `useCustomPropertiesEncoding`, is stored by name from that version on, and
// keeps a reader for its old layout here.
#include "Bytecode.h"
#include "Ops.h"

using namespace mlir;

namespace sluice {
namespace {

/// Version 1 stores `embedding` and `embedding_bag` by name.
constexpr uint64_t currentVersion = 1;

template <typename Op>
LogicalResult readByName(DialectBytecodeReader &reader, OperationState &state) {
  DictionaryAttr all;
  if (failed(reader.readAttribute(all)))
    return failure();
  return Op::setPropertiesFromAttr(state.getOrAddProperties<typename Op::Properties>(), all,
                                   [&] { return reader.emitError(); });
}

template <typename Op>
void writeByName(DialectBytecodeWriter &writer, Op op) {
  Attribute all = Op::getPropertiesAsAttr(op.getContext(), op.getProperties());
  writer.writeAttribute(all ? all : DictionaryAttr::get(op.getContext()));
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
  return readByName<EmbeddingOp>(reader, state);
}

LogicalResult EmbeddingBagOp::readProperties(DialectBytecodeReader &reader, OperationState &state) {
  return readByName<EmbeddingBagOp>(reader, state);
}

void EmbeddingOp::writeProperties(DialectBytecodeWriter &writer) { writeByName(writer, *this); }
void EmbeddingBagOp::writeProperties(DialectBytecodeWriter &writer) { writeByName(writer, *this); }

} // namespace sluice
