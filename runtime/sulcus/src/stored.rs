//! The maps in a result folder.

use std::io;
use std::path::Path;

use anyhow::{Context, Result};
use rayon::prelude::*;
use sulcus_vbm::Maps;
use sulcus_volume::nifti::{self, Storage};
use sulcus_volume::{Template, Volume};

use crate::job::Job;
use crate::record::Record;

pub const WC1: &str = "wc1.nii.gz";
pub const MWC1: &str = "mwc1.nii.gz";
const WC2: &str = "wc2.nii.gz";
const WC3: &str = "wc3.nii.gz";
const WT1: &str = "wt1.nii.gz";
const WLABELS: &str = "wlabels.nii.gz";
const LABELS: &str = "labels.nii.gz";
pub const NATIVE: [&str; 3] = ["c1.nii.gz", "c2.nii.gz", "c3.nii.gz"];

const MODULATED: Storage = Storage::U16 { step: 1.0 / 4096.0 };
/// White matter is at 1.
const INTENSITY: Storage = Storage::U8 { step: 1.0 / 128.0 };

/// Each template-space map with its file and storage. `$get` is `as_ref` or `as_mut`.
macro_rules! each_map {
    ($maps:ident, $get:ident, $($borrow:tt)+) => {
        [
            (WC1, Storage::FRACTION, Some($($borrow)+ $maps.wc1)),
            (MWC1, MODULATED, Some($($borrow)+ $maps.mwc1)),
            (WC2, Storage::FRACTION, $maps.wc2.$get()),
            (WC3, Storage::FRACTION, $maps.wc3.$get()),
            (WT1, INTENSITY, $maps.t1.$get()),
        ]
        .into_par_iter()
        .filter_map(|(name, storage, map)| Some((name, storage, map?)))
    };
}

/// Rounds the maps to what their files hold, so that a plugin scores fresh and stored maps alike.
pub fn round(maps: &mut Maps) {
    each_map!(maps, as_mut, &mut).for_each(|(_, storage, map)| match storage {
        Storage::U8 { step } => map.data.iter_mut().for_each(|v| *v = f32::from((*v / step + 0.5) as u8) * step),
        Storage::U16 { step } => map.data.iter_mut().for_each(|v| *v = f32::from((*v / step + 0.5) as u16) * step),
        Storage::I16 { .. } | Storage::F32 => unreachable!("no map is stored so"),
    });
}

/// Gives the digest of `wc1` and `mwc1`.
pub fn write_maps(maps: &Maps, folder: &Path) -> io::Result<String> {
    each_map!(maps, as_ref, &).try_for_each(|(name, storage, map)| nifti::write(&folder.join(name), map, storage))?;
    if let Some(labels) = &maps.labels {
        let fill_row = |[j, k]: [usize; 2], row: &mut [u16]| {
            row.iter_mut()
                .zip(&labels.data[labels.grid.index([0, j, k])..])
                .for_each(|(out, &number)| *out = number as u16);
        };
        std::fs::write(folder.join(WLABELS), nifti::encode_labels(&labels.grid, fill_row)?)?;
    }
    if let Some(native) = &maps.native {
        std::fs::write(folder.join(LABELS), nifti::encode_labels(&native.grid, native.label_rows())?)?;
        let mut tissues = NATIVE.iter().zip(native.tissues.iter().flatten());
        tissues.try_for_each(|(name, map)| nifti::write(&folder.join(name), map, Storage::FRACTION))?;
    }
    crate::intake::fingerprint([&*folder.join(WC1), &*folder.join(MWC1)])
}

/// Brings along plugins' maps and explanations, which the next report of the same maps shows too.
pub fn copy_plugin_files(from: &Path, to: &Path) -> io::Result<()> {
    for entry in std::fs::read_dir(from)? {
        let name = entry?.file_name();
        if ["map-", "explain-"].iter().any(|start| name.to_string_lossy().starts_with(start)) {
            std::fs::copy(from.join(&name), to.join(&name))?;
        }
    }
    Ok(())
}

/// Where a job's finished maps are those of a result folder, all that the folder knows about them.
pub fn own_maps(job: &Job) -> Option<Maps> {
    let folder = job.files.first()?.folder();
    let record = Record::read(folder).ok()?;
    let is_same = record.provenance.maps_sha256.as_ref() == Some(&job.source.fingerprint);
    (is_same && record.provenance.method == sulcus_vbm::METHOD_VERSION).then(|| read_maps(folder, &record).ok())?
}

/// The maps and measures of a scored result, as its plugins saw them.
pub fn read_maps(folder: &Path, record: &Record) -> Result<Maps> {
    let (origin, volumes_ml) = record.provenance.maps.zip(record.volumes_ml).context("the scan was not scored")?;
    let read = |name: &&str| -> Result<Option<Volume<f32, Template>>> {
        let path = folder.join(name);
        let map = path.exists().then(|| nifti::read(&path).with_context(|| format!("cannot read the stored {name}")));
        Ok(map.transpose()?.map(Volume::assume_space))
    };
    let mut maps = [WC1, MWC1, WC2, WC3, WT1, WLABELS].par_iter().map(read).collect::<Result<Vec<_>>>()?.into_iter();
    let mut next = || maps.next().flatten();
    Ok(Maps {
        origin,
        method: record.provenance.method,
        wc1: next().context("the stored wc1.nii.gz is missing")?,
        mwc1: next().context("the stored mwc1.nii.gz is missing")?,
        wc2: next(),
        wc3: next(),
        t1: next(),
        labels: next(),
        native: None,
        volumes_ml,
        regions_ml: record.regions.iter().map(|(name, region)| (name.clone(), region.ml)).collect(),
        quality: record.qc.clone(),
        seconds: Vec::new(),
    })
}
