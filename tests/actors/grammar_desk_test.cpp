#include "actors/request/grammar_desk.hpp"

#include <catch2/catch.hpp>
#include <deque>

#include "text/grammar/grammar.hpp"

namespace troupe {
namespace {

constexpr std::size_t grammar_size = 10'000;

/// A request that waits for its grammar, and then holds it.
struct Customer {
  std::shared_ptr<const void> wanted = std::make_shared<int>();
  std::optional<GrammarAnswer> answer;

  const GrammarLease& lease() const { return std::get<GrammarLease>(answer.value()); }
  const RequestError& error() const { return std::get<RequestError>(answer.value()); }
};

/// A desk whose cache has room for three grammars, and whose compilations end when told to.
struct Shop {
  Customer& order(const std::string& key, const std::string& field = "format") {
    Customer& customer = customers.emplace_back();
    desk.order(
        {key,
         std::make_shared<grammar::Constraint>(grammar::Constraint{.text = key, .field = field}),
         [&customer](GrammarAnswer answer) { customer.answer = std::move(answer); },
         customer.wanted});
    hand_out();
    return customer;
  }

  void end(const CompileJob& job, CompileOutcome outcome = CompileOutcome::compiled,
           std::size_t bytes = grammar_size) {
    CompileResult result{.id = job.id, .outcome = outcome, .grammar_bytes = bytes};
    if (outcome == CompileOutcome::compiled) result.grammar = std::make_shared<grammar::Grammar>();
    result.error.param = job.constraint->field;
    desk.complete(std::move(result));
    hand_out();
  }

  /// Orders a grammar and lets go of it. True if it had to be compiled.
  bool use(const std::string& key, std::size_t bytes = grammar_size) {
    Customer& customer = order(key);
    const std::optional<CompileJob> job = desk.next_job();
    if (job) end(*job, CompileOutcome::compiled, bytes);
    REQUIRE(customer.lease()->key == key);
    customer.answer.reset();
    return job.has_value();
  }

  void hand_out() {
    for (const auto& answer : desk.take_answers()) answer();
  }

  void leave(Customer& customer) {
    customer.wanted.reset();
    desk.drop_unwanted();
  }

  GrammarDesk desk{3 * grammar_size + 1000};
  std::deque<Customer> customers;
};

TEST_CASE("concurrent first orders compile once, and later ones not at all") {
  Shop shop;
  const Customer& first = shop.order("a");
  const CompileJob job = shop.desk.next_job().value();
  const Customer& second = shop.order("a", "other");
  CHECK_FALSE(shop.desk.next_job());
  CHECK(shop.desk.take_report().waiting_requests == 2);
  shop.end(job);
  CHECK(first.lease() == second.lease());
  CHECK(shop.order("a").lease() == first.lease());
  const GrammarReport report = shop.desk.take_report();
  CHECK(report.compilations.size() == 1);
  CHECK(report.cache_hits == 1);
  CHECK(report.waiting_requests == 0);
  CHECK(report.cache_bytes == first.lease()->bytes());
}

TEST_CASE("the least recently used grammar goes first") {
  Shop shop;
  for (const char* key : {"a", "b", "c"}) CHECK(shop.use(key));
  CHECK_FALSE(shop.use("a"));
  CHECK(shop.use("d"));
  CHECK_FALSE(shop.use("a"));
  CHECK_FALSE(shop.use("c"));
  CHECK(shop.use("b"));
  CHECK(shop.use(std::string(grammar_size, 'k')));  // Its key takes the room of a grammar.
  CHECK_FALSE(shop.use("b"));
  CHECK(shop.use("c"));
}

TEST_CASE("only so many small grammars are kept") {
  Shop shop{.desk = GrammarDesk(1 << 30)};
  for (std::size_t key = 0; key <= GrammarCache::max_idle_grammars; ++key) {
    shop.use(std::to_string(key), 1);
  }
  CHECK_FALSE(shop.use("1"));
  CHECK(shop.use("0"));
}

TEST_CASE("grammars in use stay and count, so one more can be refused") {
  Shop shop;
  for (const char* key : {"a", "b", "c", "d"}) {
    shop.order(key);
    shop.end(shop.desk.next_job().value());
  }
  CHECK(shop.customers[3].error().kind == RequestError::Kind::overloaded);
  shop.customers[1].answer.reset();
  CHECK(shop.use("d"));
  CHECK_FALSE(shop.use("a"));

  const Customer& greedy = shop.order("e");
  shop.end(shop.desk.next_job().value(), CompileOutcome::compiled, 4 * grammar_size);
  CHECK(greedy.error().kind == RequestError::Kind::invalid);
  CHECK(greedy.error().code == "grammar_too_large");
  CHECK(greedy.error().param == "format");
}

TEST_CASE("a compilation stops when its last order is withdrawn") {
  Shop shop;
  Customer& first = shop.order("a");
  Customer& second = shop.order("a");
  const CompileJob job = shop.desk.next_job().value();
  shop.leave(shop.order("never started"));
  shop.leave(first);
  CHECK_FALSE(*job.stop);
  shop.leave(second);
  CHECK(*job.stop);

  SECTION("and counts as cancelled") {
    shop.end(job, CompileOutcome::cancelled);
    CHECK(shop.desk.take_report().compilations.at(0).outcome == CompileOutcome::cancelled);
  }
  SECTION("and starts anew for an order that comes just too late") {
    const Customer& late = shop.order("a");
    shop.end(job, CompileOutcome::cancelled);
    const CompileJob again = shop.desk.next_job().value();
    CHECK_FALSE(*again.stop);
    shop.end(again);
    CHECK(late.lease());
  }
  CHECK_FALSE(shop.desk.next_job());
  CHECK(shop.desk.take_report().waiting_requests == 0);
}

TEST_CASE("a refusal names each order's own field") {
  Shop shop;
  for (const char* field : {"one", "two", "one"}) shop.order("a", field);
  int compilations = 0;
  for (; const auto job = shop.desk.next_job(); ++compilations)
    shop.end(*job, CompileOutcome::refused);
  CHECK(compilations == 2);
  CHECK(shop.customers[0].error().param == "one");
  CHECK(shop.customers[1].error().param == "two");
  CHECK(shop.customers[2].error().param == "one");
}

TEST_CASE("slow grammars leave a thread for quick ones, and all get their turn") {
  Shop shop;
  std::vector<CompileJob> slow;
  for (int index = 0; index < GrammarDesk::threads; ++index) {
    shop.order("slow " + std::to_string(index));
    slow.push_back(shop.desk.next_job().value());
  }
  shop.order("quick");
  for (const CompileJob& job : slow) shop.desk.mark_slow(job.id);
  CHECK_FALSE(*slow.front().stop);
  REQUIRE(*slow.back().stop);
  shop.end(slow.back(), CompileOutcome::cancelled);
  const CompileJob quick = shop.desk.next_job().value();
  CHECK(quick.constraint->text == "quick");
  shop.end(quick);
  shop.desk.mark_slow(quick.id);
  CHECK_FALSE(shop.desk.next_job());

  shop.end(slow.front());
  const CompileJob resumed = shop.desk.next_job().value();
  CHECK(resumed.constraint == slow.back().constraint);
  shop.desk.mark_slow(resumed.id);
  CHECK_FALSE(*resumed.stop);
}

}  // namespace
}  // namespace troupe
