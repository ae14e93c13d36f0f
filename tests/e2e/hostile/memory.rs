//! Stacks and lists that the program has overwritten.

use gdbside_tests::needs;

use super::Target;
use crate::stacks::support::{frames, list};

const CUT: &str = "<the rest cannot be read>";

#[test]
fn a_smashed_stack_is_shown_as_far_as_it_is_sound_and_marked() {
    needs!(docker(), root());
    let target = Target::unruly("smashed", &[]);
    let stacks = target.stacks_when(|stacks| {
        ["bystander", "overflow", "loop_frames", "return_to_self"].iter().all(|name| stacks.reaches(&["rest", name]))
            && stacks.reaches(&["sleep_on"])
    });
    for thread in stacks.threads() {
        let (frames, is_sound) = (frames(thread), thread["name"] == "bystander" || thread["name"] == "unruly");
        stacks.outcome.check(frames.len() < 20, "no loop to be followed");
        stacks.outcome.check((frames.last().unwrap() == CUT) != is_sound, "a mark on the smashed stacks alone");
    }

    let (text, page) = target.text_and_page();
    text.stdout_has_in_order(&["overflow  ", CUT]);
    assert!(page.contains("&lt;the rest cannot be read&gt;"), "{page}");
    target.assert_caught_with(&["bystander", CUT]);
    let attached = target.command("attach").batch(&["thread apply all bt 20"]).run();
    attached.succeeds().stdout_has_in_order(&["Backtrace stopped", "0x4141414141414141", "in bystander ()"]);
    target.assert_healthy();
}

#[test]
fn lists_that_loop_are_followed_once() {
    needs!(docker(), root());
    let target = Target::unruly("tangled", &[]);
    let stacks =
        target.stacks_when(|stacks| stacks.kinds() == ["deadlock"; 2] && stacks.reaches(&["??", "run_unnamed_code"]));
    let mut sizes: Vec<usize> = stacks.of_kind("deadlock").map(|finding| list(&finding["threads"]).len()).collect();
    sizes.sort_unstable();
    assert_eq!(sizes, [1, 50]);

    let findings = ["50 threads of `unruly`", "held by thread 2147483647, which is gone"];
    let (text, page) = target.text_and_page();
    text.stdout_has_in_order(&findings);
    assert!(page.contains(findings[1]), "{page}");
    target.assert_caught_with(&findings);
    let attached = target.command("attach").batch(&["thread apply all bt"]).run();
    attached.succeeds().stdout_has("in take_forged ()").stderr_has("Corrupted shared library list");
    target.assert_healthy();
}
