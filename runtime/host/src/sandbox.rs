//! The host's end of one plugin's process.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use rustix::fs::{SealFlags, fcntl_add_seals};
use sulcus_child::{Child, Options};
use sulcus_sdk::VOXELS;
use sulcus_sdk::bundle::Input;

use crate::package::{SharedReader, memory_file};
use crate::protocol::{Limits, Loaded, MAP_BYTES, MAX_CODE_BYTES, OUTPUT_MAP_OFFSET, Reply, Request, Run, wit};
use crate::{Package, Reason, cache};

/// What every plugin's process is started with.
#[derive(Clone, Debug)]
pub struct Setup {
    /// The argument that leads the running program to [`crate::serve`].
    pub command: &'static str,
    /// What each plugin may use.
    pub limits: Limits,
    /// The folder for compiled code. Where it cannot be written, code is compiled at every start.
    pub cache: PathBuf,
}

/// One plugin in its confined process. Dropping it ends the process.
pub struct Sandbox {
    pub(crate) package: Package,
    setup: Setup,
    process: Result<Process, Fault>,
}

struct Process {
    child: Child<Request, Reply>,
    code: File,
    maps: File,
    stale: Option<Range<usize>>,
    loaded: Option<Loaded>,
}

enum Fault {
    /// The bundle is at fault, and another start would end the same way.
    Refused(Reason),
    Lost(Reason),
}

impl From<sulcus_child::Error> for Fault {
    fn from(error: sulcus_child::Error) -> Self {
        Self::Lost(Reason::new(error.code(), format!("The plugin was stopped: {error}.")))
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::Lost(Reason::new("crashed", format!("Data could not be shared with the plugin's process: {error}.")))
    }
}

impl Sandbox {
    /// Starts the process, which loads the plugin in the background.
    pub fn start(package: Package, setup: &Setup) -> Self {
        Self { process: Process::start(&package, setup), package, setup: setup.clone() }
    }

    /// Waits until the plugin is loaded.
    pub fn loaded(&mut self) -> Result<Loaded, Reason> {
        self.attempt(Process::loaded)
    }

    /// The most memory that the process has held.
    pub fn peak_memory_bytes(&self) -> Option<u64> {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", self.process.as_ref().ok()?.child.id())).ok()?;
        let kilobytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next())?;
        Some(kilobytes.parse::<u64>().ok()? << 10)
    }

    /// Whether starting the plugin again could mend it.
    pub(crate) fn is_lost(&mut self) -> bool {
        if self.process.as_ref().is_ok_and(|process| !process.child.is_alive()) && self.loaded().is_ok() {
            return true;
        }
        matches!(self.process, Err(Fault::Lost(_)))
    }

    /// Notes voxels that must be shared again before the next run.
    pub(crate) fn invalidate(&mut self, voxels: Range<usize>) {
        if let Ok(Process { stale, .. }) = &mut self.process {
            *stale =
                Some(stale.take().map_or(voxels.clone(), |old| old.start.min(voxels.start)..old.end.max(voxels.end)));
        }
    }

    /// Shares the maps that the manifest lists, and scores the scan. The plugin must be [`Self::loaded`].
    pub(crate) fn run(&mut self, scan: wit::Scan, maps: [Option<&[f32]>; 3]) -> Result<Run, Reason> {
        self.attempt(|process, package, setup| {
            let (mut shared, changed) = ([false; 3], process.stale.take().unwrap_or_default());
            for (slot, input) in Input::MAPS.into_iter().enumerate() {
                if let Some(map) = maps[slot].filter(|_| package.manifest.needs(input)) {
                    let offset = slot * MAP_BYTES + changed.start * size_of::<f32>();
                    process.maps.write_all_at(bytemuck::cast_slice(&map[changed.clone()]), offset as u64)?;
                    shared[slot] = true;
                }
            }
            let request = Request::Score { scan, maps: shared };
            let Reply::Scored(mut run) = process.child.call(&request, setup.limits.timeout)? else {
                return Err(io::Error::other("it answered out of turn").into());
            };
            if let Ok(wit::Answer::Done(wit::Output { map: Some(map), .. })) = &mut run.answer {
                map.resize(VOXELS, 0.0);
                process.maps.read_exact_at(bytemuck::cast_slice_mut(map), OUTPUT_MAP_OFFSET as u64)?;
            }
            Ok(run)
        })
    }

    fn attempt<T>(
        &mut self,
        step: impl FnOnce(&mut Process, &Package, &Setup) -> Result<T, Fault>,
    ) -> Result<T, Reason> {
        let reason = |(Fault::Refused(reason) | Fault::Lost(reason)): &Fault| reason.clone();
        let process = self.process.as_mut().map_err(|fault| reason(fault))?;
        step(process, &self.package, &self.setup).map_err(|fault| {
            let reason = reason(&fault);
            self.process = Err(fault);
            reason
        })
    }
}

impl Process {
    fn start(package: &Package, setup: &Setup) -> Result<Self, Fault> {
        const THREADS: &str = "RAYON_NUM_THREADS";
        let env = std::env::var(THREADS).map(|count| (THREADS.to_owned(), count)).into_iter().collect();
        let options = Options { memory_bytes: Some(setup.limits.memory_bytes), env, untrusted: true };
        let mut child = Child::spawn([setup.command], &options)?;

        let (code, maps) = (memory_file()?, memory_file()?);
        let cached = cache::read(&setup.cache, &package.sha256).unwrap_or_default();
        code.write_all_at(&cached, 0)?;
        maps.set_len((OUTPUT_MAP_OFFSET + MAP_BYTES) as u64)?;
        fcntl_add_seals(&maps, SealFlags::GROW | SealFlags::SHRINK).map_err(io::Error::from)?;

        child.send(&Request::Load {
            limits: setup.limits,
            bundle_bytes: package.bytes,
            code_bytes: cached.len() as u64,
            has_models: !package.manifest.models.is_empty(),
        })?;
        [&*package.file, &code, &maps].into_iter().try_for_each(|file| child.send_file(file))?;
        Ok(Self { child, code, maps, stale: Some(0..VOXELS), loaded: None })
    }

    fn loaded(&mut self, package: &Package, setup: &Setup) -> Result<Loaded, Fault> {
        if let Some(loaded) = &self.loaded {
            return Ok(loaded.clone());
        }
        let Reply::Loaded(loaded) = self.child.receive(setup.limits.timeout)? else {
            return Err(io::Error::other("it answered out of turn").into());
        };
        let loaded = loaded.map_err(|reason| Fault::Refused(reason.tidied()))?;
        // The code is stored before the process has seen a scan, so it can carry nothing of one.
        if loaded.compiled {
            let mut code = Vec::new();
            SharedReader::new(&self.code, 0).take(MAX_CODE_BYTES).read_to_end(&mut code)?;
            cache::write(&setup.cache, &package.sha256, &code).ok();
        }
        self.code.set_len(0)?;
        Ok(self.loaded.insert(loaded).clone())
    }
}
