// The training loop, which can stop and go on between any two batches.
#include "train/train.hpp"

#include <fmt/format.h>
#include <volute/volute.hpp>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <csignal>
#include <filesystem>
#include <optional>

#include "train/output.hpp"
#include "train/progress.hpp"
#include "train/results.hpp"
#include "train/setup.hpp"

namespace volute::cli {
namespace {

std::atomic<int> caught_signal = 0;

/// A second Ctrl-C ends the process at once.
void catch_signal(int number) {
  caught_signal = number;
  std::signal(SIGINT, SIG_DFL);
}

/// The epochs so far, and the sums of the one under way.
struct Record {
  std::vector<Epoch> epochs;
  Tensor sums;  ///< Loss, right answers and pictures. They stay on the device, so that a step never waits.
  double seconds = 0;

  [[nodiscard]] TensorMap state_dict() const {
    const std::size_t count = epochs.size() * sizeof(Epoch) / sizeof(double);
    return {
        {"epochs", tensor(epochs.data(), count, DType::f64, count)}, {"sums", sums}, {"seconds", tensor({seconds})}};
  }
  void load_state_dict(const TensorMap& state) {
    const Tensor rows = state.at("epochs").reshape({-1, sizeof(Epoch) / sizeof(double)});
    epochs.resize(rows.size(0));
    rows.read(epochs.data(), DType::f64);
    sums = state.at("sums").reshape({3}).to(sums.device());
    seconds = state.at("seconds").item<double>();
  }
};

class Job {
 public:
  Job(const Setup& setup, const distributed::World& world) : setup_(setup), world_(world) {
    checkpoint_.add("model", network_).add("optimizer", optimizer_).add("schedule", schedule_);
    checkpoint_.add("scaler", scaler_).add("loader", loader_).add("record", record_);
    if (options_.resume) resume();
    progress_.emplace(loader_.position(), loader_.size(), options_.epochs,
                      static_cast<double>(setup.pictures.train.size()) / loader_.size(), world.rank() != 0);
  }

  int run() {
    introduce();
    while (std::ssize(record_.epochs) < options_.epochs) {
      while (loader_.epoch() == std::ssize(record_.epochs)) {
        step();
        if (should_stop()) return stop();
      }
      if (!evaluate()) return stop();
      end_epoch();
    }
    if (verdicts_.empty() && !evaluate()) return stop();
    if (writes_) {
      save_bytes(options_.out + metrics_file, metrics_csv(record_.epochs));
      setup_.classifier.save(options_.out + model_file);
      save_bytes(options_.out + report_file,
                 report_html(setup_.classifier, setup_.pictures, record_.epochs, verdicts_));
      progress_->say("wrote model.safetensors, metrics.csv and report.html in " + options_.out);
    }
    progress_->say(fmt::format("test accuracy: {:.3f}", record_.epochs.back().test_accuracy));
    return 0;
  }

 private:
  void resume() {
    const std::string path = options_.out + checkpoint_file;
    if (std::filesystem::exists(path)) {
      const Metadata earlier = load_metadata(path);
      for (const auto& [name, value] : recipe_) {
        if (!earlier.contains(name) || earlier.at(name) == value) continue;
        throw Error(
            fmt::format("cannot resume {}: it had {} {:.200}, not {:.200}", path, name, earlier.at(name), value));
      }
      checkpoint_.load(path);
      if (loader_.position() > steps_) {
        throw Error(fmt::format("cannot resume {}: it is already past --epochs {}", path, options_.epochs));
      }
    }
    if (world_.sum(tensor({loader_.position()})).item<std::int64_t>() != loader_.position() * world_.size()) {
      throw Error("cannot resume: every process must be able to read " + path);
    }
  }

