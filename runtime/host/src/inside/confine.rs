//! Takes from this process everything but memory, its threads, and the files that it already holds.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::net::UnixDatagram;

use anyhow::{Result, ensure};
use landlock::{ABI, Access, AccessFs, AccessNet, Ruleset, RulesetAttr, Scope};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use crate::protocol::MAX_CODE_BYTES;

const ALLOWED_CALLS: &[libc::c_long] = &[
    // The socket to the host, standard error, and the three shared files.
    libc::SYS_recvfrom,
    libc::SYS_sendto,
    libc::SYS_write,
    libc::SYS_pread64,
    libc::SYS_pwrite64,
    libc::SYS_ftruncate,
    libc::SYS_close,
    // Memory.
    libc::SYS_brk,
    libc::SYS_munmap,
    libc::SYS_mremap,
    libc::SYS_mprotect,
    libc::SYS_madvise,
    libc::SYS_membarrier,
    // Threads that already exist, and some that are still starting.
    libc::SYS_futex,
    libc::SYS_sched_yield,
    libc::SYS_sched_getaffinity,
    libc::SYS_set_robust_list,
    libc::SYS_rseq,
    libc::SYS_clock_gettime,
    libc::SYS_clock_nanosleep,
    libc::SYS_restart_syscall,
    libc::SYS_getrandom,
    // Wasmtime's traps are signals, and so is an abort.
    libc::SYS_rt_sigaction,
    libc::SYS_rt_sigprocmask,
    libc::SYS_rt_sigreturn,
    libc::SYS_sigaltstack,
    libc::SYS_getpid,
    libc::SYS_gettid,
    libc::SYS_exit,
    libc::SYS_exit_group,
];

/// Closes what the program that started Sulcus left open.
pub fn close_inherited_files() {
    // SAFETY: this runs first in the process, when nothing owns a descriptor above standard error.
    unsafe { libc::syscall(libc::SYS_close_range, 3, libc::c_uint::MAX, 0) };
}

/// Denies every file, TCP port and outside process, as far as the kernel can. Tells whether files are now denied.
pub fn landlock() -> Result<bool> {
    // Rustix reads the auxiliary vector when first asked, through a file or a system call that is about to be denied.
    std::hint::black_box(rustix::param::page_size());

    let abi = ABI::V6;
    Ruleset::default()
        .handle_access(AccessFs::from_all(abi))?
        .handle_access(AccessNet::from_all(abi))?
        .scope(Scope::from_all(abi))?
        .create()?
        .restrict_self()?;
    Ok(File::open("/").is_err())
}

/// Makes every other system call fail, in every thread. They fail rather than kill, because libraries probe the machine.
pub fn seccomp() -> Result<()> {
    let file_bytes = getrlimit(Resource::Fsize).current.into_iter().chain([MAX_CODE_BYTES]).min();
    setrlimit(Resource::Fsize, Rlimit { current: file_bytes, maximum: file_bytes })?;

    let only = |argument, operator, value| {
        anyhow::Ok(vec![SeccompRule::new(vec![SeccompCondition::new(
            argument,
            SeccompCmpArgLen::Dword,
            operator,
            value,
        )?])?])
    };
    let mut rules: BTreeMap<_, _> = ALLOWED_CALLS.iter().map(|&call| (call, Vec::new())).collect();
    rules.insert(libc::SYS_tgkill, only(0, SeccompCmpOp::Eq, std::process::id().into())?);
    // The memory limit counts neither shared mappings nor stacks.
    let uncounted = (libc::MAP_SHARED | libc::MAP_GROWSDOWN) as u64;
    rules.insert(libc::SYS_mmap, only(3, SeccompCmpOp::MaskedEq(uncounted), 0)?);

    let deny = SeccompAction::Errno(libc::EPERM as u32);
    let filter = SeccompFilter::new(rules, deny, SeccompAction::Allow, std::env::consts::ARCH.try_into()?)?;
    seccompiler::apply_filter_all_threads(&BpfProgram::try_from(filter)?)?;

    ensure!(File::open("/").is_err() && UnixDatagram::unbound().is_err(), "the kernel does not enforce seccomp");
    Ok(())
}
