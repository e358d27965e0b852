//! The workspace's one unsafe call.

/// Has glibc keep the large buffers of a scan, in one heap for each core.
///
/// A scan allocates pages of 8 MB on many threads. Left to itself, glibc keeps such blocks in up to
/// eight heaps for each core, which about doubles the program's memory. Handing them back to the system
/// costs more still: each is then faulted in anew, which in a virtual machine can outweigh the hashing.
/// With fewer heaps than cores, threads wait for each other's locks.
#[allow(unsafe_code)]
pub fn reuse_large_buffers() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get().min(256));
        // SAFETY: `mallopt` takes only integers, and `main` calls this before it starts any thread.
        unsafe {
            libc::mallopt(libc::M_ARENA_MAX, cores as i32);
            libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
            libc::mallopt(libc::M_TRIM_THRESHOLD, 256 << 20);
        }
    }
}
