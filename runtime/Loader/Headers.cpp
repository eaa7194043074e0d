#include "Loader/Headers.h"

#include "sluice/error.h"

#include <algorithm>
#include <cstring>

namespace sluice {
namespace {

/// The formats need three levels.
constexpr int maxNesting = 32;

bool nestsTooDeeply(std::string_view text) {
  int depth = 0;
  bool inString = false;
  for (size_t at = 0; at < text.size() && depth <= maxNesting; ++at) {
    char character = text[at];
    if (inString && character == '\\')
      ++at;
    else if (character == '"')
      inString = !inString;
    else if (!inString)
      depth += (character == '[' || character == '{') - (character == ']' || character == '}');
  }
  return depth > maxNesting;
}

/// Lists a few keys, starting with those that share the longest prefix and suffix with `wanted`.
std::string listNearest(std::vector<std::string> keys, const std::string &wanted) {
  constexpr size_t most = 4;
  auto likeness = [&](const std::string &key) {
    return (std::ranges::mismatch(key, wanted).in1 - key.begin()) +
           (std::mismatch(key.rbegin(), key.rend(), wanted.rbegin(), wanted.rend()).first -
            key.rbegin());
  };
  std::ranges::sort(keys, {}, [&](const std::string &key) {
    return std::pair(-likeness(key), std::string_view(key));
  });
  std::string text = keys.empty() ? "none" : "";
  for (size_t number = 0; number < std::min(keys.size(), most); ++number)
    text += (number ? ", " : "") + printable(keys[number]);
  return keys.size() > most ? text + " and " + std::to_string(keys.size() - most) + " more" : text;
}

} // namespace

nlohmann::json parseJson(const std::string &subject, std::string_view text) {
  if (text.size() > maxHeaderBytes)
    throw Error(subject + " has " + std::to_string(text.size()) + " bytes, but the limit is " +
                std::to_string(maxHeaderBytes));
  if (nestsTooDeeply(text))
    throw Error(subject + " nests more than " + std::to_string(maxNesting) + " levels deep");
  // The parser would take a zero byte for the end of the text.
  if (text.find('\0') != std::string_view::npos)
    throw Error(subject + " is not JSON: it has a zero byte");
  try {
    return nlohmann::json::parse(text);
  } catch (const nlohmann::json::exception &error) {
    throw Error(subject + " is not JSON: " + printable(std::strchr(error.what(), ' ') + 1, 200));
  }
}

std::string printable(const std::string &text, size_t most) {
  std::string line = text.substr(0, most);
  std::ranges::replace_if(line, [](unsigned char each) { return each < ' '; }, '?');
  return line;
}

std::string describeAbsent(const std::string &wanted, std::vector<std::string> keys) {
  return "there is no tensor '" + printable(wanted) + "'; it has " +
         listNearest(std::move(keys), wanted);
}

} // namespace sluice
