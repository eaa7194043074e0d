// What the readers of files with named tensors share.
#pragma once

#include <nlohmann/json.hpp>

#include <string>
#include <vector>

namespace sluice {

/// The limit of the `.safetensors` format.
constexpr uint64_t maxHeaderBytes = 100'000'000;

/// An error starts with `subject`.
nlohmann::json parseJson(const std::string &subject, std::string_view text);

/// A name from a file, short and on one line.
std::string printable(const std::string &text, size_t most = 80);
/// Says that there is no tensor `wanted`, and which are most like it.
std::string describeAbsent(const std::string &wanted, std::vector<std::string> keys);

} // namespace sluice
