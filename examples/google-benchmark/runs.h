// Run-length coding: each run is a count from 1 to 255, and then its byte.
#pragma once
#include <string>

std::string encode(const std::string &plain);
std::string decode(const std::string &coded);
