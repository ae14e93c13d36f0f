//! One frame of a stack, and whose code it is.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame {
    pub function: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// The path of the program or library.
    pub module: Option<String>,
    /// The address in the module's own terms, as `addr2line` takes it.
    pub offset: u64,
    pub origin: Origin,
    /// Its code is part of the next frame's.
    pub inlined: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Origin {
    #[default]
    Native,
    Python,
    /// Native code of the Python interpreter.
    Interpreter,
    /// Compiled at run time.
    Jit,
    /// No function, but a note such as `<signal handler called>`.
    Marker,
}

/// Runtimes that are often installed outside the system's folders.
const RUNTIMES: &str = "\
    ld- libOpenCL libamdhip libc++ libc. libc10 libccl libcublas libcuda libcudnn libfabric libgcc libgfortran libgomp \
    libhsa libifcore libintelocl libiomp libm. libmkl libmpi libnccl libomp libopen- libopenblas libpmix libpocl \
    libpthread libstdc++ libsycl libtbb libtorch libuc libur_ libze_ mca_";
const SYSTEM_FOLDERS: [&str; 4] = ["/lib", "/usr/lib", "/opt/intel/", "/usr/local/cuda"];
const LIBRARY_SOURCES: [&str; 6] =
    ["/usr/include/", "/include/c++/", "/include/sycl/", "/rustc/", "sysdeps/", "/lib/gcc/"];
const LIBRARY_FUNCTIONS: [&str; 8] =
    ["libcudart_static", "__", "_start", "pthread_", "std::", "core::", "alloc::", "sycl::"];
const PYTHON_RUNTIMES: [&str; 3] = ["-packages/torch/", "-packages/numpy/", "-packages/mpi4py/"];

impl Frame {
    pub fn name(&self) -> &str {
        self.function.as_deref().unwrap_or("??")
    }

    pub fn module_name(&self) -> &str {
        self.module.as_deref().map_or("", last_part)
    }

    /// `file.c:12`, or else `libx.so+0x1f`.
    pub fn location(&self) -> String {
        match (self.file.as_deref().map(last_part), self.line) {
            (Some(file), Some(line)) => format!("{file}:{line}"),
            (Some(file), None) => file.into(),
            (None, _) if self.origin == Origin::Marker => String::new(),
            (None, _) if self.function.is_some() => self.module_name().into(),
            (None, _) if self.module.is_some() => format!("{}+{:#x}", self.module_name(), self.offset),
            (None, _) => format!("{:#x}", self.offset),
        }
    }

    /// Whether this is the user's code, rather than that of the system, a language or a parallel runtime.
    pub fn is_own(&self) -> bool {
        let file = self.file.as_deref().unwrap_or_default();
        let Some(module) = self.module.as_deref() else { return false };
        match self.origin {
            Origin::Interpreter | Origin::Marker => false,
            Origin::Python => {
                let is_standard =
                    file.starts_with("<frozen") || (file.contains("/python3") && !file.contains("-packages/"));
                !is_standard && !PYTHON_RUNTIMES.iter().any(|folder| file.contains(folder))
            }
            Origin::Native | Origin::Jit => {
                let is_installed = SYSTEM_FOLDERS.iter().any(|folder| module.starts_with(folder))
                    || module.contains("/python3")
                    || RUNTIMES.split(' ').any(|runtime| self.module_name().starts_with(runtime));
                !(module == "[vdso]"
                    || (is_installed && self.module_name().contains(".so"))
                    || LIBRARY_SOURCES.iter().any(|folder| file.contains(folder))
                    || LIBRARY_FUNCTIONS.iter().any(|start| self.name().starts_with(start)))
            }
        }
    }

    /// The call's name, if it is one in which a rank waits for others.
    pub(super) fn collective(&self) -> Option<&str> {
        let name = self.function.as_deref()?;
        if self.origin == Origin::Python {
            return self.file.as_ref()?.ends_with("torch/distributed/distributed_c10d.py").then_some(name);
        }
        // The profiling interface gives each MPI call a second name, and Fortran's end in an underscore.
        let plain = name.strip_prefix(['P', 'p']).unwrap_or(name);
        let is_mpi = plain.starts_with("MPI_") || (plain.starts_with("mpi_") && plain.ends_with('_'));
        let is_local = ["MPI_Wtime", "MPI_Comm_rank", "MPI_Comm_size"].contains(&plain);
        let is_other = ["ncclAll", "ncclBroadcast", "ncclReduce", "ncclCommInit", "ncclGroupEnd", "ccl::", "shmem_"];
        (is_mpi && !is_local).then_some(plain).or(is_other.iter().any(|start| name.starts_with(start)).then_some(name))
    }

    /// Whether a host thread waits for a device in this call.
    pub(super) fn waits_for_gpu(&self) -> bool {
        let name = self.name();
        let is_vendors = ["cu", "cuda", "hip", "ze"]
            .iter()
            .any(|start| name.strip_prefix(start).is_some_and(|rest| rest.starts_with(char::is_uppercase)));
        let is_copy = name.contains("Memcpy") && !name.contains("Async");
        let sycl_waits = ["queue::wait", "event::wait", "queue_impl::wait", "event_impl::wait"];
        (is_vendors && (name.contains("Synchronize") || is_copy))
            || ["clFinish", "clWaitForEvents", "urEventWait", "urQueueFinish", "piEventsWait", "piQueueFinish"]
                .contains(&name)
            || (name.starts_with("sycl::") && sycl_waits.iter().any(|wait| name.contains(wait)))
    }
}

/// "`function` (file.c:12)"
impl fmt::Display for Frame {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "`{}` ({})", self.short_name(), self.location())
    }
}

impl Frame {
    /// The function without its long template arguments, or the prefix of glibc's own name for it.
    pub fn short_name(&self) -> String {
        const MAX_ARGUMENT_BYTES: usize = 24;
        let (mut short, mut depth, mut opened) = (String::new(), 0usize, 0);
        let mut name = self.name();
        if self.module_name().starts_with("libc.so") {
            name = name.trim_start_matches("__GI_").trim_start_matches("__libc_").trim_start_matches('_');
        }
        for character in name.chars() {
            // A name that starts with a bracket is a Python module or a Rust trait's method.
            let opens = character == '<' && !short.is_empty() && !short.trim_end_matches('<').ends_with("operator");
            if opens {
                opened = if depth == 0 { short.len() + 1 } else { opened };
                depth += 1;
            } else if character == '>' && depth > 0 && !short.ends_with('-') {
                depth -= 1;
                if depth == 0 && short.len() - opened > MAX_ARGUMENT_BYTES {
                    short.replace_range(opened.., "…");
                }
            }
            short.push(character);
        }
        short
    }
}

fn last_part(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_long_template_arguments_are_cut() {
        for (name, short) in [
            ("sum<int>", "sum<int>"),
            ("std::vector<std::string, std::allocator<std::string> >::at", "std::vector<…>::at"),
            ("log::operator<<", "log::operator<<"),
            ("<module>", "<module>"),
        ] {
            assert_eq!(Frame { function: Some(name.into()), ..Frame::default() }.short_name(), short);
        }
    }
}
