//! Finds a binary's debug information: in the binary, in the target where gdb would look, or among the user's files.
//!
//! A file of another build would give plausible, wrong lines, so each is checked by its build id or its checksum.

use std::io::Write;
use std::path::{Path, PathBuf};

use object::Object;

use super::{Binary, Image, text};
use crate::elf::BuildId;
use crate::protocol::Wanted;

const DEBUG_FOLDER: &str = "/usr/lib/debug";

/// Copies one of the user's files, and says whether there was one.
pub type Fetch<'a> = &'a (dyn Fn(Wanted, &mut dyn Write) -> std::io::Result<bool> + Sync);

pub struct DebugFiles<'a>(pub Fetch<'a>);

impl DebugFiles<'_> {
    pub(super) fn find(&self, binary: &Binary) -> Option<Image> {
        if binary.image.has_section(".debug_info") {
            return Some(binary.image.clone());
        }
        in_target(binary).or_else(|| self.fetch(binary.image.build_id()?, Some(&binary.path)))
    }

    /// The file into which `dwz` moved what several debug files had in common.
    pub(super) fn supplement(&self, binary: &Binary, debug: &Image) -> Option<Image> {
        let elf = debug.elf()?;
        let (path, id) = elf.gnu_debugaltlink().ok()??;
        let (path, id) = (text(path), BuildId::new(id));
        // A relative link starts from the debug file, which is in one of these folders.
        let by_own_id = debug.build_id().and_then(|own| Some(by_id(&own).parent()?.to_owned()));
        let folders = linked_folders(binary).into_iter().chain(by_own_id);
        let mut images =
            folders.map(|folder| folder.join(&path)).chain([by_id(&id)]).filter_map(|at| open(binary, &at));
        images.find(|image| image.build_id().as_ref() == Some(&id)).or_else(|| self.fetch(id.clone(), None))
    }

    fn fetch(&self, build_id: BuildId, module: Option<&Path>) -> Option<Image> {
        let module = module.map(|path| path.to_string_lossy().into_owned());
        let mut file = tempfile::tempfile().ok()?;
        self.0(Wanted::DebugFile { build_id: build_id.clone(), module }, &mut file).ok()?.then_some(())?;
        Image::map(&file).filter(|image| image.build_id() == Some(build_id))
    }
}

impl Binary {
    /// Whether the target has its debug information, and the other files that hold that, each with a path at which
    /// gdb would look for it.
    pub fn debug_files_in_target(&self) -> (bool, Vec<(PathBuf, Image)>) {
        let files = DebugFiles(&|_, _| Ok(false));
        let Some(debug) = files.find(self) else { return (false, Vec::new()) };
        let by_link = || Some(self.path.with_file_name(text(self.image.elf()?.gnu_debuglink().ok()??.0)));
        let place = |image: Image| Some((image.build_id().map(|id| by_id(&id)).or_else(by_link)?, image));
        let separate = (!self.image.has_section(".debug_info")).then(|| debug.clone());
        (true, separate.into_iter().chain(files.supplement(self, &debug)).filter_map(place).collect())
    }
}

pub(super) fn in_target(binary: &Binary) -> Option<Image> {
    let id = binary.image.build_id();
    let same_id = |image: &Image| image.build_id() == id;
    id.as_ref().and_then(|id| open(binary, &by_id(id))).filter(same_id).or_else(|| {
        let elf = binary.image.elf()?;
        let (name, checksum) = elf.gnu_debuglink().ok()??;
        let paths = linked_folders(binary).map(|folder| folder.join(text(name)));
        let mut images = paths.iter().filter(|&path| *path != binary.path).filter_map(|path| open(binary, path));
        images.find(|image| if id.is_some() { same_id(image) } else { crc(image.bytes()) == checksum })
    })
}

pub(super) fn open(binary: &Binary, path: &Path) -> Option<Image> {
    Image::map(&binary.root.open(path).ok()?)
}

fn by_id(id: &BuildId) -> PathBuf {
    Path::new(DEBUG_FOLDER).join(id.debug_path())
}

fn linked_folders(binary: &Binary) -> [PathBuf; 3] {
    let folder = binary.path.parent().unwrap_or(Path::new("/"));
    [folder.to_owned(), folder.join(".debug"), Path::new(DEBUG_FOLDER).join(folder.strip_prefix("/").unwrap_or(folder))]
}

fn crc(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}
