#include "net/hub/checksum.hpp"

#include <fmt/core.h>
#include <openssl/evp.h>

#include <fstream>
#include <memory>
#include <stdexcept>
#include <vector>

namespace troupe::hub {
namespace {

constexpr std::size_t sha1_digits = 40;
constexpr std::size_t sha256_digits = 64;

}  // namespace

bool is_hash(std::string_view text) {
  return (text.size() == sha1_digits || text.size() == sha256_digits) &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool matches(const std::filesystem::path& file, const Checksum& checksum) {
  std::error_code error;
  const auto size_bytes = static_cast<std::int64_t>(std::filesystem::file_size(file, error));
  if (error || size_bytes != checksum.size_bytes) return false;

  const bool is_git_blob = checksum.hash.size() == sha1_digits;
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> digest(EVP_MD_CTX_new(),
                                                                  EVP_MD_CTX_free);
  if (EVP_DigestInit_ex(digest.get(), is_git_blob ? EVP_sha1() : EVP_sha256(), nullptr) != 1) {
    throw std::runtime_error("OpenSSL offers no SHA-1 or SHA-256 to verify downloads with");
  }
  if (is_git_blob) {
    const std::string header = fmt::format("blob {}", size_bytes);
    EVP_DigestUpdate(digest.get(), header.c_str(), header.size() + 1);  // With its NUL.
  }
  std::ifstream stream(file, std::ios::binary);
  std::vector<char> buffer(1 << 20);
  while (stream.read(buffer.data(), std::ssize(buffer)).gcount() > 0) {
    EVP_DigestUpdate(digest.get(), buffer.data(), stream.gcount());
  }

  unsigned char bytes[EVP_MAX_MD_SIZE];
  unsigned length = 0;
  EVP_DigestFinal_ex(digest.get(), bytes, &length);
  std::string hash;
  for (unsigned i = 0; i < length; ++i) hash += fmt::format("{:02x}", bytes[i]);
  return hash == checksum.hash;
}

}  // namespace troupe::hub
