//! Jobs from DICOM files.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use sulcus_dicom::{Arrival, Error, Header, Rules, Scan, Series, Verdict, assemble, read_headers};

use super::arriving::ends_in_a_hole;
use super::{Intake, blame};
use crate::job::{Entry, Job, Task};
use crate::record::{Reason, Sex, Source, SourceKind, Status, Subject};

/// A scan as it stands if nothing more comes.
#[derive(Serialize, Deserialize)]
pub struct Judged {
    /// The key of its series.
    pub series: String,
    pub scan: Scan,
    pub unfinished: bool,
}

pub fn reason(reason: sulcus_dicom::Reason) -> Reason {
    Reason { code: reason.code, message: reason.message }
}

/// The series in these files, each with its key. It fails only if no file can be read.
pub fn series_in(
    files: &[Entry],
    read: impl Fn(&Entry) -> Result<Vec<Header>, Error> + Sync,
) -> Result<Vec<(String, Series)>, Error> {
    let mut oldest_first: Vec<_> = files.iter().collect();
    oldest_first.sort_by_key(|file| (file.stamp.changed_ns, &file.path));
    let read: Vec<_> = oldest_first.into_par_iter().map(&read).collect();
    let failure = read.iter().find_map(|headers| headers.as_ref().err().cloned());
    let mut by_key = std::collections::BTreeMap::<_, Vec<_>>::new();
    for header in read.into_iter().flatten().flatten() {
        by_key.entry(header.series_key()).or_default().push(header);
    }
    if let Some(failure) = failure.filter(|_| by_key.is_empty()) {
        return Err(failure);
    }
    let keyed =
        by_key.into_iter().flat_map(|(key, headers)| assemble(headers).into_iter().map(move |one| (key.clone(), one)));
    Ok(keyed.collect())
}

/// `age_years` overrides the headers.
pub fn judge(series: Vec<(String, Series)>, age_years: Option<f64>) -> Vec<Judged> {
    let judge = |(key, mut series): (String, Series)| {
        series.about.age_years = age_years.or(series.about.age_years);
        let waits: Vec<_> =
            series.scans(Arrival::Open).iter().map(|scan| matches!(scan.verdict, Verdict::Wait(_))).collect();
        let scans = series.scans(Arrival::Over).into_iter().zip(waits);
        scans.map(move |(scan, unfinished)| Judged { series: key.clone(), scan, unfinished })
    };
    series.into_iter().flat_map(judge).collect()
}

/// Finds a job's scan in its files again.
pub fn reassemble(job: &Job, rules: &Rules) -> Result<Scan, Error> {
    let series = series_in(&job.files, |file| read_headers(&file.path, rules))?;
    let mut scans = judge(series, job.subject.age).into_iter().map(|judged| judged.scan);
    scans.find(|scan| scan.fingerprint == job.source.fingerprint).ok_or(Error::Changed)
}

impl Intake {
    /// The scans in the files of one series, or in one zip file.
    pub(super) fn series(&mut self, files: &[Entry]) -> Result<Vec<Job>> {
        let (status, reason) = match self.scout.judge(files, None) {
            Ok(Ok(scans)) => return self.jobs(scans, files),
            Ok(Err(_)) if !files.iter().any(|file| file.path.exists()) => return Ok(Vec::new()),
            Ok(Err(error)) => (Status::Refused, reason(error.into())),
            Err(fault) => (Status::Failed, blame(fault)?),
        };
        let path = if let [file] = files { &file.path } else { files[0].folder() };
        let unfinished = reason.code == Error::Truncated.code();
        Ok(vec![Job { unfinished, ..self.ended(path, SourceKind::Dicom, status, reason, files.to_vec()) }])
    }

    fn jobs(&mut self, scans: Vec<Judged>, files: &[Entry]) -> Result<Vec<Job>> {
        let files: Vec<_> = files.iter().filter(|file| file.path.exists()).cloned().collect();
        let mut jobs = Vec::new();
        for (index, judged) in scans.into_iter().enumerate() {
            let stated_age = judged.scan.about.age_years;
            let mut job = self.dicom_job(judged, &files);
            // The verdict depends on the age, and a table or an argument may have corrected it.
            if job.subject.age != stated_age
                && let Ok(Ok(scans)) = self.scout.judge(&files, job.subject.age)
                && let Some(judged) = scans.into_iter().nth(index)
            {
                job = self.dicom_job(judged, &files);
            }
            for earlier in jobs.iter_mut().filter(|earlier: &&mut Job| earlier.source.lineage == job.source.lineage) {
                earlier.successor = Some(job.id.clone());
            }
            jobs.push(job);
        }
        Ok(jobs)
    }

    fn dicom_job(&mut self, Judged { series, scan, unfinished }: Judged, files: &[Entry]) -> Job {
        let (about, path) = (&scan.about, self.shown(scan.path()));
        let own = scan.paths();
        let others = files.iter().filter(|file| !own.contains(&*file.path));
        let text = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
        let shown = |path: &Path| path.to_string_lossy().into_owned();
        let copies =
            BTreeSet::from_iter(others.map(|file| self.shown(if own.len() == 1 { &file.path } else { file.folder() })));
        let source = Source {
            path: shown(&path),
            other_paths: copies.iter().filter(|copy| !copy.starts_with(&path)).map(|copy| shown(copy)).collect(),
            kind: SourceKind::Dicom,
            files: own.len(),
            fingerprint: scan.fingerprint.clone(),
            stamp: None,
            lineage: Some(scan.lineage.clone()),
            study_uid: text(&about.study_uid),
            series_uid: text(&about.series_uid),
            series_description: text(&about.description),
        };
        let task = match scan.verdict.clone() {
            Verdict::Score { .. } => Task::Series,
            Verdict::Wait(why) | Verdict::Refuse(why) => Task::End(Status::Refused, reason(why)),
            Verdict::Skip(why) => Task::End(Status::Skipped, reason(why)),
        };
        let sex = about.sex.map(|sex| if sex == sulcus_dicom::Sex::Male { Sex::Male } else { Sex::Female });
        let unfinished = unfinished || task == Task::Series && files.iter().any(ends_in_a_hole);
        let mut job = Job { unfinished, ..Job::new(source, task, files.to_vec()) };
        self.subjects.apply(&mut job, &path, Some(&about.patient_id), Subject { age: about.age_years, sex });
        job.identify(&series);
        job.scan = (job.task == Task::Series).then(|| Box::new(scan));
        job
    }
}
