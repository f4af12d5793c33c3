#include "loops/native.hpp"

#include <volute/backend/task.hpp>

#include "simd/fits.hpp"
#include "simd/products.hpp"

#ifdef VOLUTE_XBYAK
#include <xbyak/xbyak_util.h>

#include <algorithm>
#include <bit>
#include <numbers>
#include <span>

namespace volute::cpu {
namespace {

using Xbyak::Address;
using Xbyak::Reg64;
using Register = Xbyak::Ymm;  // Or a Zmm.

enum Predicate : std::uint8_t { equal = 0, unordered = 3, unequal = 4, less = 17, at_most = 18 };

constexpr std::uint8_t to_nearest = 8;

class Generator : public Xbyak::CodeGenerator {
 public:
  explicit Generator(const Formula& formula)
      : CodeGenerator(1024 + 512 * (formula.code.size() + formula.arrays.size()), Xbyak::DontSetProtectRWE),
        formula_(formula) {}

  // False if there are too few registers.
  bool generate() {
    if (!assign_registers()) return false;
    const int held = std::min<int>(std::ssize(formula_.arrays), 8);
    Xbyak::util::StackFrame frame(this, 3, held + 1, 0, false);
    spans_ = frame.p[0];
    column_ = frame.t[held];
    for (int i = 0; i < held; ++i) mov(pointers_.emplace_back(frame.t[i]), pointer(i));
    make_mask(frame.p[2]);
    and_(frame.p[2], -lanes_);
    vxorps(zero_, zero_, zero_);
    emit_rows(frame.p[1], frame.p[2]);
    vzeroupper();
    frame.close();
    emit_constants();
    setProtectModeRE();
    return true;
  }

 private:
  [[nodiscard]] Register vector(int number) const { return wide_ ? Xbyak::Zmm(number) : Register(number); }
  [[nodiscard]] Xbyak::Xmm half(const Register& whole) const {
    return wide_ ? Xbyak::Ymm(whole.getIdx()) : Xbyak::Xmm(whole.getIdx());
  }
  [[nodiscard]] Address pointer(int array) const { return qword[spans_ + sizeof(Span) * array]; }

  // A result never shares a register with its operands.
  bool assign_registers() {
    std::vector<std::size_t> last_use(formula_.code.size());
    for (std::size_t i = 0; i < formula_.code.size(); ++i) {
      for (const int operand : backend::operands(formula_.code[i])) last_use[operand] = i;
    }
    for (const Formula::Store& store : formula_.stores) last_use[store.instruction] = formula_.code.size();
    std::uint32_t spare = (wide_ ? ~0U : 0xFFFFU) & ~0xFU;
    for (std::size_t i = 0; i < formula_.code.size(); ++i) {
      if (spare == 0) return false;
      values_.push_back(vector(std::countr_zero(spare)));
      spare &= spare - 1;
      for (const int operand : backend::operands(formula_.code[i])) {
        if (last_use[operand] == i) spare |= 1U << values_[operand].getIdx();
      }
    }
    return true;
  }

  // For the columns past the last whole vector.
  void make_mask(const Reg64& columns) {
    mov(column_, columns);
    and_(column_, lanes_ - 1);
    if (wide_) {
      mov(rax, -1);
      bzhi(rax, rax, column_);
      kmovw(k1, eax);
    } else {
      neg(column_);
      lea(rax, ptr[rip + constants_]);
      vmovups(mask_, ptr[rax + column_ * 4 + 32]);
    }
  }

  void emit_rows(const Reg64& rows, const Reg64& whole) {
    Xbyak::Label row;
    Xbyak::Label next;
    Xbyak::Label tail;
    Xbyak::Label done;
    L(row);
    xor_(column_, column_);
    test(whole, whole);
    jz(tail, T_NEAR);
    L(next);
    emit_vector(false);
    add(column_, lanes_);
    cmp(column_, whole);
    jb(next, T_NEAR);
    L(tail);
    wide_ ? kortestw(k1, k1) : vtestps(mask_, mask_);
    jz(done, T_NEAR);
    emit_vector(true);
    L(done);
    for (int i = 0; i < std::ssize(formula_.arrays); ++i) {
      const Address row_bytes = qword[spans_ + sizeof(Span) * i + offsetof(Span, row_bytes)];
      if (i < std::ssize(pointers_)) {
        add(pointers_[i], row_bytes);
      } else {
        mov(rax, row_bytes);
        add(pointer(i), rax);
      }
    }
    dec(rows);
    jnz(row, T_NEAR);
  }

