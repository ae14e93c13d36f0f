//! Whether a process's user and groups may use a file, worked out as the kernel does (see acl(5)).
//!
//! Asking the kernel would mean becoming that user, and opening a GPU wakes it.

use std::ffi::CString;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;

use procfs::process::Status;

use crate::target::Capabilities;

const ACL_USER: u16 = 2;
const ACL_OWNING_GROUP: u16 = 4;
const ACL_GROUP: u16 = 8;

#[derive(Clone, Debug, Default)]
pub struct Identity {
    pub user: u32,
    /// The primary group and the supplementary ones.
    pub groups: Vec<u32>,
    pub capabilities: Capabilities,
}

#[derive(Clone, Copy)]
pub enum Need {
    ReadAndWrite = 6,
    WriteInFolder = 3,
}

/// Tag, permissions, id.
type AclEntry = (u16, u32, u32);

impl Identity {
    pub fn of(status: &Status) -> Self {
        let groups = std::iter::once(status.fgid).chain(status.groups.iter().copied()).collect();
        Self { user: status.fuid, groups, capabilities: Capabilities::of(status) }
    }

    pub fn may_ptrace_others(&self) -> bool {
        self.capabilities.contains(Capabilities::SYS_PTRACE)
    }

    pub fn may(&self, file: &File, need: Need) -> bool {
        file.metadata().is_ok_and(|metadata| {
            self.permitted(metadata.mode(), metadata.uid(), metadata.gid(), &access_list(file), need as u32)
        })
    }

    fn permitted(&self, mode: u32, owner: u32, group: u32, list: &[AclEntry], need: u32) -> bool {
        let grants = |bits: u32| bits & need == need;
        if self.capabilities.contains(Capabilities::DAC_OVERRIDE) {
            return true;
        }
        if self.user == owner {
            return grants(mode >> 6);
        }
        // With an access list, the mode's group bits are its mask.
        let mask = mode >> 3;
        if let Some((_, bits, _)) = list.iter().find(|&&(tag, _, id)| tag == ACL_USER && id == self.user) {
            return grants(bits & mask);
        }
        let plain = [(ACL_OWNING_GROUP, mask, 0)];
        let is_member = |&&(tag, _, id): &&AclEntry| match tag {
            ACL_OWNING_GROUP => self.groups.contains(&group),
            ACL_GROUP => self.groups.contains(&id),
            _ => false,
        };
        let mut memberships = if list.is_empty() { &plain } else { list }.iter().filter(is_member).peekable();
        if memberships.peek().is_some() { memberships.any(|(_, bits, _)| grants(bits & mask)) } else { grants(mode) }
    }
}

/// A desktop gives whoever is logged in the GPU this way, and not through a group.
fn access_list(file: &File) -> Vec<AclEntry> {
    let path = CString::new(format!("/proc/self/fd/{}", file.as_raw_fd())).expect("the path has no NUL");
    let mut value = [0_u8; 1024];
    let name = c"system.posix_acl_access";
    // SAFETY: both strings end in NUL, and the buffer is as long as stated.
    let length = unsafe { libc::getxattr(path.as_ptr(), name.as_ptr(), value.as_mut_ptr().cast(), value.len()) };
    parse_access_list(&value[..length.max(0) as usize])
}

/// The entries follow a version of four bytes.
fn parse_access_list(value: &[u8]) -> Vec<AclEntry> {
    let (entries, _) = value.get(4..).unwrap_or_default().as_chunks::<8>();
    let entry = |&[a, b, bits, _, id @ ..]: &[u8; 8]| (u16::from_le_bytes([a, b]), bits.into(), u32::from_le_bytes(id));
    entries.iter().map(entry).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn an_access_list_is_read_back_as_far_as_it_is_whole(
            list in prop::collection::vec((any::<u16>(), 0..8u32, any::<u32>()), 0..6),
            cut: prop::sample::Index,
        ) {
            let entry = |&(tag, bits, id): &AclEntry| [u32::from(tag) | bits << 16, id];
            let value: Vec<u8> = [2].into_iter().chain(list.iter().flat_map(entry)).flat_map(u32::to_le_bytes).collect();
            let length = cut.index(value.len() + 1);
            prop_assert_eq!(parse_access_list(&value[..length]), &list[..length.saturating_sub(4) / 8]);
        }
    }

    #[test]
    fn the_first_class_that_matches_decides() {
        let may = |groups: &[u32], mode, list: &[AclEntry]| {
            Identity { user: 1000, groups: groups.into(), capabilities: Capabilities::NONE }
                .permitted(mode, 0, 105, list, 6)
        };
        assert!(!may(&[1000], 0o660, &[]));
        assert!(may(&[1000, 105], 0o660, &[]));
        assert!(may(&[1000], 0o666, &[]));
        assert!(!may(&[105], 0o646, &[]), "a member does not fall through to the others' bits");

        let logged_in = [(ACL_USER, 6, 1000), (ACL_OWNING_GROUP, 6, 0)];
        assert!(may(&[1000], 0o660, &logged_in));
        assert!(!may(&[1000], 0o640, &logged_in), "the mask limits a named user");
    }

    #[test]
    fn root_needs_the_capability_for_a_node_of_another_user() {
        let root = |capabilities| Identity { user: 0, groups: vec![0], capabilities };
        assert!(!root(Capabilities::NONE).permitted(0o660, 7, 105, &[], 6));
        assert!(root(Capabilities::DAC_OVERRIDE).permitted(0o660, 7, 105, &[], 6));
    }
}
