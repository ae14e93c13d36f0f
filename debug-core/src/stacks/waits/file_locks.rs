//! Who holds the file lock that a thread waits for.

use std::fs;

use crate::stacks::{Party, Wait, WaitKind};

pub fn wait(tid: i32, pid: i32, descriptor: i32) -> Option<Wait> {
    let path = fs::read_link(format!("/proc/{tid}/fd/{descriptor}")).ok()?;
    let details = fs::read_to_string(format!("/proc/{tid}/fdinfo/{descriptor}")).unwrap_or_default();
    let inode = details.lines().find_map(|line| line.strip_prefix("ino:")).map(str::trim);
    let locks = fs::read_to_string("/proc/locks").unwrap_or_default();
    let others = holders(&locks, pid, inode).into_iter().filter_map(Party::with_pid).collect();
    Some(Wait { others, is_endless: true, ..Wait::new(WaitKind::FileLock, format!("a lock on `{}`", path.display())) })
}

/// `/proc/locks` lists each lock that is held, followed by the requests that it blocks, which carry an arrow. Kernels
/// before 5.14 do not give a descriptor's inode.
fn holders(locks: &str, waiter: i32, inode: Option<&str>) -> Vec<i32> {
    let (mut found, mut holder) = (Vec::new(), None);
    for line in locks.lines() {
        let fields: Vec<&str> = line.split_whitespace().filter(|&field| field != "->").collect();
        let [_, _, _, _, pid, file, ..] = fields[..] else { continue };
        let pid = pid.parse::<i32>().ok();
        if !line.contains("->") {
            holder = pid;
        } else if pid == Some(waiter) && inode.is_none_or(|inode| file.rsplit(':').next() == Some(inode)) {
            found.extend(holder.filter(|holder| !found.contains(holder)));
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::holders;

    #[test]
    fn the_holder_is_the_lock_above_the_request() {
        let locks = "1: POSIX  ADVISORY  WRITE 5 fe:00:77 0 9\n\
                     2: FLOCK  ADVISORY  WRITE 6 fe:00:88 0 EOF\n\
                     2: -> FLOCK  ADVISORY  WRITE 7 fe:00:88 0 EOF\n\
                     2:  -> FLOCK  ADVISORY  WRITE 8 fe:00:88 0 EOF\n";
        assert_eq!(holders(locks, 8, Some("88")), [6]);
        assert_eq!(holders(locks, 7, None), [6]);
        assert!(holders(locks, 7, Some("77")).is_empty());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_holder_is_named_twice_or_without_a_request(locks in "(1: (-> )?POSIX ADVISORY WRITE (-1|[1-3x]) fe:00:7 0 9\n|[ 1:>\n-]){0,12}") {
            let found = holders(&locks, 1, Some("7"));
            prop_assert!(found.is_empty() || locks.contains("->"));
            prop_assert_eq!(found.iter().collect::<std::collections::HashSet<_>>().len(), found.len());
        }
    }
}
