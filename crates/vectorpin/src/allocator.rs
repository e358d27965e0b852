//! The workspace's one unsafe call.

/// Has glibc hand large buffers back to the system as soon as they are freed.
///
/// A scan allocates pages of 8 MB on many threads. Left to itself, glibc soon keeps such blocks in
/// a separate heap for each thread, which about doubles the program's memory.
#[allow(unsafe_code)]
pub fn return_large_buffers() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `mallopt` takes only integers, and `main` calls this before it starts any thread.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 2 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 8 << 20);
    }
}
