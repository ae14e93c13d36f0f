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
