#include "graft/quantizer/observers.h"

#include <algorithm>
#include <limits>
#include <random>
#include <string>
#include <vector>

#include "graft/ir/testing.h"
#include "graft/model/io/atomic_file.h"
#include "graft/quantizer/recipe.h"
#include "graft/quantizer/statistics.h"

namespace graft {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Activations = proto::Settings::Activations;

std::vector<float> Normal(int count, float deviation) {
  std::mt19937 random(count);
  std::normal_distribution<float> normal(0, deviation);
  std::vector<float> values(count);
  std::ranges::generate(values, [&] { return normal(random); });
  return values;
}

Statistics Shard(const std::vector<float>& values) {
  Statistics shard;
  shard.set_version(kStatisticsVersion);
  shard.set_calls(1);
  Observe(values, *shard.add_tensors());
  ObserveChannels(values, 2, 1, *shard.mutable_tensors(0));
  return shard;
}

TEST(ObserversTest, PercentilesAreWithinABinOfTheSortedValues) {
  std::vector<float> values = Normal(20000, 1);
  TensorStatistics seen;
  Observe(values, seen);
  Activations settings;
  settings.set_observer(proto::Settings::PERCENTILE);
  settings.set_percentile(99);
  const ValueRange range = ObservedRange(seen, settings);
  std::ranges::sort(values);
  const float bin = (seen.max() - seen.min()) / kHistogramBins;
  EXPECT_NEAR(range.min, values[200], bin);
  EXPECT_NEAR(range.max, values[19800], bin);

  settings.set_percentile(100);
  EXPECT_EQ(ObservedRange(seen, settings).min, values.front());
  EXPECT_EQ(ObservedRange(seen, settings).max, values.back());
}

TEST(ObserversTest, TheWidestFloatsHaveAFiniteScale) {
  constexpr float kMost = std::numeric_limits<float>::max();
  TensorStatistics seen;
  Observe({-kMost, kMost, std::numeric_limits<float>::quiet_NaN()}, seen);
  EXPECT_EQ(seen.count(), 2);
  EXPECT_EQ(seen.non_finite(), 1);
  EXPECT_LT(FitGrid(ObservedRange(seen, {}), {}).scale, kMost);
}

TEST(ObserversTest, ChannelsFollowTheLayout) {
  TensorStatistics seen;
  ObserveChannels({1, 2, 10, 20, 3, -4, 30, 40}, 2, 2, seen);
  EXPECT_THAT(seen.channel_min(), ElementsAre(-4, 10));
  EXPECT_THAT(seen.channel_max(), ElementsAre(3, 40));
  EXPECT_THAT(seen.channel_sum(), ElementsAre(2, 100));
}

TEST(StatisticsTest, ShardsFromFilesMergeToTheWhole) {
  std::vector<float> all;
  Statistics total;
  const std::string path = testing::TempDir() + "shard.stats";
  for (const auto& values :
       {Normal(9000, 1), Normal(5000, 3), Normal(800, 2)}) {
    all.insert(all.end(), values.begin(), values.end());
    ASSERT_OK(SaveStatistics(Shard(values), path));
    ASSERT_OK_AND_ASSIGN(const Statistics shard, LoadStatistics(path));
    ASSERT_OK(MergeStatistics(shard, total));
  }
  ASSERT_OK(CheckStatistics(total));
  const TensorStatistics whole = Shard(all).tensors(0);
  const TensorStatistics& merged = total.tensors(0);
  EXPECT_EQ(total.calls(), 3);
  EXPECT_EQ(merged.count(), whole.count());
  EXPECT_EQ(merged.min(), whole.min());
  EXPECT_EQ(merged.channel_max(1), whole.channel_max(1));
  EXPECT_NEAR(merged.channel_sum(0), whole.channel_sum(0), 1e-9);
  Activations settings;
  settings.set_observer(proto::Settings::PERCENTILE);
  settings.set_percentile(90);
  EXPECT_NEAR(ObservedRange(merged, settings).max,
              ObservedRange(whole, settings).max,
              (whole.max() - whole.min()) / kHistogramBins);
}

TEST(StatisticsTest, RejectsWhatNoCalibrationOfThisModelGave) {
  Statistics total = Shard({1, 2});
  const auto merged = [&](auto edit) {
    Statistics shard = total;
    edit(shard);
    return std::string(MergeStatistics(shard, total).message());
  };
  EXPECT_THAT(merged([](Statistics& s) { s.set_weight_norm(1); }),
              HasSubstr("other weights"));
  EXPECT_THAT(merged([](Statistics& s) { s.add_tensors(); }),
              HasSubstr("other layers"));
  EXPECT_THAT(merged([](Statistics& s) { s.set_version(2); }),
              HasSubstr("version 2"));
  EXPECT_THAT(
      merged([](Statistics& s) { s.mutable_tensors(0)->add_histogram(0); }),
      HasSubstr("damaged"));
  EXPECT_THAT(
      merged([](Statistics& s) { s.mutable_tensors(0)->clear_channel_min(); }),
      HasSubstr("damaged"));
  EXPECT_EQ(total.calls(), 1);

  const std::string path = testing::TempDir() + "text.stats";
  ASSERT_OK(WriteFileAtomically(path, "version: 1"));
  EXPECT_THAT(LoadStatistics(path).status().message(),
              HasSubstr("not a file of statistics"));
}

TEST(RecipeTest, NamesSurviveAFile) {
  Recipe recipe;
  KeepFloat("a \"quoted\"\nname, größer", recipe);
  const std::string path = testing::TempDir() + "recipe.textproto";
  ASSERT_OK(SaveRecipe(recipe, path));
  ASSERT_OK_AND_ASSIGN(const Recipe loaded, LoadRecipe(path));
  EXPECT_EQ(loaded.version(), kRecipeVersion);
  EXPECT_EQ(loaded.layers(0).select(), recipe.layers(0).select());
  EXPECT_OK(ParseRecipe("\xEF\xBB\xBF# From Notepad.\r\nversion: 1\r\n"));
}

TEST(RecipeTest, SaysWhatIsWrong) {
  for (const auto& [text, message] : {
           std::pair("defaults {\n precison: FLOAT }", "line 2, column"),
           {"version: 3 novelty: true", "has version 3"},
           {"defaults { weights { bits: 5 } }", "4 or 8"},
           {"defaults { weights { group_size: 1 } }", "2 or more"},
           {"defaults { precision: 9 }", "no such precision"},
           {"defaults { smoothing: nan }", "from 0 to 1"},
           {"defaults { activations { percentile: 0.99 } }", "above 50"},
           {"layers { select: 'a' settings { activations { range {} } } }",
            "a: a range must be"},
           {"layers {}", "cannot be empty"},
           {"\xFF\xFEv", "UTF-16"},
       }) {
    EXPECT_THAT(ParseRecipe(text).status().message(), HasSubstr(message));
  }
}

}  // namespace
}  // namespace graft