  void introduce() {
    const Collection& pictures = setup_.pictures;
    progress_->say(fmt::format("training {} on {}{}: {} pictures in {} classes, and {} to test",
                               setup_.classifier.model, to_string(setup_.device),
                               world_.size() > 1 ? fmt::format(" in {} processes", world_.size()) : "",
                               pictures.train.size(), pictures.classes.size(), pictures.test.size()));
    if (!pictures.unsupported.empty()) {
      progress_->say(fmt::format("left out {} that are neither JPEG nor PNG, such as {}", pictures.unsupported.size(),
                                 pictures.unsupported.front()));
    }
    if (options_.resume) {
      progress_->say(loader_.position() == 0 ? "there is no checkpoint to resume, so this is a new job"
                                             : fmt::format("resuming after step {}", loader_.position()));
    }
  }

  Tensor logits_of(const Tensor& inputs) const {
    const Autocast autocast(options_.precision == "f32" ? std::nullopt
                                                        : std::optional(parse_dtype(options_.precision)));
    return network_(inputs).to(DType::f32);
  }

  void step() {
    // Each process has its own dropout, and needs no state to go on with it.
    data::Random random{options_.seed, static_cast<std::uint64_t>(loader_.position()),
                        static_cast<std::uint64_t>(world_.rank()), 0};
    seed(random.bits());
    const TensorMap batch = loader_.next();
    // Only a job that began with fewer processes has such a batch.
    if (loader_.position() % loader_.size() == 0 && loader_.size() * options_.batch > setup_.pictures.train.size() &&
        setup_.has_useless_last_batch()) {
      return schedule_.step();
    }
    const Tensor& labels = batch.at("label");
    const std::int64_t count = labels.size(0);
    data::Mixed mixed{setup_.classifier.prepare(batch.at("image")), labels};
    if (options_.mixup > 0) {
      mixed = data::mixup(mixed.inputs, labels, std::ssize(setup_.pictures.classes), options_.mixup, random);
    }

    const Tensor logits = logits_of(mixed.inputs);
    const Tensor loss = cross_entropy(logits, mixed.targets, {.reduction = Reduction::sum});
    const Tensor right = (logits.argmax(1) == labels).to(DType::f32).sum();
    parallel_.backward(scaler_.scale(loss / std::max<std::int64_t>(count, 1)), count);
    record_.sums += world_.sum(stack({loss.detach(), right, full_like(right, count)}));
    scaler_.step(optimizer_);
    scaler_.update();
    optimizer_.zero_grad();
    schedule_.step();
    if (progress_->due()) progress_->show(loader_.position(), training_means().first);
  }

  /// This epoch's loss and accuracy so far.
  std::pair<double, double> training_means() const {
    const auto sums = record_.sums.to_vector<double>();
    if (!std::isfinite(sums[0])) refuse_divergence("the loss is");
    return {sums[0] / sums[2], sums[1] / sums[2]};
  }

  [[noreturn]] void refuse_divergence(std::string_view what) const {
    const bool kept = !options_.out.empty() && std::filesystem::exists(options_.out + checkpoint_file);
    throw Error(fmt::format("{} not finite by step {}; try a lower --rate{}", what, loader_.position(),
                            kept ? ". The last good checkpoint is kept in " + options_.out : ""));
  }

  /// Returns false if it was told to stop.
  bool evaluate() {
    parallel_.broadcast_buffers();
    network_.eval();
    const NoGrad no_grad;
    Tensor table = zeros({setup_.pictures.test.size(), 3}, {.device = setup_.device});
    for (const TensorMap& batch : test_loader_) {
      const Tensor logits = logits_of(setup_.classifier.prepare(batch.at("image")));
      const Tensor losses = cross_entropy(logits, batch.at("label"), {.reduction = Reduction::none});
      const Tensor rows = stack({logits.argmax(1).to(DType::f32), softmax(logits, 1).max(1), losses}, 1);
      table = index_add(table, 0, batch.at("index"), rows);
      flush();
      if (should_stop()) return false;
    }
    network_.train();
    const auto cells = world_.sum(table).to_vector<double>();
    verdicts_.clear();
    for (std::size_t i = 0; i < cells.size(); i += 3)
      verdicts_.push_back({std::llround(cells[i]), cells[i + 1], cells[i + 2]});
    return true;
  }

