//! x
mod protoc;
fn main() -> anyhow::Result<()> {
    let _ = protoc::MARKER;
    protoc::run(std::env::args().skip(1))
}
