//! The general registers of x86-64, by their DWARF numbers. Any of them may be unknown.

use super::look::Call;

pub const RBP: u16 = 6;
pub const RSP: u16 = 7;
pub const RIP: u16 = 16;

#[derive(Clone, Copy, Debug, Default)]
pub struct Registers([Option<u64>; 17]);

impl Registers {
    pub fn get(&self, number: u16) -> Option<u64> {
        *self.0.get(usize::from(number))?
    }

    pub fn set(&mut self, number: u16, value: Option<u64>) {
        if let Some(register) = self.0.get_mut(usize::from(number)) {
            *register = value;
        }
    }

    /// Reads the `ucontext_t` that the kernel saves for a signal handler.
    pub fn in_signal_context(context: u64, word: impl Fn(u64) -> Option<u64>) -> Self {
        const SAVED: [u16; 17] = [8, 9, 10, 11, 12, 13, 14, 15, 5, 4, RBP, 3, 1, 0, 2, RSP, RIP];
        let mut registers = Self::default();
        for (slot, number) in (5..).zip(SAVED) {
            registers.set(number, word(context.wrapping_add(slot * 8)));
        }
        registers
    }
}

impl From<&libc::user_regs_struct> for Registers {
    fn from(all: &libc::user_regs_struct) -> Self {
        let libc::user_regs_struct { rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8, r9, r10, r11, r12, .. } = *all;
        Self(
            [rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8, r9, r10, r11, r12, all.r13, all.r14, all.r15, all.rip]
                .map(Some),
        )
    }
}

/// What the kernel tells of a sleeping thread without its being stopped.
impl From<&Call> for Registers {
    fn from(call: &Call) -> Self {
        let mut registers = Self::default();
        registers.set(RSP, Some(call.stack_pointer));
        registers.set(RIP, Some(call.program_counter));
        for (number, value) in [5, 4, 1, 10, 8, 9].into_iter().zip(call.arguments) {
            registers.set(number, call.number.map(|_| value));
        }
        registers
    }
}
