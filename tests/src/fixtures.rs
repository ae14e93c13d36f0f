//! The targets that many tests share.

use crate::{Container, Image, ImageRecipe, Program};

/// `tests/fixtures/ticker.c`, which says what it offers.
pub fn ticker() -> Program {
    Program::fixture("ticker.c")
}

/// Makes `/app/ticker` the command of an image.
pub fn with_ticker(base: ImageRecipe, ticker: &Program) -> ImageRecipe {
    base.file("/app/ticker", ticker.build()).change(r#"CMD ["/app/ticker"]"#)
}

/// The ticker in an image with a shell.
pub fn ticker_image() -> Image {
    with_ticker(Image::with_shell(), &ticker()).build()
}

/// Starts an image from [`with_ticker`] with `docker run` options, and waits until all its threads run.
#[track_caller]
pub fn start_ticker(image: &Image, options: &[&str]) -> Container {
    Container::start(image, options, &[]).ready("tick 1\n")
}

/// The demo's SYCL program at `/app/array-transform`, built by Intel's compiler. Needs `conda("oneapi")`.
pub fn sycl_image() -> Image {
    let program = Program::new("cli/demo/array-transform.cpp").with_intel("icpx").flags(&["-fsycl"]);
    Image::oneapi().app(program.build()).build()
}

/// Starts the SYCL program, which repeats its kernel for ever, and waits for its first round.
#[track_caller]
pub fn start_sycl() -> Container {
    Container::start(&sycl_image(), &[], &["/app/array-transform", "0"]).ready("round 1:")
}

/// `/app/quirky` and `/app/greeter`, whose sources say what they offer, with `/app/plugin.so` and a shell.
pub fn assorted() -> ImageRecipe {
    let programs = [Program::fixture("quirky.c"), Program::fixture("greeter.c"), plugin(), ticker()];
    programs.iter().fold(Image::with_shell(), |recipe, program| recipe.app(program.build()))
}

pub fn plugin() -> Program {
    Program::fixture("plugin.c").shared_library("plugin.so")
}

/// `/app/shapes`, whose source says what it offers, as an image's command.
pub fn shapes_image() -> Image {
    Image::distroless().app(Program::fixture("shapes.cpp").build()).change(r#"CMD ["/app/shapes"]"#).build()
}

/// The path of a file of the repository, and the number of its first line that holds `text`.
#[track_caller]
pub fn line_of(file: &str, text: &str) -> (String, usize) {
    let path = crate::repository().join(file);
    let index = std::fs::read_to_string(&path).expect("read the source").lines().position(|line| line.contains(text));
    (path.display().to_string(), index.expect("the text is in the source") + 1)
}

/// Debian with gdb installed: a `--toolkit`, and the image of the recipe. Needs `program("mmdebstrap")`.
pub fn debian_with_gdb() -> ImageRecipe {
    Image::debian("bookworm", &["gdb"])
}
