//! Runs a plugin's WebAssembly in a fresh instance for each scan, within its limits.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};
use sulcus_sdk::bundle::Input;
use wasmtime::component::{Component, Linker};
use wasmtime::{Config, Engine, PoolingAllocationConfig, ResourceLimiter, Store, Trap, UpdateDeadline};

use super::resources::Resources;
use crate::component::INTERFACE;
use crate::protocol::bindings::PluginPre;
use crate::protocol::{Limits, Run, wit};
use crate::{Reason, verdict};

const MAX_LOG_LINES: usize = 1000;
const MAX_INFER_CALLS: usize = 1000;
const MAX_TABLE_ELEMENTS: usize = 100_000;
const MAX_INSTANCES: u32 = 16;
const MAX_TABLES: u32 = 4;
/// Room for all three maps. Zeroing this much between scans is quicker than faulting it in again.
const RESIDENT_BYTES: usize = 32 << 20;
const TICK: Duration = Duration::from_millis(50);

/// Advances an engine's epoch while a scan runs, and sleeps between scans.
pub struct Ticker(mpsc::Sender<Option<Engine>>);

impl Ticker {
    pub fn start() -> std::io::Result<Self> {
        let (sender, orders) = mpsc::channel::<Option<Engine>>();
        std::thread::Builder::new().spawn(move || {
            while let Ok(Some(engine)) = orders.recv() {
                while let Err(RecvTimeoutError::Timeout) = orders.recv_timeout(TICK) {
                    engine.increment_epoch();
                }
            }
        })?;
        Ok(Self(sender))
    }

    fn during<T>(&self, engine: &Engine, work: impl FnOnce() -> T) -> T {
        self.0.send(Some(engine.clone())).ok();
        let result = work();
        self.0.send(None).ok();
        result
    }
}

pub struct Guest {
    linked: PluginPre<State>,
    ticker: Ticker,
    limits: Limits,
}

impl Guest {
    /// Also gives the compiled code, where `cached` is empty or made for another engine.
    pub fn load(wasm: &[u8], cached: &[u8], ticker: Ticker, limits: Limits) -> Result<(Self, Option<Vec<u8>>), Reason> {
        let load = || {
            let engine = engine(limits.code_memory_bytes)?;
            // SAFETY: the host checked that these are the bytes that compiling this same bundle gave.
            let (component, compiled) = match unsafe { Component::deserialize(&engine, cached) } {
                Ok(component) => (component, None),
                Err(_) => {
                    let component = Component::from_binary(&engine, wasm)?;
                    let code = component.serialize()?;
                    (component, Some(code))
                }
            };
            wasmtime::Result::<_>::Ok((PluginPre::new(linker(&engine)?.instantiate_pre(&component)?)?, compiled))
        };
        let (linked, compiled) = load().map_err(|error| {
            Reason::new("component_invalid", format!("The plugin's code cannot be loaded: {error:#}."))
        })?;
        Ok((Self { linked, ticker, limits }, compiled))
    }

    pub fn score(&self, scan: &wit::Scan, maps: [bool; 3], resources: Arc<Resources>) -> Run {
        let state = State {
            resources,
            maps,
            limits: self.limits,
            processor_deadline: processor_time() + self.limits.code_time,
            infer_calls: 0,
            inference: Duration::ZERO,
            log: Vec::new(),
        };
        let mut store = Store::new(self.linked.engine(), state);
        store.limiter(|state| state);
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(|store| {
            let state = store.data();
            if processor_time() > state.processor_deadline {
                let seconds = state.limits.code_time.as_secs_f64();
                return stop("timeout", format!("The plugin's code ran for more than {seconds} s."));
            }
            Ok(UpdateDeadline::Continue(1))
        });

        let answer = self.ticker.during(self.linked.engine(), || {
            self.linked.instantiate(&mut store)?.sulcus_plugin_classifier().call_score(&mut store, scan)
        });
        let state = store.into_data();
        let answer = match answer {
            Ok(wit::Answer::Failed(why)) => Ok(wit::Answer::Failed(verdict::tidy(&why))),
            Ok(wit::Answer::NotApplicable(why)) => Ok(wit::Answer::NotApplicable(verdict::tidy(&why))),
            answer => answer.map_err(|error| explain(&error, state.log.last())),
        };
        Run { answer, log: state.log, inference_seconds: state.inference.as_secs_f64() }
    }
}