  void emit_vector(bool masked) {
    for (std::size_t i = 0; i < formula_.code.size(); ++i) {
      const vl_instruction& instruction = formula_.code[i];
      if (instruction.opcode == VL_LOAD) {
        load(values_[i], static_cast<int>(instruction.immediate.i), masked);
      } else {
        compute(values_[i], instruction);
      }
    }
    for (const Formula::Store& each : formula_.stores) store(values_[each.instruction], each.array, masked);
  }

  Address element(int index) {
    const Formula::Array& array = formula_.arrays[index];
    const Reg64 row = index < std::ssize(pointers_) ? pointers_[index] : rax;
    if (row == rax) mov(rax, pointer(index));
    if (array.spreads) return ptr[row];
    const Xbyak::RegExp place = row + column_ * static_cast<int>(backend::size_of(array.dtype));
    if (array.streams) prefetcht0(ptr[place + 4096]);
    return ptr[place];
  }

  void load(const Register& to, int index, bool masked) {
    const Formula::Array& array = formula_.arrays[index];
    const Address from = element(index);
    const Register part = masked && wide_ ? to | k1 | T_z : to;
    if (array.dtype == VL_BF16) {
      array.spreads ? vpbroadcastw(to, from) : vpmovzxwd(part, from);
      vpslld(to, to, 16);
    } else if (array.dtype == VL_F16) {
      if (array.spreads) vpbroadcastw(half(to), from);
      array.spreads ? vcvtph2ps(to, half(to)) : vcvtph2ps(part, from);
    } else if (array.spreads) {
      vbroadcastss(to, from);
    } else {
      masked && !wide_ ? vmaskmovps(to, mask_, from) : vmovups(part, from);
    }
  }

  void store(const Register& from, int index, bool masked) {
    const Address to = masked && wide_ ? element(index) | k1 : element(index);
    if (formula_.arrays[index].dtype == VL_BF16) {
      vpsrld(spare_, from, 16);
      vpmovdw(to, spare_);
    } else if (formula_.arrays[index].dtype == VL_F16) {
      vcvtps2ph(to, from, to_nearest);
    } else {
      masked && !wide_ ? vmaskmovps(to, mask_, from) : vmovups(to, from);
    }
  }

  auto word(std::uint32_t bits) {
    if (!std::ranges::contains(words_, bits)) words_.push_back(bits);
    return rip + constants_ + 4 * static_cast<int>(std::ranges::find(words_, bits) - words_.begin());
  }

  // It is good until the next one.
  const Register& constant(std::uint32_t bits) {
    vbroadcastss(spare_, ptr[word(bits)]);
    return spare_;
  }
  const Register& one() { return constant(std::bit_cast<std::uint32_t>(1.F)); }

  Address number(float value) { return ptr_b[word(std::bit_cast<std::uint32_t>(value))]; }

  void emit_constants() {
    L(constants_);
    for (const std::uint32_t word : words_) dd(word);
  }

  void choose(const Register& to, const Register& a, Predicate predicate, const Register& b, const Register& yes,
              const Register& no) {
    if (wide_) {
      vcmpps(k2, a, b, predicate);
      vblendmps(to | k2, no, yes);
    } else {
      vcmpps(truth_, a, b, predicate);
      vblendvps(to, no, yes, truth_);
    }
  }

  void round_to_bf16(const Register& to, const Register& a) {
    vpsrld(to, a, 16);
    vandps(to, to, constant(1));
    vpaddd(to, to, constant(0x7FFF));
    vpaddd(to, to, a);
    vandps(to, to, constant(0xFFFF0000));
    choose(to, a, unordered, a, constant(0x7FFF0000), to);
  }

  // The next four do the same operations as simd/math-inl.hpp, for AVX-512.
  void limit(const Register& to, const Register& a, float low, float high) {
    vmaxps(to, constant(std::bit_cast<std::uint32_t>(low)), a);
    vminps(to, constant(std::bit_cast<std::uint32_t>(high)), to);
  }

  void polynomial(const Register& to, const Register& x, std::span<const float> terms) {
    vbroadcastss(to, ptr[word(std::bit_cast<std::uint32_t>(terms[0]))]);
    for (const float term : terms.subspan(1)) vfmadd213ps(to, x, number(term));
  }

  void exponential(const Register& to, const Register& a) {
    const Register& twos = truth_;
    const Register& rest = mask_;
    limit(rest, a, exp_least, exp_most);
    vmulps(twos, rest, number(std::numbers::log2e_v<float>));
    vrndscaleps(twos, twos, to_nearest);
    for (const float part : minus_ln2) vfmadd231ps(rest, twos, number(part));
    polynomial(to, rest, exp_terms);
    vscalefps(to, to, twos);
  }

