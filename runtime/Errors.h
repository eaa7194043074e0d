#pragma once

#include "sluice/abi.h"

namespace sluice::runtime {

/// Writes the messages of one call into its context, each led by the entry's name.
class Errors {
public:
  Errors(const char *name, SluiceContext &context) : name(name), context(context) {
    context.message[0] = '\0';
  }

  [[gnu::cold, gnu::format(printf, 3, 4)]] SluiceStatus fail(SluiceStatus status,
                                                             const char *format, ...) const;
  /// Reports a check of generated code, with a value for each `{}` in `text`.
  [[gnu::cold]] SluiceStatus failCheck(SluiceStatus status, const char *text,
                                       const int64_t *values) const;
  /// The same for a `text` that names its own entry.
  [[gnu::cold]] SluiceStatus failAsRecorded(SluiceStatus status, const char *text,
                                            const int64_t *values) const;

private:
  const char *name;
  SluiceContext &context;
};

struct Text {
  char chars[160];
};

/// Such as `bf16`.
Text typeText(DLDataType type);
/// Such as `[?, 128]`. With `markDynamic` off, a negative extent shows as its number.
Text shapeText(const int64_t *extents, int32_t rank, bool markDynamic = false);

} // namespace sluice::runtime
