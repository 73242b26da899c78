#include <cstdio>
#include <cstring>

#include "runs.h"

int main(int count, char **arguments) {
  if (count > 1 && !std::strcmp(arguments[1], "--version")) return std::puts("codec 1.0") < 0;
  std::string plain;
  for (int byte; (byte = std::getchar()) != EOF;) plain += static_cast<char>(byte);
  const std::string coded = encode(plain);
  return std::fwrite(coded.data(), 1, coded.size(), stdout) != coded.size();
}