fn engine(memory_bytes: u64) -> wasmtime::Result<Engine> {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(1).total_core_instances(MAX_INSTANCES);
    pool.total_memories(1).max_memories_per_component(1).max_memory_size(memory_bytes as usize);
    pool.total_tables(MAX_TABLES).max_tables_per_module(MAX_TABLES).table_elements(MAX_TABLE_ELEMENTS);
    pool.linear_memory_keep_resident(RESIDENT_BYTES);

    let mut config = Config::new();
    config.allocation_strategy(pool).epoch_interruption(true).relaxed_simd_deterministic(true);
    // The default reserves 4 GiB of addresses, which a batch system's limit on virtual memory would refuse.
    config.memory_reservation(memory_bytes).memory_may_move(false);
    // Copy-on-write images need a new file, which this process cannot make.
    Engine::new(config.memory_init_cow(false))
}

/// Generated bindings would return each map as a `Vec`, which is one more copy.
fn linker(engine: &Engine) -> wasmtime::Result<Linker<State>> {
    let ([major, minor], mut linker) = (INTERFACE, Linker::<State>::new(engine));
    linker.instance(&format!("sulcus:plugin/types@{major}.{minor}.0"))?;
    let mut host = linker.instance(&format!("sulcus:plugin/host@{major}.{minor}.0"))?;
    host.func_wrap("map", |store, (kind,): (wit::MapKind,)| {
        Ok((store.data().resources.map(Input::MAPS[kind as usize], store.data().maps),))
    })?;
    host.func_wrap("infer", |mut store, (model, input): (String, Vec<f32>)| {
        store.data_mut().inferring(|state| state.resources.infer(&model, &input))
    })?;
    host.func_wrap("infer-on-maps", |mut store, (model,): (String,)| {
        store.data_mut().inferring(|state| state.resources.infer_on_maps(&model, state.maps))
    })?;
    host.func_wrap("file", |store, (name,): (String,)| Ok((store.data().resources.file(&name),)))?;
    host.func_wrap("log", |mut store, (message,): (String,)| store.data_mut().log(&message))?;
    Ok(linker)
}

fn explain(error: &wasmtime::Error, last_line: Option<&String>) -> Reason {
    if let Some(reason) = error.downcast_ref::<Reason>() {
        return reason.clone();
    }
    if error.downcast_ref() == Some(&Trap::StackOverflow) {
        return Reason::new("stack_overflow", "The plugin's code overflowed its stack.");
    }
    let last_line = last_line.map(|line| format!(" Its last log line: {line}")).unwrap_or_default();
    Reason::new("trap", format!("The plugin's code stopped ({}).{last_line}", error.root_cause()))
}

fn stop<T>(code: &str, message: String) -> wasmtime::Result<T> {
    Err(wasmtime::Error::new(Reason::new(code, message)))
}

/// This thread's own time, so that a busy machine does not fail a sound plugin.
fn processor_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

/// All that one scan's instance can change.
struct State {
    resources: Arc<Resources>,
    maps: [bool; 3],
    limits: Limits,
    processor_deadline: Duration,
    infer_calls: usize,
    inference: Duration,
    log: Vec<String>,
}

type Inferred = Result<Vec<f32>, String>;

impl State {
    fn inferring(&mut self, infer: impl FnOnce(&Self) -> Inferred) -> wasmtime::Result<(Inferred,)> {
        self.infer_calls += 1;
        if self.infer_calls > MAX_INFER_CALLS {
            return stop("infer_flood", format!("The plugin ran its models more than {MAX_INFER_CALLS} times."));
        }
        let (start, processor_start) = (Instant::now(), processor_time());
        let values = infer(self);
        self.inference += start.elapsed();
        self.processor_deadline += processor_time() - processor_start;
        Ok((values,))
    }

    fn log(&mut self, message: &str) -> wasmtime::Result<()> {
        if self.log.len() == MAX_LOG_LINES {
            return stop("log_flood", format!("The plugin logged more than {MAX_LOG_LINES} lines."));
        }
        self.log.push(verdict::tidy(message));
        Ok(())
    }
}

/// The pool enforces the same limits, but only by making growth fail, which a plugin would report as some other fault.
impl ResourceLimiter for State {
    fn memory_growing(&mut self, _current: usize, desired: usize, _maximum: Option<usize>) -> wasmtime::Result<bool> {
        if desired as u64 > self.limits.code_memory_bytes {
            let megabytes = self.limits.code_memory_bytes >> 20;
            return stop("out_of_memory", format!("The plugin's code asked for more than {megabytes} MB of memory."));
        }
        Ok(true)
    }

    fn table_growing(&mut self, _current: usize, desired: usize, _maximum: Option<usize>) -> wasmtime::Result<bool> {
        if desired > MAX_TABLE_ELEMENTS {
            return stop("out_of_memory", format!("The plugin's code asked for a table of {desired} elements."));
        }
        Ok(true)
    }
}
