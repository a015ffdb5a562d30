#include "gpu/cpu/instruction_sets.hpp"

#include <catch2/catch.hpp>
#include <string>

#if defined(__x86_64__)

namespace troupe::testing {

TEST_CASE("an instruction set needs all its features, and a system that saves its registers") {
  const auto names = [](const cpu::X86Features& features) {
    std::string all;
    for (const cpu::Kernels* kernels : cpu::kernels_for(features)) all.append(kernels->name) += ';';
    return all;
  };
  // The bits' numbers are from Intel's manual.
  const cpu::X86Features every{.leaf_1_ecx = 1U << 12 | 1U << 28 | 1U << 29,
                               .leaf_7_ebx = 1U << 5 | 1U << 16 | 1U << 30 | 1U << 31,
                               .leaf_7_ecx = 1U << 11,
                               .leaf_7_1_eax = 1U << 4,
                               .saved_state = 0xe7};
  const auto without = [&](unsigned cpu::X86Features::* word, int bit) {
    cpu::X86Features features = every;
    features.*word &= ~(1U << bit);
    return names(features);
  };
  using Features = cpu::X86Features;
  CHECK(names(every) == "AVX-512 VNNI;AVX-VNNI;AVX2;portable;");
  CHECK(names({}) == "portable;");
  for (const int bit : {12, 28, 29}) CHECK(without(&Features::leaf_1_ecx, bit) == "portable;");
  for (const int bit : {1, 2}) CHECK(without(&Features::saved_state, bit) == "portable;");
  CHECK(without(&Features::leaf_7_ebx, 5) == "portable;");
  const std::string narrow = "AVX-VNNI;AVX2;portable;";
  for (const int bit : {16, 30, 31}) CHECK(without(&Features::leaf_7_ebx, bit) == narrow);
  for (const int bit : {5, 6, 7}) CHECK(without(&Features::saved_state, bit) == narrow);
  CHECK(without(&Features::leaf_7_ecx, 11) == narrow);
  CHECK(without(&Features::leaf_7_1_eax, 4) == "AVX-512 VNNI;AVX2;portable;");
}

}  // namespace troupe::testing

#endif