  void end_epoch() {
    const auto [loss, accuracy] = training_means();
    Epoch epoch{loss, accuracy, 0, 0, record_.seconds + std::exchange(since_counted_, {}).seconds()};
    for (std::size_t i = 0; i < verdicts_.size(); ++i) {
      epoch.test_loss += verdicts_[i].loss;
      epoch.test_accuracy += verdicts_[i].predicted == setup_.pictures.test.labels[i];
    }
    epoch.test_loss /= verdicts_.size();
    epoch.test_accuracy /= verdicts_.size();
    if (!std::isfinite(epoch.test_loss)) refuse_divergence("the test loss is");
    record_.epochs.push_back(epoch);
    record_.sums = zeros_like(record_.sums);
    record_.seconds = 0;
    progress_->say(fmt::format(
        "epoch {}/{}: train loss {:.4f} accuracy {:.3f}, test loss {:.4f} accuracy {:.3f}, {:.1f} s",
        record_.epochs.size(), options_.epochs, loss, accuracy, epoch.test_loss, epoch.test_accuracy, epoch.seconds));
    save();
    if (writes_) save_bytes(options_.out + metrics_file, metrics_csv(record_.epochs));
  }

  /// Saves if that is due. All processes stop if one was told to.
  bool should_stop() {
    signal_ = caught_signal;
    if (world_.launched() && world_.sum(tensor({signal_})).item<int>() != 0 && signal_ == 0) signal_ = SIGTERM;
    if (signal_ != 0 || since_saved_.seconds() >= options_.save_every) save();
    return signal_ != 0;
  }

  int stop() {
    progress_->say(fmt::format("stopped and saved after step {}; add --resume to go on", loader_.position()));
    return signal_;
  }

  void save() {
    if (!writes_) return;
    training_means();
    Tensor poison = zeros({}, {.device = setup_.device});
    for (const TensorMap& state : {network_.state_dict(), optimizer_.state_dict()}) {
      for (const auto& [name, value] : state) poison += (value * 0.0).sum().to(DType::f32).to(setup_.device);
    }
    if (std::isnan(poison.item<float>())) refuse_divergence("the weights or their gradients are");
    record_.seconds += std::exchange(since_counted_, {}).seconds();
    checkpoint_.save(options_.out + checkpoint_file, recipe_);
    since_saved_ = {};
  }

  const Setup& setup_;
  const distributed::World& world_;
  const TrainOptions& options_ = setup_.options;
  const Metadata recipe_ = setup_.recipe();
  const bool writes_ = world_.rank() == 0 && !options_.out.empty();

  nn::Layer& network_ = *setup_.classifier.network;
  distributed::DataParallel parallel_{network_, world_, {.sync_batch_norm = options_.sync_batch_norm}};
  data::Loader loader_ = setup_.train_loader();
  data::Loader test_loader_ = setup_.test_loader();
  optim::AdamW optimizer_{network_.parameters(), {.weight_decay = options_.weight_decay}};
  const std::int64_t steps_ = options_.epochs * loader_.size();
  optim::OneCycleLR schedule_{optimizer_, options_.rate, steps_};
  optim::GradScaler scaler_{{.enabled = options_.precision == "f16"}};
  Record record_{{}, zeros({3}, {.device = setup_.device})};
  Checkpoint checkpoint_;

  std::vector<Verdict> verdicts_;
  std::optional<Progress> progress_;
  Stopwatch since_saved_;
  Stopwatch since_counted_;
  int signal_ = 0;
};

}  // namespace

int train(const TrainOptions& options) {
  const distributed::World world;
  const Setup setup(options, world);
  std::optional<OutputClaim> claim;
  if (!options.out.empty()) {
    if (world.rank() == 0) claim.emplace(options.out, options.resume);
    // mpirun follows SIGINT and SIGTERM with SIGKILL before a large model is saved, but simply passes on SIGUSR1.
    for (const int number : {SIGINT, SIGTERM, SIGUSR1}) std::signal(number, catch_signal);
    std::signal(SIGXFSZ, SIG_IGN);  // A limit on file size is then an error like a full disk.
  }
  return Job(setup, world).run();
}

}  // namespace volute::cli
