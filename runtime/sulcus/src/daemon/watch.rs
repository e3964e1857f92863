//! Finds new and changed files in the watched folders.
//!
//! Three things look, from the quickest to the surest: the kernel's events; a patrol of the folders' own times, which
//! finds new names on shares that send no events; and a patrol of every file. Each patrol gets a fixed slice of CPU time
//! a second, so a large archive makes them slower and never dearer.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, ReadDir};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use notify::{EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};
use rustix::time::{ClockId, clock_gettime};
use tracing::{error, warn};

use super::Daemon;
use super::arrivals::Event;
use super::queue::{BACKLOG, Rank};
use crate::intake::{FolderId, Item, Lister};
use crate::job::{self, Entry, Stamp};

const TICK: Duration = Duration::from_secs(1);
const PATROL_CPU_PER_TICK: Duration = Duration::from_millis(2);
/// A slow share must not keep events waiting.
const PATROL_WALL_PER_TICK: Duration = Duration::from_millis(200);
/// Events that come this close together are handled as one.
const COALESCE: Duration = Duration::from_millis(50);

/// Paths at which something may have changed.
#[derive(Default)]
pub struct Hints {
    /// The paths, and whether events were lost.
    pending: Mutex<(HashSet<PathBuf>, bool)>,
    added: Condvar,
}

impl Hints {
    pub fn add(&self, paths: impl IntoIterator<Item = PathBuf>) {
        self.pending.lock().unwrap().0.extend(paths);
        self.added.notify_one();
    }

    fn take(&self, wait: Duration) -> (HashSet<PathBuf>, bool) {
        let pending = self.pending.lock().unwrap();
        let waited = self.added.wait_timeout_while(pending, wait, |(paths, lost)| paths.is_empty() && !*lost);
        std::mem::take(&mut waited.unwrap().0)
    }
}

struct Folder {
    id: FolderId,
    /// As it was when last listed.
    stamp: Stamp,
}

/// How far each patrol has come.
#[derive(Default)]
struct Patrols {
    folder: PathBuf,
    file_folder: PathBuf,
    files: Option<ReadDir>,
}

struct Watcher {
    daemon: Daemon,
    lister: Lister,
    events: Option<RecommendedWatcher>,
    folders: BTreeMap<PathBuf, Folder>,
    paths: HashMap<FolderId, PathBuf>,
    /// Folders to list, the last first, and whether to look at known files too.
    to_list: Vec<(Rank, PathBuf, bool)>,
    patrols: Patrols,
    /// Each trouble is logged once.
    reported: HashSet<PathBuf>,
}

impl Daemon {
    /// The watching thread.
    pub(super) fn watch(&self) {
        let mut watcher = Watcher {
            daemon: self.clone(),
            lister: Lister::new(self.results.out(), &self.config().state),
            events: self.config().intake.events.then(|| events(self.hints.clone())).flatten(),
            folders: BTreeMap::new(),
            paths: HashMap::new(),
            to_list: Vec::new(),
            patrols: Patrols::default(),
            reported: HashSet::new(),
        };
        watcher.find_roots(BACKLOG);
        let mut next_patrol = Instant::now() + TICK;
        while !self.is_stopping() {
            let wait = next_patrol.saturating_duration_since(Instant::now());
            let (hints, events_were_lost) =
                self.hints.take(if watcher.to_list.is_empty() { wait } else { Duration::ZERO });
            let now = Timestamp::now();
            if events_were_lost {
                watcher.to_list.extend(watcher.folders.keys().map(|path| (now, path.clone(), true)));
            }
            let hinted = !hints.is_empty();
            let files = hints.into_iter().filter_map(|path| watcher.look(path, now)).collect();
            watcher.send(now, files);
            if let Some((rank, path, thorough)) = watcher.to_list.pop() {
                watcher.list(&path, rank, thorough);
            } else if Instant::now() >= next_patrol {
                watcher.find_roots(now);
                watcher.patrol(Watcher::patrol_folder);
                watcher.patrol(Watcher::patrol_file);
                next_patrol = Instant::now() + TICK;
            } else if hinted {
                std::thread::sleep(COALESCE);
            }
        }
    }
}

