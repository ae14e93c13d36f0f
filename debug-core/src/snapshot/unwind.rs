//! Walks a stack from the innermost frame outwards, and yields addresses. Naming them is another step.
//!
//! The compiler's tables come first. Where code has none, [`super::follow`] reads its instructions.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use gimli::{Encoding, EndianSlice, EvaluationResult, Expression, Format, LittleEndian, Location, Value};

use super::follow::Code;
use super::memory::StackCopy;
use super::registers::{RBP, RIP, RSP, Registers};
use super::space::AddressSpace;
use crate::symbols::{Cfa, Restore, Rule};

/// Enough for the 8 MB of a stack that has overflowed.
const MAX_DEPTH: usize = 1 << 19;
/// Of a stack deeper than both together, only this many frames are kept at the inner and at the outer end.
const KEPT: (usize, usize) = (768, 256);

#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// An address inside the instruction that the frame is at: for a caller, the call and not what follows it.
    pub address: u64,
    pub stack_pointer: u64,
    pub is_signal_frame: bool,
    /// How many frames were left out after this one.
    pub omitted: usize,
}

#[derive(Default)]
pub struct Walk {
    pub steps: Vec<Step>,
    /// A register was needed that only stopping the thread would give, so the steps beyond it are an estimate.
    pub lacked_registers: bool,
    /// The tables promised another frame, and the stack does not hold a sound one.
    pub is_cut_short: bool,
}

pub struct Unwinder<'a> {
    space: &'a AddressSpace,
    rules: HashMap<u64, Option<Rc<Rule>>>,
}

impl<'a> Unwinder<'a> {
    pub fn new(space: &'a AddressSpace) -> Self {
        Self { space, rules: HashMap::new() }
    }

    pub fn walk(&mut self, mut registers: Registers, stack: &StackCopy) -> Walk {
        let space = self.space;
        let word = |address| stack.word(address, &space.memory);
        let code = Code { space, word: &word };
        let mut walk = Walk::default();
        let (mut is_caller, mut has_met_rule) = (false, false);
        let mut signal_frames = HashSet::new();
        while let Some((counter, stack_pointer)) = registers.get(RIP).zip(registers.get(RSP)) {
            let address = counter.wrapping_sub(is_caller.into());
            // A call through a bad pointer is worth showing, and a bad return address is not.
            if walk.steps.len() == MAX_DEPTH || (is_caller && !space.is_code(address)) {
                // Some runtimes end their stacks with a zero.
                walk.is_cut_short &= counter != 0;
                break;
            }
            let rule = self.rule(address);
            let is_signal_frame =
                rule.as_ref().map_or_else(|| code.is_signal_return(counter), |rule| rule.is_signal_frame);
            walk.steps.push(Step { address, stack_pointer, is_signal_frame, omitted: 0 });

            walk.is_cut_short = is_signal_frame || rule.as_deref().is_some_and(has_caller);

            let caller = match &rule {
                _ if is_signal_frame => Some(Registers::in_signal_context(stack_pointer, word)),
                Some(rule) => apply(rule, &registers, &word).or_else(|| {
                    walk.lacked_registers = true;
                    let bias = space.code_at(address)?.bias;
                    registers.set(RBP, code.frame_pointer(rule.function_start.wrapping_add(bias), stack_pointer));
                    apply(rule, &registers, &word)
                }),
                None => code.follow(&registers, is_caller).or_else(|| {
                    walk.lacked_registers |= !has_met_rule;
                    // Searching finds stale frames too, which is a fair price only for reaching the program at all.
                    code.by_frame_pointer(&registers).or_else(|| (!has_met_rule).then(|| code.search(stack_pointer))?)
                }),
            };
            has_met_rule |= rule.is_some();
            // Only a signal handler may be on another stack. `vfork` keeps its return address in a register.
            let goes_outwards = |caller: &Registers| match caller.get(RSP) {
                Some(_) if is_signal_frame => signal_frames.insert(stack_pointer),
                Some(next) => next > stack_pointer || (next == stack_pointer && !is_caller),
                None => false,
            };
            let Some(caller) = caller.filter(goes_outwards) else { break };
            (registers, is_caller) = (caller, !is_signal_frame);
        }
        if let Some(omitted @ 1..) = walk.steps.len().checked_sub(KEPT.0 + KEPT.1) {
            walk.steps.drain(KEPT.0..KEPT.0 + omitted);
            walk.steps[KEPT.0 - 1].omitted = omitted;
            walk.steps.shrink_to_fit();
        }
        walk
    }

