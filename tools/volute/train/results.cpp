#include "train/results.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

namespace volute::cli {
namespace {

constexpr std::size_t max_classes_shown = 30;
constexpr std::size_t max_mistakes_shown = 24;

constexpr std::string_view style = R"(
body{font:15px/1.45 system-ui,sans-serif;color:#1d2430;background:#fff;max-width:68rem;margin:2rem auto;padding:0 1rem}
h1{margin-bottom:0} h2{margin:2rem 0 .3rem} p{color:#556070;margin:.2rem 0 .8rem}
svg{width:31rem;max-width:100%;margin-right:1rem;font-size:12px} svg text{fill:#556070} svg line{stroke:#e1e5ea}
polyline{fill:none!important;stroke-width:2} .train{stroke:#c9701a;fill:#c9701a} .test{stroke:#2563c9;fill:#2563c9}
svg text.train{stroke:none;fill:#c9701a} svg text.test{stroke:none;fill:#2563c9}
.scroll{overflow-x:auto} table{border-collapse:collapse;font-size:13px}
td{min-width:2.6rem;height:2rem;text-align:center;border:1px solid #e1e5ea}
th{font-weight:500;text-align:right;padding:.3rem .5rem} thead th{vertical-align:bottom;text-align:center}
th span{display:inline-block;max-inline-size:12rem;overflow:hidden;text-overflow:ellipsis;white-space:nowrap}
thead span{writing-mode:vertical-rl;transform:rotate(180deg)}
.mistakes{display:grid;grid-template-columns:repeat(auto-fill,minmax(9.5rem,1fr));gap:1rem}
figure{margin:0;font-size:13px;overflow-wrap:anywhere} img{width:100%;border-radius:4px} small{color:#556070}
)";

std::string escaped(std::string_view text) {
  std::string html;
  for (const char letter : text) {
    html += !std::string_view("&<>\"'").contains(letter) ? std::string(1, letter) : fmt::format("&#{};", int{letter});
  }
  return "<bdi>" + html + "</bdi>";
}

std::string base64(std::string_view bytes) {
  constexpr std::string_view digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  const auto at = [&](std::size_t i) { return i < bytes.size() ? static_cast<unsigned char>(bytes[i]) : 0U; };
  std::string text;
  for (std::size_t bit = 0; bit < 8 * bytes.size(); bit += 6) {
    text += digits[((at(bit / 8) << 8 | at(bit / 8 + 1)) >> (10 - bit % 8)) & 63];
  }
  return text.append(-text.size() % 4, '=');
}

/// A round distance between about five lines over a span.
double tick_step(double span) {
  const double unit = std::pow(10, std::floor(std::log10(span / 5)));
  return unit * (span > 25 * unit ? 10 : (span > 10 * unit ? 5 : 2));
}

std::string chart(std::string_view title, const std::vector<Epoch>& epochs, double Epoch::* train,
                  double Epoch::* test) {
  double low = epochs[0].*train;
  double high = low;
  for (const Epoch& epoch : epochs) {
    for (const double value : {epoch.*train, epoch.*test}) {
      if (std::isfinite(value)) std::tie(low, high) = std::minmax({low, high, value});
    }
  }
  const double step = tick_step(std::max({high - low, high / 100, 1e-3}));
  const double bottom = std::floor(low / step);
  const int lines = std::max(1, static_cast<int>(std::ceil(high / step) - bottom));
  const auto x = [&](std::size_t i) { return 56 + 410.0 * i / std::max<std::size_t>(epochs.size() - 1, 1); };
  const auto y = [&](double value) { return 240 - 200 * (value / step - bottom) / lines; };

  std::string svg = fmt::format(R"(<svg viewBox="0 0 480 280" role="img" aria-label="{0} by epoch">)"
                                R"(<text x="56" y="20" font-weight="600">{0}</text><text x="245" y="277">epoch</text>)",
                                title);
  for (int line = 0; line <= lines; ++line) {
    const double value = (bottom + line) * step;
    svg += fmt::format(R"(<line x1="56" x2="466" y1="{0:.1f}" y2="{0:.1f}"/>)"
                       R"(<text x="48" y="{0:.1f}" dy="4" text-anchor="end">{1:.4g}</text>)",
                       y(value), value);
  }
  for (std::size_t i = 0; i < epochs.size(); i += (epochs.size() + 11) / 12) {
    svg += fmt::format(R"(<text x="{:.1f}" y="258" text-anchor="middle">{}</text>)", x(i), i + 1);
  }
  for (const auto& [name, field] : {std::pair{"train", train}, std::pair{"test", test}}) {
    std::string points;
    svg +=
        fmt::format(R"(<text class="{0}" x="{1}" y="20">{0}</text><g class="{0}">)", name, field == train ? 400 : 443);
    for (std::size_t i = 0; i < epochs.size(); ++i) {
      const double value = epochs[i].*field;
      if (!std::isfinite(value)) continue;
      points += fmt::format("{:.1f},{:.1f} ", x(i), y(value));
      svg += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="2.5"><title>{:.4f}</title></circle>)", x(i), y(value),
                         value);
    }
    svg += fmt::format(R"(<polyline points="{}"/></g>)", points);
  }
  return svg + "</svg>\n";
}

std::string confusion_matrix(const Collection& pictures, const std::vector<Verdict>& verdicts) {
  const std::vector<std::string>& classes = pictures.classes;
  std::map<std::pair<std::int64_t, std::int64_t>, int> counts;
  std::vector<int> totals(classes.size());
  std::vector<int> mistakes(classes.size());
  for (std::size_t i = 0; i < verdicts.size(); ++i) {
    const std::int64_t label = pictures.test.labels[i];
    ++counts[{label, verdicts[i].predicted}];
    ++totals[label];
    if (verdicts[i].predicted != label) ++mistakes[label], ++mistakes[verdicts[i].predicted];
  }
  std::vector<std::int64_t> shown(classes.size());
  std::iota(shown.begin(), shown.end(), 0);
  std::string html = "<h2>Confusion matrix</h2><p>Rows are the true classes, and columns what the model said.";
  if (shown.size() > max_classes_shown) {
    std::ranges::stable_sort(shown, std::greater{}, [&](std::int64_t label) { return mistakes[label]; });
    shown.resize(max_classes_shown);
    html += fmt::format(" These are the {} most confused of {} classes.", max_classes_shown, classes.size());
  }

  html += R"(</p><div class="scroll"><table><thead><tr><th></th>)";
  for (const std::int64_t column : shown) html += fmt::format("<th><span>{}</span></th>", escaped(classes[column]));
  html += "</tr></thead><tbody>\n";
  for (const std::int64_t row : shown) {
    html += fmt::format("<tr><th><span>{}</span></th>", escaped(classes[row]));
    for (const std::int64_t column : shown) {
      const int count = counts[{row, column}];
      html += count == 0 ? "<td></td>"
                         : fmt::format(R"html(<td style="background:rgb({} / {:.2f})">{}</td>)html",
                                       row == column ? "70 135 235" : "235 110 70",
                                       0.7 * std::sqrt(1.0 * count / totals[row]), count);
    }
    html += "</tr>\n";
  }
  return html + "</tbody></table></div>\n";
}

std::string worst_mistakes(const Collection& pictures, const std::vector<Verdict>& verdicts) {
  const Pictures& test = pictures.test;
  std::vector<std::int64_t> wrong;
  for (std::int64_t i = 0; i < test.size(); ++i) {
    if (verdicts[i].predicted != test.labels[i]) wrong.push_back(i);
  }
  std::ranges::stable_sort(wrong, std::greater{}, [&](std::int64_t i) { return verdicts[i].loss; });
  std::string html =
      fmt::format(R"(<h2>Worst mistakes</h2><p>{} of {} test pictures were wrong.</p><div class="mistakes">)",
                  wrong.size(), test.size());
  wrong.resize(std::min(wrong.size(), max_mistakes_shown));
  for (const std::int64_t i : wrong) {
    html += fmt::format(R"(<figure><img alt="" src="data:image/png;base64,{}"><figcaption><b>{}</b><br>)"
                        "taken for {} ({:.0f}%)<br><small>{}</small></figcaption></figure>\n",
                        base64(data::encode_png(test.picture(i, {.framing = {.size = 144}}))),
                        escaped(pictures.classes[test.labels[i]]), escaped(pictures.classes[verdicts[i].predicted]),
                        100 * verdicts[i].confidence, escaped(test.name(i)));
  }
  return html + "</div>\n";
}

}  // namespace

std::string metrics_csv(const std::vector<Epoch>& epochs) {
  std::string csv = "epoch,train_loss,train_accuracy,test_loss,test_accuracy,seconds\n";
  for (int number = 0; const Epoch& epoch : epochs) {
    csv += fmt::format("{},{:.6f},{:.6f},{:.6f},{:.6f},{:.2f}\n", ++number, epoch.train_loss, epoch.train_accuracy,
                       epoch.test_loss, epoch.test_accuracy, epoch.seconds);
  }
  return csv;
}

std::string report_html(const Classifier& classifier, const Collection& pictures, const std::vector<Epoch>& epochs,
                        const std::vector<Verdict>& verdicts) {
  return fmt::format(R"(<!doctype html><html lang="en"><head><meta charset="utf-8">)"
                     R"(<meta name="viewport" content="width=device-width"><title>Training report</title>)"
                     "<style>{}</style></head><body>\n<h1>Test accuracy {:.1f}%</h1>"
                     "<p>Model {}, after epoch {}, on {} training and {} test pictures in {} classes.</p>\n"
                     "<h2>Curves</h2>{}{}{}{}</body></html>\n",
                     style, 100 * epochs.back().test_accuracy, escaped(classifier.model), epochs.size(),
                     pictures.train.size(), pictures.test.size(), pictures.classes.size(),
                     chart("Loss", epochs, &Epoch::train_loss, &Epoch::test_loss),
                     chart("Accuracy", epochs, &Epoch::train_accuracy, &Epoch::test_accuracy),
                     confusion_matrix(pictures, verdicts), worst_mistakes(pictures, verdicts));
}

}  // namespace volute::cli
