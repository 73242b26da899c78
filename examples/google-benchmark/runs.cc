#include "runs.h"

std::string encode(const std::string &plain) {
  std::string coded;
  for (size_t start = 0, end = 0; start < plain.size(); start = end) {
    while (end < plain.size() && end - start < 255 && plain[end] == plain[start]) end++;
    coded += static_cast<char>(end - start);
    coded += plain[start];
  }
  return coded;
}

std::string decode(const std::string &coded) {
  std::string plain;
  for (size_t at = 0; at + 1 < coded.size(); at += 2)
    plain.append(static_cast<unsigned char>(coded[at]), coded[at + 1]);
  return plain;
}