    fn rule(&mut self, address: u64) -> Option<Rc<Rule>> {
        let look_up = || {
            let loaded = self.space.code_at(address)?;
            loaded.binary.rule(address.wrapping_sub(loaded.bias)).map(Rc::new)
        };
        self.rules.entry(address).or_insert_with(look_up).clone()
    }
}

/// A thread's first function says that it has no return address.
fn has_caller(rule: &Rule) -> bool {
    rule.registers.iter().any(|(number, restore)| *number == RIP && !matches!(restore, Restore::Lost))
}

/// The caller's registers. `None` if the rule needs one that is not known.
fn apply(rule: &Rule, registers: &Registers, word: &dyn Fn(u64) -> Option<u64>) -> Option<Registers> {
    let cfa = match &rule.cfa {
        Cfa::Register(number, offset) => registers.get(*number)?.wrapping_add_signed(*offset),
        Cfa::Expression(code) => evaluate(code, None, registers, word)?,
    };
    let mut caller = *registers;
    caller.set(RIP, None);
    caller.set(RSP, Some(cfa));
    for (number, restore) in &rule.registers {
        let value = match restore {
            Restore::Lost => None,
            Restore::SavedAt(offset) => word(cfa.wrapping_add_signed(*offset)),
            Restore::CfaPlus(offset) => Some(cfa.wrapping_add_signed(*offset)),
            Restore::Register(other) => registers.get(*other),
            Restore::SavedAtExpression(code) => evaluate(code, Some(cfa), registers, word).and_then(word),
            Restore::Expression(code) => evaluate(code, Some(cfa), registers, word),
        };
        caller.set(*number, value);
    }
    Some(caller)
}

fn evaluate(code: &[u8], first: Option<u64>, registers: &Registers, word: &dyn Fn(u64) -> Option<u64>) -> Option<u64> {
    let encoding = Encoding { address_size: 8, format: Format::Dwarf32, version: 4 };
    let mut evaluation = Expression(EndianSlice::new(code, LittleEndian)).evaluation(encoding);
    evaluation.set_max_iterations(256);
    if let Some(first) = first {
        evaluation.set_initial_value(first);
    }
    let mut state = evaluation.evaluate();
    loop {
        state = match state.ok()? {
            EvaluationResult::Complete => break,
            EvaluationResult::RequiresMemory { address, size: size @ 1..=8, .. } => {
                evaluation.resume_with_memory(Value::Generic(word(address)? & (u64::MAX >> (64 - size * 8))))
            }
            EvaluationResult::RequiresRegister { register, .. } => {
                evaluation.resume_with_register(Value::Generic(registers.get(register.0)?))
            }
            _ => return None,
        };
    }
    match evaluation.as_result().first()?.location {
        Location::Address { address } => Some(address),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    static OWN_SPACE: std::sync::LazyLock<AddressSpace> =
        std::sync::LazyLock::new(|| AddressSpace::read(std::process::id() as i32, &Default::default()).unwrap());

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_expression_ends(code in prop::collection::vec(prop_oneof![0..0x98u8, any::<u8>()], 0..24), first: u64) {
            let mut registers = Registers::default();
            registers.set(RSP, Some(first));
            evaluate(&code, Some(first), &registers, &|address| Some(!address));
        }

        #[test]
        fn a_walk_of_any_stack_ends_and_stays_in_code(words in prop::collection::vec((0..4u8, any::<u64>()), 64)) {
            let mut stack = vec![0u64; words.len()];
            let (base, library) = (stack.as_ptr() as u64, libc::pause as *const () as u64);
            for (place, (kind, noise)) in stack.iter_mut().zip(&words) {
                *place = match kind {
                    0 => base + noise % 64 * 8,
                    1 => *noise,
                    _ => library + noise % 0x10000,
                };
            }
            let mut registers = Registers::default();
            registers.set(RIP, Some(library + words[0].1 % 0x10000));
            registers.set(RSP, Some(base));
            registers.set(RBP, Some(stack[1]));
            let steps = Unwinder::new(&OWN_SPACE).walk(registers, &StackCopy::default()).steps;
            prop_assert!(steps.iter().all(|step| step.omitted == 0));
            prop_assert!(steps.windows(2).all(|pair| pair[0].is_signal_frame || OWN_SPACE.is_code(pair[1].address)));
            std::hint::black_box(stack);
        }
    }
}