fn events(hints: Arc<Hints>) -> Option<RecommendedWatcher> {
    let handler = move |event: notify::Result<notify::Event>| {
        let Ok(event) = event else { return };
        hints.pending.lock().unwrap().1 |= event.need_rescan();
        hints.add(event.paths);
    };
    // Without the mask, our own reads would fill the kernel's queue.
    let watcher = RecommendedWatcher::new(handler, notify::Config::default().with_event_kinds(EventKindMask::CORE));
    watcher.inspect_err(|_| warn_of_no_events()).ok()
}

fn warn_of_no_events() {
    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| {
        warn!(
            code = "no_events",
            "Some folders send no events, so their files are found later. Raise the fs.inotify limits."
        );
    });
}

impl Watcher {
    fn send(&self, rank: Rank, files: Vec<Entry>) {
        if !files.is_empty() {
            _ = self.daemon.events.send(Event::Found(rank, files));
        }
    }

    /// A root may be mounted, or made again, at any time.
    fn find_roots(&mut self, rank: Rank) {
        let daemon = self.daemon.clone();
        for root in daemon.config().watch.iter().chain([&daemon.folders.received, &daemon.folders.uploads]) {
            match Lister::named(root) {
                Ok(Item::Folder(path, id)) => self.add_folder(path, id, rank),
                _ => self.trouble(root, "folder_missing", "A watched folder is missing."),
            }
        }
    }

    /// Paths hold patients' names, so the log has a digest, and `sulcus doctor` tells the path.
    fn trouble(&mut self, path: &Path, code: &str, message: &str) {
        if self.reported.insert(path.to_owned()) {
            let folder = job::group(&path.to_string_lossy());
            match code {
                "link_loop" => warn!(code, folder, "{message} `sulcus doctor` names it."),
                _ => error!(code, folder, "{message} `sulcus doctor` names it."),
            }
        }
    }

    fn add_folder(&mut self, path: PathBuf, id: FolderId, rank: Rank) {
        let is_there = |path: &Path| matches!(Lister::named(path), Ok(Item::Folder(_, found)) if found == id);
        match self.paths.get(&id).cloned() {
            Some(known) if known == path && self.folders.get(&path).is_some_and(|folder| folder.id == id) => return,
            Some(known) if known != path && is_there(&known) => {
                if path.starts_with(known) {
                    self.trouble(&path, "link_loop", "A link leads back to a folder above it, and is not followed.");
                }
                return;
            }
            Some(moved_from) => self.remove_folder(&moved_from),
            None => {}
        }
        self.remove_folder(&path);
        self.paths.insert(id, path.clone());
        self.folders.insert(path.clone(), Folder { id, stamp: Stamp::default() });
        self.listen(&path);
        self.to_list.push((rank, path, true));
    }

    fn listen(&mut self, path: &Path) {
        // What is received announces itself.
        if let Some(events) = self.events.as_mut().filter(|_| !path.starts_with(&self.daemon.folders.state))
            && let Err(error) = events.watch(path, RecursiveMode::NonRecursive)
            && matches!(error.kind, notify::ErrorKind::MaxFilesWatch)
        {
            warn_of_no_events();
        }
    }

    fn remove_folder(&mut self, path: &Path) {
        if let Some(folder) = self.folders.remove(path) {
            self.paths.remove(&folder.id);
            self.events.as_mut().map(|events| events.unwatch(path));
        }
    }

