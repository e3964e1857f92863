//! NIfTI-1 files: `.nii`, `.nii.gz` and `.hdr`/`.img` pairs.

mod header;
mod read;
mod write;

use std::path::Path;

pub use read::{decode, read};
pub use write::{Space, Storage, encode, encode_labels, write};

use crate::MAX_VOXELS;

/// Why a NIfTI file cannot be used. No message holds a path, because paths hold patients' names.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum Error {
    #[error("The file cannot be read ({0}). Check its permissions, or copy it again.")]
    Io(std::io::Error),
    #[error("The file ends before its last voxel. Copy it again.")]
    Truncated,
    #[error("The file is not valid NIfTI: {0}. Export it again.")]
    Invalid(String),
    #[error("The header has no .img file beside it. Copy both files of the pair.")]
    MissingImage,
    #[error("The file is NIfTI-2. Convert it with nibabel: nib-convert --image-type Nifti1Image IN.nii OUT.nii.gz")]
    Nifti2,
    #[error("The file holds {0} volumes. Supply a single 3D T1 scan.")]
    NotThreeDimensional(usize),
    #[error("The image has {0} voxels, and the limit is {MAX_VOXELS}. Crop or resample it.")]
    TooLarge(u64),
    #[error("Left and right are unknown, because {0}. Convert the scan from DICOM again.")]
    UnknownOrientation(&'static str),
}

impl Error {
    /// A stable name for the kind of fault.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Io(_) => "unreadable",
            Self::Truncated | Self::MissingImage => "truncated",
            Self::Invalid(_) => "corrupt",
            Self::Nifti2 => "nifti_2",
            Self::NotThreeDimensional(_) => "not_3d",
            Self::TooLarge(_) => "too_large",
            Self::UnknownOrientation(_) => "unknown_orientation",
        }
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        use std::io::ErrorKind::{InvalidData, InvalidInput, UnexpectedEof};
        match error.kind() {
            UnexpectedEof => Self::Truncated,
            InvalidData | InvalidInput => Self::Invalid(error.to_string()),
            _ => Self::Io(error),
        }
    }
}

/// The file's name without `.nii` or `.hdr` and `.gz`, in any case; `None` for any other name.
pub fn stem(path: &Path) -> Option<String> {
    let name = path.file_name()?.to_string_lossy();
    let lower = name.to_ascii_lowercase();
    let stem = [".nii", ".nii.gz", ".hdr", ".hdr.gz"].iter().find_map(|end| lower.strip_suffix(end))?;
    Some(name[..stem.len()].to_owned())
}

/// The `.img` file that holds the voxels of a `.hdr` file, if it is there.
pub fn image_beside(header: &Path) -> Option<std::path::PathBuf> {
    let stem = stem(header)?;
    ["img", "IMG", "img.gz", "IMG.GZ", "IMG.gz"]
        .iter()
        .map(|end| header.with_file_name(format!("{stem}.{end}")))
        .find(|path| path.exists())
}

#[cfg(test)]
mod tests;
