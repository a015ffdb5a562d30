#pragma once

#include <cstdint>
#include <set>
#include <string>

#include "net/hub/checksum.hpp"
#include "net/hub/http_client.hpp"
#include "net/hub/settings.hpp"

namespace troupe::hub {

/// A model on the hub, fixed at the commit that its main branch had when this was made.
/// A refusal is thrown as one line with its remedy.
class Repository {
 public:
  Repository(const Settings& settings, std::string id);

  const std::string& id() const { return id_; }
  const std::string& commit() const { return commit_; }
  const std::set<std::string>& files() const { return files_; }

  Checksum checksum(const std::string& file);

  /// One attempt. A server may ignore the range: only status 206 starts at `first_byte`.
  void read(const std::string& file, std::int64_t first_byte, const BodySink& on_body);

 private:
  std::string fetch_listing();
  std::string url_of(const std::string& file) const;
  void check(const HttpResponse& response, const std::string& file) const;

  const Settings& settings_;
  HttpClient client_;
  std::string id_;
  std::string commit_;
  std::set<std::string> files_;
};

}  // namespace troupe::hub
