//! Keeps the message and the stack of a panic, which are gone by the time that it is caught.

use std::sync::Mutex;

use crate::wire::Panic;

/// The first panic: a thread pool raises it again in the caller, without its stack.
static FIRST: Mutex<Option<Panic>> = Mutex::new(None);

pub fn record_from_now_on() {
    // Reads the symbol table now, so that no forked worker has to.
    frames();
    std::panic::set_hook(Box::new(|info| {
        let message = info.payload_as_str().unwrap_or_default().to_owned();
        let frames = frames();
        if let Ok(mut first) = FIRST.lock() {
            first.get_or_insert(Panic { message, frames });
        }
    }));
}

pub fn take() -> Option<Panic> {
    FIRST.lock().ok()?.take()
}

/// Stops at this library's entry: beyond it lies Python, whose symbols are slow to read.
fn frames() -> Vec<String> {
    let mut names = Vec::new();
    backtrace::trace(|frame| {
        backtrace::resolve_frame(frame, |symbol| {
            names.extend(symbol.name().map(|name| format!("{name:#}")));
        });
        !matches!(names.last().map(String::as_str), Some("fuzz_run" | "fuzz_prepare"))
    });
    names
}
