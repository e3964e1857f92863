//! Chooses the 3D T1 volumes of a series, and says whether each can be scored.

mod fitness;
mod rules;
mod weighting;

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};
use sulcus_volume::Volume;

pub use rules::Rules;
pub(crate) use rules::Ruling;
use weighting::Evidence;

use crate::read::dataset::DataSet;
use crate::{About, Error, Header, Location, Reason, Series, Stack, opaque_name};

/// A stack acquired more often than this is a time series.
const MOST_REPEATS: usize = 4;

/// Whether more of a series can still come.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Arrival {
    /// The sender is quiet, but may only have paused.
    Open,
    /// The long wait is over, or the files were all there from the start.
    Over,
}

/// What to do with a scan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Verdict {
    /// A whole 3D T1 volume.
    Score {
        /// Doubts, which every output must carry.
        flags: Vec<Reason>,
    },
    /// Not whole yet: publish nothing. Never given for [`Arrival::Over`].
    Wait(Reason),
    /// A T1 volume that cannot be scored.
    Refuse(Reason),
    /// Something else than a 3D T1 volume.
    Skip(Reason),
}

/// What gets one result: a T1 volume, or a whole series that has none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scan {
    /// The study, the series and the person.
    pub about: About,
    /// What to do with it.
    pub verdict: Verdict,
    /// Why it counts as T1; empty if it does not.
    pub chosen_because: String,
    /// Changes with the instances, their pixels and geometry, the person and the study, but not with their paths.
    pub fingerprint: String,
    /// Stays the same when the series is completed or corrected, so that the later result supersedes the earlier.
    pub lineage: String,
    locations: Vec<Location>,
    pub(crate) volume: Option<Stack>,
}

impl Scan {
    /// The files that the scan came from.
    pub fn paths(&self) -> BTreeSet<&Path> {
        self.locations.iter().map(|location| location.path.as_path()).collect()
    }

    /// The scan's file if it has only one, or else the nearest folder that holds them all.
    pub fn path(&self) -> &Path {
        let paths = self.paths();
        let mut ancestors = self.locations[0].path.ancestors();
        ancestors.find(|ancestor| paths.iter().all(|path| path.starts_with(ancestor))).unwrap_or(Path::new(""))
    }

    /// Decodes the volume, on all threads.
    pub fn load(&self) -> Result<Volume, Error> {
        let mut image = self.volume.as_ref().ok_or(Error::NoGeometry)?.load()?;
        Ok(Volume::new(image.grid, image.volumes.swap_remove(0)))
    }
}

impl Series {
    /// A scan for each T1 volume, or one scan that says why the series has none.
    pub fn scans(&self, arrival: Arrival) -> Vec<Scan> {
        let slices = |stack: &Stack| stack.volumes.iter().map(Vec::len).max().unwrap_or(0);
        let largest = self.stacks.iter().map(slices).max().unwrap_or(0);
        let (mut scans, mut first_objection) = (Vec::new(), None);
        // A localizer or a key image among the slices is no scan of its own.
        for stack in self.stacks.iter().filter(|stack| 4 * slices(stack) >= largest) {
            match choose(stack) {
                Ok(_) if slices(stack) == 1 && !scans.is_empty() => {}
                Ok(because) => {
                    for index in (0..stack.volumes.len()).filter(|&i| 4 * stack.volumes[i].len() >= largest) {
                        let volume = stack.volume(index);
                        let verdict = fitness::judge(self, &volume, arrival);
                        let role = if scans.is_empty() { String::new() } else { format!("{}/{index}", stack.suffix) };
                        let scan = self.scan(&volume.instances.iter().collect::<Vec<_>>(), &role, verdict);
                        scans.push(Scan { chosen_because: because.clone(), volume: Some(volume), ..scan });
                    }
                }
                Err(objection) => _ = first_objection.get_or_insert(objection),
            }
        }
        if scans.is_empty() {
            let verdict = first_objection.map_or_else(|| self.without_images(arrival), Verdict::Skip);
            scans.push(self.scan(&self.instances().collect::<Vec<_>>(), "", verdict));
        }
        scans
    }

    fn without_images(&self, arrival: Arrival) -> Verdict {
        let Some((header, fault)) = self.others.iter().find_map(|header| Some((header, header.fault.clone()?))) else {
            return Verdict::Skip(Reason::new("not_an_image", "The series has no pixels. Nothing needs to be done."));
        };
        let objection = foreign(header).or_else(|| {
            let colour = matches!(fault, Error::Unsupported(_)) && header.acquisition.three_dimensional != Some(true);
            (colour || Evidence::of_names(&header.acquisition).points() < 0)
                .then(|| not_t1("it is no grey-scale anatomy"))
        });
        objection.map_or_else(|| fitness::unreadable(header.location.blame(fault), arrival), Verdict::Skip)
    }

