//! Keeping two daemons on one machine off the same pool.
//!
//! A claim is a lock on one byte of a file, so any number of them take one descriptor, and the kernel lets them go
//! however the daemon ends.

use std::{
    fs::{File, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
    sync::Arc,
};

use nix::{
    errno::Errno,
    fcntl::{FcntlArg, fcntl},
    libc,
};

/// Where claims are made. One that cannot be opened is left out, since that must not stop scaling.
#[derive(Clone, Default)]
pub struct Claims {
    /// For daemons that share a state folder, by pool name.
    state: Option<Arc<File>>,
    /// For daemons that share a machine, by the workers that they mean.
    machine: Option<Arc<File>>,
}

/// Let go on drop.
pub struct Claim {
    pub workers: Option<String>,
    locks: Vec<(Arc<File>, libc::off_t)>,
}

impl Claims {
    pub fn open(state_dir: Option<&Path>) -> Self {
        let state =
            state_dir.and_then(|folder| File::options().append(true).create(true).open(folder.join("lock")).ok());
        let shared = std::env::temp_dir().join("tidegate.lock");
        let for_everyone =
            || File::create_new(&shared).inspect(|file| drop(file.set_permissions(Permissions::from_mode(0o666))));
        let machine = for_everyone().or_else(|_| File::options().append(true).open(&shared)).ok();
        Self { state: state.map(Arc::new), machine: machine.map(Arc::new) }
    }

    /// `None` if another process has the pool.
    pub fn take(&self, pool: &str, workers: Option<&str>) -> Option<Claim> {
        let mut claim = Claim { workers: workers.map(str::to_owned), locks: Vec::new() };
        for (file, name) in [(&self.state, Some(pool)), (&self.machine, workers)] {
            let Some((file, name)) = file.as_ref().zip(name) else { continue };
            let byte = libc::off_t::from_str_radix(&crate::fingerprint(name)[..15], 16).unwrap_or_default();
            if matches!(set_lock(file, byte, libc::F_WRLCK as _), Err(Errno::EAGAIN | Errno::EACCES)) {
                return None;
            }
            claim.locks.push((file.clone(), byte));
        }
        Some(claim)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.locks.iter().for_each(|(file, byte)| _ = set_lock(file, *byte, libc::F_UNLCK as _));
    }
}

fn set_lock(file: &File, byte: libc::off_t, kind: libc::c_short) -> nix::Result<libc::c_int> {
    let lock = libc::flock { l_type: kind, l_whence: libc::SEEK_SET as _, l_start: byte, l_len: 1, l_pid: 0 };
    fcntl(file, FcntlArg::F_SETLK(&lock))
}
