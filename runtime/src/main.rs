fn main() -> std::process::ExitCode {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    keep_to_built_in_name_services();
    heatshield::confine::map_large_buffers();
    heatshield::cli::main()
}

/// A static glibc loads the modules that nsswitch.conf names, such as `myhostname` or `sss`, and
/// crashes in those that were built for another glibc. It has `files` and `dns` built in.
#[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
#[allow(unsafe_code)]
fn keep_to_built_in_name_services() {
    use std::ffi::{c_char, c_int};

    unsafe extern "C" {
        fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
    }
    for (database, services) in
        [(c"hosts", c"files dns"), (c"passwd", c"files"), (c"group", c"files")]
    {
        // SAFETY: both are C strings that last, and there is no other thread yet to look up a name.
        unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
    }
}
