//! An "attach" launch configuration for Eclipse CDT, whose debugger is `gdbside attach --mi`.

use debug_core::{Context, Result};

use super::AttachLine;

/// Returns the file's name. Eclipse finds it anywhere in a project.
pub fn write(attach: &AttachLine) -> Result<String> {
    let own = [super::executable()?.to_string_lossy().into(), "attach".into(), "--mi".into()];
    let command: Vec<String> = own.into_iter().chain(attach.words()).map(|word| quoted(&word)).collect();
    let name = attach.target.to_string().replace(|letter: char| !letter.is_alphanumeric() && letter != '_', "-");
    let file = format!("gdbside-{}.launch", name.trim_start_matches('-'));
    let folder = std::env::current_dir().context("cannot name this folder")?;
    super::save(&folder.join(&file), document(&command.join(" "), &folder.to_string_lossy())).map(|()| file)
}

/// CDT splits the command much as a shell would.
fn quoted(word: &str) -> String {
    let is_plain = word.chars().all(|letter| letter.is_alphanumeric() || "/-_.=:,".contains(letter));
    if is_plain { word.into() } else { format!("\"{}\"", word.replace('\\', "\\\\").replace('"', "\\\"")) }
}

/// The sources are looked for in `folder`.
fn document(command: &str, folder: &str) -> String {
    let [command, folder] =
        [command, folder].map(|text| text.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;"));
    // With no process id, CDT would ask for one of this machine's. gdbside takes any to mean the target's.
    format!(
        r#"<?xml version="1.0" encoding="UTF-8" standalone="no"?>
<launchConfiguration type="org.eclipse.cdt.launch.attachLaunchType">
    <stringAttribute key="org.eclipse.cdt.dsf.gdb.DEBUG_NAME" value="{command}"/>
    <stringAttribute key="org.eclipse.cdt.dsf.gdb.GDB_INIT" value=""/>
    <booleanAttribute key="org.eclipse.cdt.dsf.gdb.NON_STOP" value="false"/>
    <intAttribute key="org.eclipse.cdt.launch.ATTACH_PROCESS_ID" value="1"/>
    <intAttribute key="org.eclipse.cdt.launch.ATTR_BUILD_BEFORE_LAUNCH_ATTR" value="0"/>
    <stringAttribute key="org.eclipse.cdt.launch.DEBUGGER_ID" value="gdb"/>
    <stringAttribute key="org.eclipse.cdt.launch.DEBUGGER_START_MODE" value="attach"/>
    <stringAttribute key="org.eclipse.cdt.launch.PROGRAM_NAME" value=""/>
    <stringAttribute key="org.eclipse.cdt.launch.PROJECT_ATTR" value=""/>
    <stringAttribute key="org.eclipse.cdt.launch.WORKING_DIRECTORY" value="{folder}"/>
    <mapAttribute key="org.eclipse.debug.core.preferred_launchers">
        <mapEntry key="[debug]" value="org.eclipse.cdt.dsf.gdb.launch.attachCLaunch"/>
    </mapAttribute>
</launchConfiguration>
"#
    )
}
