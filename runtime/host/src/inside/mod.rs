//! A plugin's own process.
//!
//! - `confine` takes away files, sockets and new processes.
//! - `resources` holds the maps, models and data files that the plugin may use.
//! - `guest` runs its WebAssembly, and `tensor` turns maps into a model's input.

mod confine;
mod guest;
mod resources;
mod tensor;

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::Instant;

use sulcus_child::Parent;
use sulcus_sdk::bundle::{Bundle, COMPONENT};

use self::guest::{Guest, Ticker};
use self::resources::{Resources, SharedMaps};
use crate::package::SharedReader;
use crate::protocol::{Limits, Loaded, OUTPUT_MAP_OFFSET, Reply, Request, Run, wit};
use crate::{Reason, component, verdict};

/// The body of a plugin's process. Call it before any thread is started: Landlock binds only later threads.
pub fn serve() -> io::Result<()> {
    confine::close_inherited_files();
    let mut parent = Parent::<Request, Reply>::connect()?;
    let Some(Request::Load { limits, bundle_bytes, code_bytes, has_models }) = parent.receive()? else { return Ok(()) };
    let start = Instant::now();
    let [bundle, code, maps] = [parent.receive_file()?, parent.receive_file()?, parent.receive_file()?];
    let shared = SharedMaps::new(&maps)?;
    let mut cached = vec![0; code_bytes as usize];
    code.read_exact_at(&mut cached, 0)?;

    let plugin = confined(has_models).and_then(|(ticker, landlock)| {
        let (plugin, compiled) = Plugin::load(&bundle, bundle_bytes, cached, shared, ticker, limits)?;
        let stored = compiled.is_some_and(|bytes| code.set_len(0).and_then(|()| code.write_all_at(&bytes, 0)).is_ok());
        let interface = plugin.interface.clone();
        Ok((plugin, Loaded { interface, compiled: stored, landlock, seconds: start.elapsed().as_secs_f64() }))
    });
    drop((bundle, code));
    let (plugin, loaded) = match plugin {
        Ok(loaded) => loaded,
        Err(reason) => return parent.send(&Reply::Loaded(Err(reason))),
    };
    parent.send(&Reply::Loaded(Ok(loaded)))?;

    while let Some(Request::Score { scan, maps: present }) = parent.receive()? {
        let mut run = plugin.score(&scan, present);
        if let Ok(wit::Answer::Done(output)) = &mut run.answer {
            match (verdict::check(output, &plugin.resources.manifest), &mut output.map) {
                (Err(reason), _) => run.answer = Err(reason),
                (Ok(()), Some(map)) => {
                    maps.write_all_at(bytemuck::cast_slice(&std::mem::take(map)), OUTPUT_MAP_OFFSET as u64)?;
                }
                (Ok(()), None) => {}
            }
        }
        parent.send(&Reply::Scored(run))?;
    }
    Ok(())
}

/// Every thread starts between the two steps: Landlock is inherited, and seccomp then forbids more.
fn confined(has_models: bool) -> Result<(Ticker, bool), Reason> {
    let steps = || {
        let threads = has_models.then(|| {
            let asked = std::env::var("RAYON_NUM_THREADS").ok().and_then(|count| count.parse().ok());
            asked.or(std::thread::available_parallelism().ok()).map_or(1, usize::from)
        });
        let landlock = confine::landlock()?;
        let ticker = Ticker::start()?;
        if let Some(threads) = threads {
            rayon::ThreadPoolBuilder::new().num_threads(threads).build_global()?;
        }
        confine::seccomp()?;
        anyhow::Ok((ticker, landlock))
    };
    steps().map_err(|error| Reason::new("no_sandbox", format!("The plugin's process cannot be confined: {error:#}.")))
}

struct Plugin {
    resources: Arc<Resources>,
    /// `None` for a plugin that is its single model.
    guest: Option<Guest>,
    interface: Option<String>,
}

impl Plugin {
    /// Also gives the compiled code, where `cached` would not do.
    fn load(
        file: &File,
        bytes: u64,
        cached: Vec<u8>,
        maps: SharedMaps,
        ticker: Ticker,
        limits: Limits,
    ) -> Result<(Self, Option<Vec<u8>>), Reason> {
        let mut bundle = Bundle::open(SharedReader::new(file, bytes))?;
        let (mut guest, mut interface, mut compiled) = (None, None, None);
        if bundle.has_code() {
            let wasm = bundle.read(COMPONENT)?;
            interface = Some(component::check_interface(&wasm)?);
            let loaded = Guest::load(&wasm, &cached, ticker, limits)?;
            (guest, compiled) = (Some(loaded.0), loaded.1);
        }
        let resources = Arc::new(Resources::load(&mut bundle, maps, limits.memory_bytes)?);
        Ok((Self { resources, guest, interface }, compiled))
    }

    fn score(&self, scan: &wit::Scan, maps: [bool; 3]) -> Run {
        if let Some(guest) = &self.guest {
            return guest.score(scan, maps, self.resources.clone());
        }
        let start = Instant::now();
        let (name, model) =
            self.resources.manifest.models.first_key_value().expect("a bundle without code has a model");
        let answer = self.resources.infer_on_maps(name, maps).map(|values| {
            let value = values[model.output.unwrap_or(0)].into();
            wit::Answer::Done(wit::Output { value, label: None, findings: Vec::new(), flags: Vec::new(), map: None })
        });
        let answer = answer.map_err(|fault| Reason::new("model_failed", fault));
        Run { answer, log: Vec::new(), inference_seconds: start.elapsed().as_secs_f64() }
    }
}