    fn scan(&self, instances: &[&Header], role: &str, verdict: Verdict) -> Scan {
        let content = instances.iter().map(|header| {
            let Header { sop_instance_uid, checksum, frames, fault, .. } = header;
            let place = frames.iter().flat_map(|frame| {
                let plane = frame.plane.into_iter().flat_map(|plane| [plane.origin, plane.across, plane.down]);
                plane.flatten().chain([frame.slope, frame.intercept]).flat_map(f64::to_le_bytes)
            });
            sop_instance_uid
                .bytes()
                .chain(checksum.to_le_bytes())
                .chain([fault.is_some().into()])
                .chain(place)
                .collect()
        });
        let lineage = opaque_name([instances[0].series_key().as_str(), role]);
        let outcome = match &verdict {
            Verdict::Score { flags } => flags.iter().map(|flag| flag.code.as_str()).collect(),
            Verdict::Wait(reason) | Verdict::Refuse(reason) | Verdict::Skip(reason) => reason.code.clone(),
        };
        let labels = [&self.about.series_uid, &self.about.description, role, &outcome].map(str::as_bytes);
        let labels = labels.into_iter().chain(instances[0].subject.values().map(|(_, value)| value)).map(Vec::from);
        Scan {
            about: self.about.clone(),
            verdict,
            chosen_because: String::new(),
            fingerprint: opaque_name(labels.chain(content)),
            lineage,
            locations: instances.iter().map(|header| header.location.clone()).collect(),
            volume: None,
        }
    }
}

/// Why a stack counts as T1, or why it is skipped.
fn choose(stack: &Stack) -> Result<String, Reason> {
    let (header, frame) = stack.first();
    let acquisition = &header.acquisition;
    if let Some(objection) = foreign(header) {
        return Err(objection);
    }
    if let Some(Ruling::Include(rule)) = &header.ruling {
        return Ok(format!("it meets the include rule {rule}"));
    }
    let evidence = Evidence::weigh(acquisition, frame, stack.coarsest_mm());
    let fine = stack.coarsest_mm().is_some_and(|mm| mm <= fitness::COARSEST_MM);
    let planar = acquisition.three_dimensional == Some(false);
    // With nothing against it, a fine volume goes on to quality control, which sees its contrast.
    let silent = evidence.points() == 0 || evidence.points() == -1 && frame.is_of_kind("DERIVED");
    if !(evidence.points() > 0 || silent && fine && !planar) {
        return Err(not_t1(&evidence.findings(false)));
    }
    if stack.volumes.len() > MOST_REPEATS {
        return Err(not_t1(&format!("it is a time series of {} volumes", stack.volumes.len())));
    }
    if !fine && ["MPR", "REFORMATTED", "PROJECTION IMAGE", "CSA MPR"].iter().any(|kind| frame.is_of_kind(kind)) {
        return Err(not_t1("it is a thick reformat of another series"));
    }
    if planar && fine {
        return Err(not_t1("it is a 2D acquisition"));
    }
    Ok(evidence.findings(true))
}

/// Whether a series is worth fetching, from the few attributes that an archive returns. Doubt says yes.
///
/// Until `instance_seen`, a name must be so far against T1 that no timing could outweigh it.
pub(crate) fn could_be_t1(attributes: &DataSet, instance_seen: bool, rules: &Rules) -> bool {
    let (acquisition, frame) = crate::read::describe(attributes);
    match rules.apply_where_known(attributes) {
        Some(ruling) => matches!(ruling, Ruling::Include(_)),
        None if !["MR", ""].contains(&acquisition.modality.as_str()) => false,
        None if acquisition.three_dimensional == Some(false) => false,
        None => Evidence::weigh(&acquisition, &frame, None).points() >= if instance_seen { 0 } else { -6 },
    }
}

/// Why an instance is none of Sulcus's business, whatever its images show.
fn foreign(header: &Header) -> Option<Reason> {
    let modality = &header.acquisition.modality;
    match &header.ruling {
        Some(Ruling::Exclude(rule)) => Some(Reason::new(
            "excluded",
            format!("The series meets the exclude rule {rule}. Change [pacs.select] in the configuration to score it."),
        )),
        None if !["MR", ""].contains(&modality.as_str()) => {
            Some(Reason::new("not_mr", format!("The modality is {modality}. Supply a 3D T1 MR series.")))
        }
        _ => None,
    }
}

fn not_t1(because: &str) -> Reason {
    let advice = "If it is one, add an include rule under [pacs.select] in the configuration.";
    Reason::new("not_t1", format!("The series is not a 3D T1: {because}. {advice}"))
}
