//! Call frame information: the compiler's table of where, at each address, the caller's registers are.

use std::sync::OnceLock;

use bytes::Bytes;
use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, LittleEndian, RegisterRule, UnwindContext,
    UnwindExpression, UnwindSection,
};
use object::elf::PT_GNU_EH_FRAME;

use super::image::Section;
use super::{Binary, Slice, debug_files};

/// One row of the table. Registers go by their DWARF numbers.
#[derive(Debug)]
pub struct Rule {
    /// The caller's stack pointer.
    pub cfa: Cfa,
    pub registers: Vec<(u16, Restore)>,
    /// The frame is the kernel's, around a signal handler.
    pub is_signal_frame: bool,
    pub function_start: u64,
}

#[derive(Debug)]
pub enum Cfa {
    Register(u16, i64),
    Expression(Bytes),
}

#[derive(Debug)]
pub enum Restore {
    Lost,
    SavedAt(i64),
    CfaPlus(i64),
    Register(u16),
    SavedAtExpression(Bytes),
    Expression(Bytes),
}

pub struct CallFrames {
    /// The linker's search table, which static programs and JIT code lack.
    header: Option<Section>,
    eh_frame: Table,
    debug_frame: OnceLock<Table>,
}

impl CallFrames {
    pub fn new(binary: &Binary) -> Self {
        let loaded = |address| Some(Section { address, data: binary.bytes_from(address)? });
        let header = binary.segments(PT_GNU_EH_FRAME).next().and_then(|(addresses, _)| loaded(addresses.start));
        let announced = || loaded(parse_header(header.as_ref()?)?.0.eh_frame_ptr().direct().ok()?);
        let eh_frame = Table::new(binary.image.section(".eh_frame").or_else(announced));
        Self { header, eh_frame, debug_frame: OnceLock::new() }
    }

    pub fn rule(&self, binary: &Binary, address: u64) -> Option<Rule> {
        let eh_frame = EhFrame::new(&self.eh_frame.section.data, LittleEndian);
        let offset = self.search_header(address).unwrap_or_else(|| self.eh_frame.search(&eh_frame, address));
        offset.and_then(|offset| self.eh_frame.rule(&eh_frame, offset, address)).or_else(|| {
            let table = self.debug_frame.get_or_init(|| {
                let own = binary.image.section(".debug_frame");
                Table::new(own.or_else(|| debug_files::in_target(binary)?.section(".debug_frame")))
            });
            let debug_frame = DebugFrame::new(&table.section.data, LittleEndian);
            table.rule(&debug_frame, table.search(&debug_frame, address)?, address)
        })
    }

    /// `None` if there is no table to search.
    fn search_header(&self, address: u64) -> Option<Option<usize>> {
        let (header, bases) = parse_header(self.header.as_ref()?)?;
        let entry = header.table()?.lookup(address, &bases).and_then(|pointer| pointer.direct()).ok();
        Some(entry.and_then(|entry| Some(entry.checked_sub(self.eh_frame.section.address)? as usize)))
    }
}

fn parse_header(section: &Section) -> Option<(gimli::ParsedEhFrameHdr<Slice<'_>>, BaseAddresses)> {
    let bases = BaseAddresses::default().set_eh_frame_hdr(section.address);
    Some((EhFrameHdr::new(&section.data, LittleEndian).parse(&bases, 8).ok()?, bases))
}

struct Table {
    section: Section,
    bases: BaseAddresses,
    /// Each function's address and the offset of its entry, sorted.
    index: OnceLock<Vec<(u64, usize)>>,
}

impl Table {
    fn new(section: Option<Section>) -> Self {
        let section = section.unwrap_or_default();
        Self { bases: BaseAddresses::default().set_eh_frame(section.address), section, index: OnceLock::new() }
    }

    fn search<'a, S: UnwindSection<Slice<'a>>>(&self, frames: &S, address: u64) -> Option<usize> {
        let index = self.index.get_or_init(|| {
            let mut index = Vec::new();
            let mut entries = frames.entries(&self.bases);
            while let Ok(Some(entry)) = entries.next() {
                if let CieOrFde::Fde(partial) = entry
                    && let Ok(function) = partial.parse(S::cie_from_offset)
                {
                    index.push((function.initial_address(), function.offset()));
                }
            }
            index.sort_unstable();
            index
        });
        Some(index[index.partition_point(|&(start, _)| start <= address).checked_sub(1)?].1)
    }

    fn rule<'a, S: UnwindSection<Slice<'a>>>(&self, frames: &S, offset: usize, address: u64) -> Option<Rule> {
        let function = frames.fde_from_offset(&self.bases, offset.into(), S::cie_from_offset).ok()?;
        let mut context = UnwindContext::new();
        let row = function.unwind_info_for_address(frames, &self.bases, &mut context, address).ok()?;
        let code =
            |expression: &UnwindExpression<usize>| Some(Bytes::copy_from_slice(expression.get(frames).ok()?.0.slice()));
        let restore = |rule: &RegisterRule<usize>| match rule {
            RegisterRule::SameValue => None,
            RegisterRule::Offset(offset) => Some(Restore::SavedAt(*offset)),
            RegisterRule::ValOffset(offset) => Some(Restore::CfaPlus(*offset)),
            RegisterRule::Register(register) => Some(Restore::Register(register.0)),
            RegisterRule::Expression(expression) => code(expression).map(Restore::SavedAtExpression),
            RegisterRule::ValExpression(expression) => code(expression).map(Restore::Expression),
            _ => Some(Restore::Lost),
        };
        Some(Rule {
            cfa: match row.cfa() {
                CfaRule::RegisterAndOffset { register, offset } => Cfa::Register(register.0, *offset),
                CfaRule::Expression(expression) => Cfa::Expression(code(expression)?),
            },
            registers: row.registers().filter_map(|(register, rule)| Some((register.0, restore(rule)?))).collect(),
            is_signal_frame: function.is_signal_trampoline(),
            function_start: function.initial_address(),
        })
    }
}
