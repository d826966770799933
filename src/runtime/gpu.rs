//! The GPUs that this process may use, each with the one thread that drives it.

use std::{
    ffi::{CStr, c_char, c_int},
    sync::{LazyLock, PoisonError, RwLock, mpsc},
};

use rayon::{ThreadPool, ThreadPoolBuilder};

pub struct Gpu {
    pub index: i32,
    pub name: String,
    pub bytes: usize,
    thread: ThreadPool,
}

/// While the runtime captures a CUDA graph, no other thread of the process may allocate or copy on any GPU.
static CAPTURING: RwLock<()> = RwLock::new(());

impl Gpu {
    /// Those that `CUDA_VISIBLE_DEVICES` leaves. Without a driver there are none.
    pub fn all() -> &'static [Self] {
        static ALL: LazyLock<Vec<Gpu>> = LazyLock::new(|| ask_driver().unwrap_or_default());
        &ALL
    }

    /// Waits for `work` on this GPU's thread, since the runtime keeps a captured graph for each thread.
    ///
    /// Work that may capture or allocate has all the GPUs to itself.
    pub(super) fn run<T: Send + 'static>(&self, alone: bool, work: impl FnOnce() -> T + Send + 'static) -> T {
        let (sender, result) = mpsc::channel();
        // `install` would let the caller take up other work meanwhile, while it holds its session's lock.
        self.thread.spawn(move || {
            let _alone = alone.then(|| CAPTURING.write().unwrap_or_else(PoisonError::into_inner));
            let _shared = (!alone).then(|| CAPTURING.read().unwrap_or_else(PoisonError::into_inner));
            sender.send(work()).ok();
        });
        result.recv().expect("the work sends its result")
    }
}

fn ask_driver() -> Option<Vec<Gpu>> {
    // SAFETY: these are the driver API's signatures, each pointer is to a live value of the stated size, and the
    // library is never unloaded.
    unsafe {
        let driver = libloading::Library::new(if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" }).ok()?;
        let driver = Box::leak(Box::new(driver));
        let init = driver.get::<unsafe extern "system" fn(u32) -> c_int>("cuInit").ok()?;
        let get = driver.get::<unsafe extern "system" fn(*mut c_int, c_int) -> c_int>("cuDeviceGet").ok()?;
        let get_name =
            driver.get::<unsafe extern "system" fn(*mut c_char, c_int, c_int) -> c_int>("cuDeviceGetName").ok()?;
        let get_bytes =
            driver.get::<unsafe extern "system" fn(*mut usize, c_int) -> c_int>("cuDeviceTotalMem_v2").ok()?;
        let describe = |index: c_int| {
            let (mut device, mut name, mut bytes) = (0, [0u8; 256], 0);
            let is_known = get(&mut device, index) == 0
                && get_name(name.as_mut_ptr().cast(), 255, device) == 0
                && get_bytes(&mut bytes, device) == 0;
            let name = CStr::from_bytes_until_nul(&name).ok().filter(|_| is_known)?.to_string_lossy().into();
            Some(Gpu { index, name, bytes, thread: ThreadPoolBuilder::new().num_threads(1).build().ok()? })
        };
        (init(0) == 0).then(|| (0..).map_while(describe).collect())
    }
}
