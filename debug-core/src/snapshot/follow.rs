//! Finds a frame's caller from the machine code, for code that has no unwind tables: musl, assembly and JITs.
//!
//! An answer is taken only if the word that it names is a return address: one that comes right after a call.

use std::collections::{HashSet, VecDeque};

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register};

use super::registers::{RBP, RIP, RSP, Registers};
use super::space::AddressSpace;

const MAX_INSTRUCTIONS: usize = 2000;
const MAX_PROLOGUE_INSTRUCTIONS: usize = 64;
const MAX_SEARCHED_WORDS: u64 = 4096;

pub struct Code<'a> {
    pub space: &'a AddressSpace,
    /// Reads the stack.
    pub word: &'a dyn Fn(u64) -> Option<u64>,
}

impl Code<'_> {
    /// Whether this is the `mov $15, %rax; syscall` to which a signal handler returns.
    pub fn is_signal_return(&self, address: u64) -> bool {
        self.space.memory.array(address) == Some(*b"\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05")
    }

    /// Runs the rest of the function on paper, along every branch, until one returns.
    pub fn follow(&self, registers: &Registers, is_caller: bool) -> Option<Registers> {
        if !self.space.is_code(registers.get(RIP)?) {
            return self.returned(*registers);
        }
        let mut paths = VecDeque::from([*registers]);
        let mut seen = HashSet::new();
        let mut tail_call = None;
        while let Some(mut state) = paths.pop_front().filter(|_| seen.len() < MAX_INSTRUCTIONS) {
            let Some(instruction) = state.get(RIP).filter(|&at| seen.insert(at)).and_then(|at| self.decode(at)) else {
                continue;
            };
            // A function that has made a call returns from an odd multiple of 8. A path that does not has run past a
            // call that never returns, into the next function.
            let leave = |state: Registers| (!is_caller || state.get(RSP)? % 16 == 8).then(|| self.returned(state))?;
            let mut go = |mut state: Registers, to| {
                state.set(RIP, Some(to));
                paths.push_back(state);
            };
            match instruction.flow_control() {
                FlowControl::Return => match leave(state) {
                    None => {}
                    caller => return caller,
                },
                FlowControl::IndirectBranch => tail_call = tail_call.or_else(|| leave(state)),
                FlowControl::UnconditionalBranch => go(state, instruction.near_branch_target()),
                FlowControl::ConditionalBranch => {
                    go(state, instruction.near_branch_target());
                    go(state, instruction.next_ip());
                }
                FlowControl::Call | FlowControl::IndirectCall => go(state, instruction.next_ip()),
                FlowControl::Next if instruction.mnemonic() != Mnemonic::Hlt => {
                    self.execute(&instruction, &mut state);
                    go(state, instruction.next_ip());
                }
                _ => {}
            }
        }
        tail_call
    }

    /// Keeps track of the stack pointer and the frame pointer.
    fn execute(&self, instruction: &Instruction, state: &mut Registers) {
        let tracked =
            |register| [(Register::RSP, RSP), (Register::RBP, RBP)].into_iter().find(|known| known.0 == register);
        let value = |register| state.get(tracked(register)?.1);
        let constant = || instruction.try_immediate(1).ok();
        let first = instruction.op0_register();
        let result = match instruction.mnemonic() {
            Mnemonic::Leave => {
                let frame = state.get(RBP);
                state.set(RSP, frame.map(|frame| frame.wrapping_add(8)));
                return state.set(RBP, frame.and_then(self.word));
            }
            Mnemonic::Push | Mnemonic::Pop => {
                let top = state.get(RSP);
                if instruction.mnemonic() == Mnemonic::Pop && first == Register::RBP {
                    state.set(RBP, top.and_then(self.word));
                }
                let moved = top.map(|top| top.wrapping_add_signed(instruction.stack_pointer_increment().into()));
                return state.set(RSP, moved);
            }
            Mnemonic::Cmp | Mnemonic::Test => return,
            Mnemonic::Add => value(first).zip(constant()).map(|(value, constant)| value.wrapping_add(constant)),
            Mnemonic::Sub => value(first).zip(constant()).map(|(value, constant)| value.wrapping_sub(constant)),
            Mnemonic::And => value(first).zip(constant()).map(|(value, constant)| value & constant),
            Mnemonic::Mov if instruction.op1_kind() == OpKind::Register => value(instruction.op1_register()),
            Mnemonic::Lea if instruction.memory_index() == Register::None => {
                value(instruction.memory_base()).map(|base| base.wrapping_add(instruction.memory_displacement64()))
            }
            _ => None,
        };
        if let Some((_, number)) = tracked(first.full_register()) {
            state.set(number, result);
        }
    }

    pub fn by_frame_pointer(&self, registers: &Registers) -> Option<Registers> {
        let frame = registers.get(RBP).filter(|&frame| Some(frame) >= registers.get(RSP))?;
        let mut state = Registers::default();
        state.set(RSP, frame.checked_add(8));
        state.set(RBP, (self.word)(frame));
        self.returned(state)
    }

    /// The first return address at or above a place on the stack.
    pub fn search(&self, from: u64) -> Option<Registers> {
        (0..MAX_SEARCHED_WORDS).map(|index| (from & !7).wrapping_add(index * 8)).find_map(|slot| {
            let mut state = Registers::default();
            state.set(RSP, Some(slot));
            self.returned(state).filter(|caller| caller.get(RIP).is_some_and(|at| self.space.code_at(at).is_some()))
        })
    }

    /// Works out a frame pointer that no register gives, from the size of the frame that the function's first
    /// instructions make. That is exact unless the function has since taken more, as for an array of variable length.
    pub fn frame_pointer(&self, function: u64, stack_pointer: u64) -> Option<u64> {
        const BASE: u64 = 1 << 32;
        let mut state = Registers::default();
        state.set(RSP, Some(BASE));
        let instructions = std::iter::successors(self.decode(function), |last| self.decode(last.next_ip()));
        for instruction in instructions.take(MAX_PROLOGUE_INSTRUCTIONS) {
            let has_frame = state.get(RBP).is_some();
            if has_frame
                && (instruction.flow_control() != FlowControl::Next || instruction.mnemonic() == Mnemonic::Leave)
            {
                break;
            }
            let before = state;
            // Aligning the stack takes an unknown amount, and the size must be a lower bound.
            if instruction.mnemonic() != Mnemonic::And {
                self.execute(&instruction, &mut state);
            }
            if state.get(RSP).is_none() || (has_frame && state.get(RSP) > before.get(RSP)) {
                state = before;
                break;
            }
        }
        let size = state.get(RBP).zip(state.get(RSP)).and_then(|(frame, top)| frame.checked_sub(top)).unwrap_or(0);
        self.search(stack_pointer.checked_add(size)?.checked_add(8)?)?.get(RSP)?.checked_sub(16)
    }

    /// The state after a `ret`, if what is on top of the stack can be returned to.
    fn returned(&self, state: Registers) -> Option<Registers> {
        let top = state.get(RSP)?;
        let address = (self.word)(top).filter(|&address| self.is_return_address(address))?;
        let mut caller = Registers::default();
        caller.set(RIP, Some(address));
        caller.set(RSP, top.checked_add(8));
        caller.set(RBP, state.get(RBP));
        Some(caller)
    }

    fn is_return_address(&self, address: u64) -> bool {
        let is_call = |length| {
            self.decode(address.wrapping_sub(length)).is_some_and(|instruction| {
                instruction.next_ip() == address
                    && (instruction.is_call_near_indirect()
                        || (instruction.is_call_near() && self.space.is_code(instruction.near_branch_target())))
            })
        };
        self.space.is_code(address) && ([5, 2, 3, 6, 7, 4].into_iter().any(is_call) || self.is_signal_return(address))
    }

    fn decode(&self, address: u64) -> Option<Instruction> {
        let mut bytes = [0; 15];
        let length = self.space.is_code(address).then(|| self.space.memory.fill(address, &mut bytes))?;
        Some(Decoder::with_ip(64, &bytes[..length], address, DecoderOptions::NONE).decode())
            .filter(|it| !it.is_invalid())
    }
}