    /// Gives the file at a path if it is new or changed, and takes on a new folder.
    fn look(&mut self, path: PathBuf, rank: Rank) -> Option<Entry> {
        match self.lister.item(path.clone()) {
            Ok(Some(Item::File(file))) => return self.daemon.ledger.note(&file.path, file.stamp).then_some(file),
            // An upload is taken as a whole, by the file beside its folder.
            Ok(Some(Item::Folder(path, _))) if path.starts_with(&self.daemon.folders.uploads) => {}
            Ok(Some(Item::Folder(path, id))) => self.add_folder(path, id, rank),
            Ok(None) => {}
            // A new folder may get the inode of the one that went.
            Err(error) if error.kind() == ErrorKind::NotFound => self.remove_folder(&path),
            Err(error) if error.raw_os_error() == Some(libc::ELOOP) => {
                self.trouble(&path, "link_loop", "A link leads back to itself, and is not followed.");
            }
            Err(_) => self.trouble(path.parent().unwrap_or(&path), "folder_unreadable", "A folder cannot be read."),
        }
        None
    }

    fn open(&mut self, path: &Path) -> Option<ReadDir> {
        let opened = fs::read_dir(path).inspect_err(|error| match error.kind() {
            ErrorKind::NotFound | ErrorKind::NotADirectory => self.remove_folder(path),
            _ => self.trouble(path, "folder_unreadable", "A folder cannot be read."),
        });
        opened.ok()
    }

    fn list(&mut self, path: &Path, rank: Rank, thorough: bool) {
        if let (Some(folder), Ok(found)) = (self.folders.get_mut(path), fs::metadata(path)) {
            folder.stamp = Stamp::from(&found);
        }
        let mut files = Vec::new();
        for entry in self.open(path).into_iter().flatten().flatten() {
            let path = entry.path();
            if thorough || !(self.daemon.ledger.is_noted(&path) || self.folders.contains_key(&path)) {
                files.extend(self.look(path, rank));
            }
        }
        self.send(rank, files);
    }

    /// Repeats `step` until it says that it has been all the way round, or the time is spent.
    fn patrol(&mut self, step: fn(&mut Self) -> bool) {
        const STEPS_PER_CHECK: usize = 16;
        let cpu = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
        let (cpu_start, start) = (cpu(), Instant::now());
        while (0..STEPS_PER_CHECK).all(|_| step(self))
            && cpu() - cpu_start < PATROL_CPU_PER_TICK
            && start.elapsed() < PATROL_WALL_PER_TICK
        {}
    }

    /// The folder that follows a path in order, or an empty path after the last.
    fn after(&self, path: &Path) -> PathBuf {
        use std::ops::Bound::{Excluded, Unbounded};
        self.folders
            .range::<Path, _>((Excluded(path), Unbounded))
            .next()
            .map(|(path, _)| path.clone())
            .unwrap_or_default()
    }

    fn patrol_folder(&mut self) -> bool {
        self.patrols.folder = self.after(&self.patrols.folder);
        let path = &self.patrols.folder;
        let Some(folder) = self.folders.get(path) else { return false };
        if !fs::metadata(path).is_ok_and(|found| Stamp::from(&found) == folder.stamp) {
            self.to_list.push((Timestamp::now(), path.clone(), false));
        }
        true
    }

    fn patrol_file(&mut self) -> bool {
        if let Some(Ok(entry)) = self.patrols.files.as_mut().and_then(Iterator::next) {
            let now = Timestamp::now();
            let file = self.look(entry.path(), now);
            self.send(now, Vec::from_iter(file));
            return true;
        }
        if self.patrols.file_folder.as_os_str().is_empty() {
            self.daemon.ledger.begin_round();
        }
        let next = self.after(&self.patrols.file_folder);
        let has_ended = next.as_os_str().is_empty();
        self.patrols.files = if has_ended { None } else { self.open(&next) };
        self.patrols.file_folder = next;
        if has_ended
            && self.daemon.has_room()
            && let Err(error) = self.daemon.ledger.end_round()
        {
            self.daemon.report(&error, "Deleted files could not be forgotten.");
        }
        !has_ended
    }
}