  template <std::size_t count>
  void saturating(const Register& to, const Register& a, const Saturating<count>& fit) {
    const Register& x = mask_;
    const Register& square = truth_;
    limit(x, a, -fit.bound, fit.bound);
    vmulps(square, x, x);
    polynomial(to, square, fit.above);
    vmulps(to, to, x);
    polynomial(x, square, fit.below);
    vdivps(to, to, x);
    limit(to, to, -1, 1);
  }

  void compute(const Register& to, const vl_instruction& instruction) {
    const Register& a = values_[instruction.operands[0]];
    const Register& b = values_[instruction.operands[1]];
    const Register& c = values_[instruction.operands[2]];
    switch (instruction.opcode) {
      case VL_CAST:
        if (instruction.dtype == VL_F16) {
          vcvtps2ph(half(to), a, to_nearest);
          return vcvtph2ps(to, half(to));
        }
        return instruction.dtype == VL_BF16 ? round_to_bf16(to, a) : choose(to, a, unequal, zero_, one(), zero_);
      case VL_NEG:
        return vxorps(to, a, constant(0x80000000));
      case VL_ABS:
        return vandps(to, a, constant(0x7FFFFFFF));
      case VL_SQRT:
        return vsqrtps(to, a);
      case VL_RSQRT:
        vsqrtps(to, a);
        return vdivps(to, one(), to);
      case VL_EXP:
        return exponential(to, a);
      case VL_SIGMOID:
        vxorps(to, a, constant(0x80000000));
        exponential(to, to);
        vaddps(to, to, one());
        return vdivps(to, spare_, to);
      case VL_TANH:
        return saturating(to, a, tanh_fit);
      case VL_ERF:
        return saturating(to, a, erf_fit);
      case VL_FMA:
        vmovaps(to, c);
        return vfmadd231ps(to, a, b);
      case VL_ADD:
        return vaddps(to, a, b);
      case VL_SUB:
        return vsubps(to, a, b);
      case VL_MUL:
        return vmulps(to, a, b);
      case VL_DIV:
        return vdivps(to, a, b);
      case VL_MAXIMUM:
      case VL_MINIMUM: {
        // These give their last operand if either is NaN.
        instruction.opcode == VL_MAXIMUM ? vmaxps(to, b, a) : vminps(to, b, a);
        const vl_instruction& bound = formula_.code[instruction.operands[1]];
        if (bound.opcode == VL_LOAD && formula_.arrays[bound.immediate.i].is_number) return;
        return choose(to, b, unordered, b, b, to);
      }
      case VL_WHERE:
        return choose(to, a, equal, zero_, c, b);
      default:
        return choose(to, a, std::array{equal, unequal, less, at_most}[instruction.opcode - VL_EQ], b, one(), zero_);
    }
  }

  const Formula& formula_;
  int lanes_ = static_cast<int>(products().lanes);
  bool wide_ = lanes_ == 16;
  Register zero_ = vector(0);
  Register spare_ = vector(1);
  Register truth_ = vector(2);  // AVX-512 has mask registers for these two, and uses them in functions.
  Register mask_ = vector(3);
  std::vector<Register> values_;
  Reg64 spans_;
  Reg64 column_;
  std::vector<Reg64> pointers_;  // Of the first arrays.
  Xbyak::Label constants_;
  std::vector<std::uint32_t> words_{~0U, ~0U, ~0U, ~0U, ~0U, ~0U, ~0U, ~0U, 0, 0, 0, 0, 0, 0, 0, 0};  // AVX2's masks.
};

}  // namespace

bool is_native(vl_opcode opcode, vl_dtype result) {
  if (products().lanes < 8) return false;
  if (opcode == VL_EXP || (opcode >= VL_TANH && opcode <= VL_SIGMOID)) return products().lanes == 16;
  if (opcode == VL_CAST) return result == VL_BF16 || result == VL_F16 || result == VL_BOOL;
  return opcode == VL_NEG || opcode == VL_ABS || opcode == VL_SQRT || opcode == VL_RSQRT ||
         (opcode >= VL_FMA && opcode <= VL_WHERE);
}

bool is_native_array(vl_dtype dtype) { return dtype <= VL_F16 && products().lanes >= (dtype == VL_F32 ? 8 : 16); }

std::shared_ptr<NativeLoop> native_loop(const Formula& formula) {
  const auto generator = std::make_shared<Generator>(formula);
  return generator->generate() ? std::shared_ptr<NativeLoop>(generator, generator->getCode<NativeLoop*>()) : nullptr;
}

}  // namespace volute::cpu

#else

bool volute::cpu::is_native(vl_opcode /*opcode*/, vl_dtype /*result*/) { return false; }
bool volute::cpu::is_native_array(vl_dtype /*dtype*/) { return false; }
std::shared_ptr<volute::cpu::NativeLoop> volute::cpu::native_loop(const Formula& /*formula*/) { return nullptr; }

#endif
