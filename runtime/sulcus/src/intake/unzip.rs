//! Unpacks the NIfTI files of a zip file. DICOM is read from it in place.

use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::Path;

use anyhow::Result;
use sulcus_volume::nifti;
use zip::ZipArchive;

use crate::disk;
use crate::record::Reason;

pub const MAX_UNPACKED_BYTES: u64 = 4 << 30;

/// How many files were unpacked, or why the zip file is refused.
pub fn images(zip: &Path, into: &Path) -> Result<Result<usize, Reason>> {
    match unpack(zip, into) {
        Err(error) if disk::is_full(&error) => Err(error),
        unpacked => Ok(unpacked.map_err(|error| {
            error.downcast().unwrap_or_else(|error| Reason {
                code: "corrupt".into(),
                message: format!("The zip file cannot be unpacked ({error}). Make it again, without a password."),
            })
        })),
    }
}

fn unpack(zip: &Path, into: &Path) -> Result<usize> {
    let mut archive = ZipArchive::new(BufReader::new(File::open(zip)?))?;
    let names: Vec<_> = archive.file_names_raw().map(|name| String::from_utf8_lossy(name).to_lowercase()).collect();
    let has_pairs = names.iter().any(|name| name.ends_with(".hdr") || name.ends_with(".hdr.gz"));
    let is_wanted = |name: &str| {
        nifti::stem(Path::new(name)).is_some() || has_pairs && (name.ends_with(".img") || name.ends_with(".img.gz"))
    };
    let wanted: Vec<_> = (0..names.len()).filter(|&index| is_wanted(&names[index])).collect();
    let sizes = wanted.iter().map(|&index| archive.by_index_data(index).map(|entry| u128::from(entry.size())));
    if sizes.sum::<Result<u128, _>>()? > MAX_UNPACKED_BYTES.into() {
        let message =
            format!("The zip file holds more than {} GB of NIfTI. Unpack it first.", MAX_UNPACKED_BYTES >> 30);
        return Err(Reason { code: "too_large".into(), message }.into());
    }
    for &index in &wanted {
        let entry = archive.by_index(index)?;
        let path =
            into.join(entry.enclosed_name().ok_or_else(|| io::Error::other("an entry's name leads outside it"))?);
        fs::create_dir_all(path.parent().unwrap_or(into))?;
        // One byte past the stated size makes the archive check its sum, and bounds a false size.
        let bound = entry.size() + 1;
        io::copy(&mut entry.take(bound), &mut File::create(path)?)?;
    }
    Ok(wanted.len())
}
