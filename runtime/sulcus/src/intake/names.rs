//! What a NIfTI file's name and neighbours say about it.

use std::path::{Path, PathBuf};

use sulcus_volume::nifti;

use super::Key;

const HEADER_ENDS: [&str; 8] = ["nii", "nii.gz", "hdr", "hdr.gz", "NII", "NII.GZ", "NII.gz", "HDR"];
const DPARSF_FOLDER: &str = "T1ImgNewSegment";
/// What SPM puts before a scan's name in the other files that it makes from it.
const SPM_PREFIXES: [&str; 14] =
    ["smwc", "mwc", "swc", "wc", "rc", "c", "u_rc", "y_", "iy_", "wm", "w", "m", "BiasField_", "wt"];
/// BIDS suffixes of images that are not T1-weighted scans.
const OTHER_BIDS_SUFFIXES: &str = "T2w PDw T2starw FLAIR PDT2 inplaneT1 inplaneT2 angio T1map T2map T2starmap R1map \
    R2map R2starmap PDmap MTRmap MTsat T1rho MWFmap MTVmap Chimap S0map M0map TB1map RB1map MP2RAGE MEGRE MESE VFA IRT1 MPM \
    MTS MTR defacemask bold sbref cbv phase dwi ADC TRACE asl m0scan epi phasediff phase1 phase2 magnitude magnitude1 \
    magnitude2 fieldmap pet mask dseg probseg svs mrsi";

pub enum Name {
    Scan(Key),
    /// One of the other files that come with finished maps.
    Companion,
    /// Only its content can tell.
    Unknown,
}

pub fn classify(path: &Path) -> Name {
    let Some(path) = header_of(path) else { return Name::Unknown };
    let (Some(stem), Some(folder)) = (nifti::stem(&path), path.parent()) else { return Name::Unknown };
    if let Some(scan) = stem.strip_prefix("mwc1").or(stem.strip_prefix("wc1")) {
        return Name::Scan(Key::Maps(folder.to_owned(), scan.to_owned()));
    }
    let has_maps = |scan: &str| ["wc1", "mwc1"].iter().any(|map| find(folder, &format!("{map}{scan}")).is_some());
    let mut scans = SPM_PREFIXES.iter().filter_map(|prefix| {
        let rest = stem.strip_prefix(prefix)?;
        let rest = if prefix.ends_with(['c', 't']) { rest.strip_prefix(|c| matches!(c, '1'..='6'))? } else { rest };
        Some(rest.strip_suffix("_Template").unwrap_or(rest))
    });
    let is_own_labels = ["labels", "wlabels"].contains(&&*stem) && has_maps("");
    if scans.any(has_maps) || is_own_labels || is_dparsf_subject(folder) {
        Name::Companion
    } else {
        Name::Scan(Key::Nifti(path))
    }
}

/// The file itself, or the `.hdr` that goes with an `.img`. DICOM files are called `.img` too.
fn header_of(path: &Path) -> Option<PathBuf> {
    if nifti::stem(path).is_some() {
        return Some(path.to_owned());
    }
    let name = path.file_name()?.to_str()?;
    let lower = name.to_ascii_lowercase();
    let stem = &name[..lower.strip_suffix(".img").or(lower.strip_suffix(".img.gz"))?.len()];
    HEADER_ENDS
        .iter()
        .map(|end| path.with_file_name(format!("{stem}.{end}")))
        .find(|path| is_pair(path) && path.exists())
}

/// Whether a header's voxels are in a file of their own.
pub fn is_pair(header: &Path) -> bool {
    let name = header.to_string_lossy().to_ascii_lowercase();
    name.ends_with(".hdr") || name.ends_with(".hdr.gz")
}

/// The NIfTI file with this stem, in whatever form.
pub fn find(folder: &Path, stem: &str) -> Option<PathBuf> {
    HEADER_ENDS.iter().map(|end| folder.join(format!("{stem}.{end}"))).find(|path| path.exists())
}

fn is_dparsf_subject(folder: &Path) -> bool {
    let parent = folder.parent().and_then(Path::file_name).unwrap_or_default();
    parent.to_string_lossy().contains(DPARSF_FOLDER)
        && folder
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
            .any(|file| file.file_name().to_string_lossy().starts_with("wc1"))
}

/// The suffix of a BIDS name that says that the image is not a T1-weighted scan.
pub fn other_bids_suffix(path: &Path) -> Option<String> {
    let stem = nifti::stem(path).filter(|stem| stem.starts_with("sub-"))?;
    let suffix = if stem.contains("_part-phase") { "phase" } else { stem.rsplit_once('_')?.1 };
    OTHER_BIDS_SUFFIXES.split(' ').any(|other| other == suffix).then(|| suffix.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The keys that the files give, without the folder, and how many are companions.
    fn classify_all(folder: &str, names: &str) -> (Vec<String>, usize) {
        let root = tempfile::tempdir().unwrap();
        let folder = root.path().join(folder);
        std::fs::create_dir_all(&folder).unwrap();
        names.split(' ').for_each(|name| std::fs::write(folder.join(name), "").unwrap());
        let (mut keys, mut companions) = (Vec::new(), 0);
        for name in names.split(' ') {
            match classify(&folder.join(name)) {
                Name::Scan(Key::Maps(_, scan)) => keys.push(format!("maps of {scan}")),
                Name::Scan(Key::Nifti(path)) => keys.push(path.file_name().unwrap().to_string_lossy().into()),
                Name::Companion => companions += 1,
                _ => {}
            }
        }
        keys.dedup();
        (keys, companions)
    }

    #[test]
    fn spm_output_is_one_scan_beside_the_raw_ones() {
        let names =
            "wc1a.nii mwc1a.nii.gz c1a.nii wc2a.nii smwc1a.nii y_a.nii ma.nii u_rc1a_Template.nii a.nii mary.nii";
        assert_eq!(classify_all("spm", names), (vec!["maps of a".into(), "a.nii".into(), "mary.nii".into()], 6));
    }

    #[test]
    fn a_dparsf_folder_is_its_maps_alone() {
        let names = "wc1co1.nii mwc1co1.nii co1.nii Template_6.nii";
        assert_eq!(classify_all("T1ImgNewSegment/S1", names), (vec!["maps of co1".into()], 2));
    }

    #[test]
    fn an_img_file_belongs_to_its_header_if_it_has_one() {
        assert_eq!(classify_all("x", "A.IMG A.HDR slice.img notes.txt"), (vec!["A.HDR".into()], 0));
    }

    #[test]
    fn bids_suffixes_tell_other_images() {
        let suffix = |name: &str| other_bids_suffix(Path::new(name));
        assert_eq!(suffix("sub-01_task-rest_bold.nii.gz").as_deref(), Some("bold"));
        assert_eq!(suffix("sub-01_part-phase_T1w.nii.gz").as_deref(), Some("phase"));
        assert_eq!((suffix("sub-01_T1w.nii.gz"), suffix("my_bold.nii")), (None, None));
    }
}
