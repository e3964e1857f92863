//! From stored pixels to voxel values.

mod codec;
mod layout;
mod lossless_jpeg;

use std::borrow::Cow;
use std::io;

use flate2::Crc;
use rayon::prelude::*;
use sulcus_volume::Grid;
use sulcus_volume::nifti::{self, Storage};

pub(crate) use codec::{LOSSLESS_SYNTAXES, LOSSY_SYNTAXES};
pub(crate) use layout::Layout;

use crate::limits::{MAX_STACK_VOXELS, MAX_VOXELS};
use crate::read::instance::Instance;
use crate::read::source::Opener;
use crate::{Error, Header, Stack};

/// The volumes of a stack, with each slice's rescale slope and intercept applied.
#[derive(Clone, Debug, PartialEq)]
pub struct Image {
    /// Where the voxels lie.
    pub grid: Grid,
    /// One volume for each time that the stack was acquired.
    pub volumes: Vec<Vec<f32>>,
    /// The smallest NIfTI type that holds the values as they are.
    pub storage: Storage,
}

impl Image {
    /// The bytes of a `.nii.gz` file.
    pub fn to_nifti(&self) -> io::Result<Vec<u8>> {
        nifti::encode(&self.grid, &self.volumes.iter().map(Vec::as_slice).collect::<Vec<_>>(), self.storage)
    }
}

impl Stack {
    /// Decodes every slice, on all threads.
    pub fn load(&self) -> Result<Image, Error> {
        self.check_files()?;
        let grid = self.grid()?;
        check_size(&grid, self.volumes.len())?;

        let mut volumes: Vec<_> = self.volumes.iter().map(|_| vec![0.0; grid.voxels()]).collect();
        let mut wanted: Vec<Vec<_>> = self.instances.iter().map(|_| Vec::new()).collect();
        for (slices, volume) in self.volumes.iter().zip(&mut volumes) {
            for (slice, out) in slices.iter().zip(volume.chunks_mut(grid.dims[0] * grid.dims[1])) {
                wanted[slice.instance].push((slice.frame, out));
            }
        }
        let opener = Opener::of(self.instances.iter().map(|header| &header.location))?;
        self.instances.par_iter().zip(wanted).try_for_each(|(header, wanted)| {
            decode_instance(&opener, header, wanted).map_err(|error| header.location.blame(error))
        })?;
        Ok(Image { grid, volumes, storage: self.storage() })
    }

    fn storage(&self) -> Storage {
        let (header, first) = self.first();
        let one_scale = self.frames().all(|frame| frame.slope == first.slope && frame.intercept == 0.0);
        let storage = |header: &Header| header.layout.as_ref().map(|layout| layout.storage(first.slope as f32));
        let one_type = self.instances.iter().all(|other| storage(other) == storage(header));
        storage(header).filter(|_| one_scale && one_type).unwrap_or(Storage::F32)
    }
}

pub(crate) fn check_size(grid: &Grid, volumes: usize) -> Result<(), Error> {
    if grid.voxels() > MAX_VOXELS {
        return Err(Error::too_large("voxels in one volume", MAX_VOXELS));
    }
    if grid.voxels() * volumes > MAX_STACK_VOXELS {
        return Err(Error::too_large("voxels in one series", MAX_STACK_VOXELS));
    }
    Ok(())
}

/// Fills each slice of `wanted` from the frame with that index.
fn decode_instance(opener: &Opener, header: &Header, wanted: Vec<(usize, &mut [f32])>) -> Result<(), Error> {
    let layout = header.layout.as_ref().ok_or(Error::Truncated)?;
    let mut stored = Vec::new();
    let items = opener.with(&header.location, |bytes| {
        let instance = Instance::open(bytes)?.ok_or(Error::Changed)?;
        stored.reserve_exact(layout.stored_bytes.unwrap_or_default());
        instance.copy_pixels(&mut stored)
    })?;
    let mut checksum = Crc::new();
    checksum.update(&stored);
    if checksum.sum() != header.checksum {
        return Err(Error::Changed);
    }

    let pictures = layout.split(&stored, items.as_deref())?;
    let decode = |picture: usize| match items {
        None => Ok(Cow::Borrowed(pictures[picture])),
        Some(_) => codec::decode(layout, pictures[picture]).map(Cow::Owned),
    };
    let mosaic = (layout.tiles_per_side > 1).then(|| decode(0)).transpose()?;
    wanted.into_par_iter().try_for_each(|(index, out)| {
        match &mosaic {
            Some(samples) => layout.rescale(samples, index, &header.frames[index], out),
            None => layout.rescale(&decode(index)?, 0, &header.frames[index], out),
        }
        Ok(())
    })
}
