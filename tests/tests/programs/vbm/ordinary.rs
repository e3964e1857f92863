//! Ordinary heads as archives hold them, none of which is a reason to refuse a scan.

use rand::{RngExt, SeedableRng, rngs::StdRng};
use sulcus_volume::{Volume, nifti};

use super::alter::Head;
use super::{both_sides_ml, maps, percent_change, reference_heads};

/// A head with its axes in RAS order, and what the alterations need to know of it.
struct Subject {
    head: Head,
    /// Where each voxel lies between the brain's ends: from left, from the back and from below.
    along: [Volume; 3],
    /// Above 0 within about 5 mm of the cavity.
    near_cavity: Volume,
}

type Alteration = fn(&Subject) -> Volume;

const ALTERATIONS: [(&str, Alteration); 9] = [
    ("face sheared off", |it| it.blanked(|[_, front, up]| front - 1.2 * up > 0.45)),
    ("face and ears masked", |it| {
        it.blanked(|[right, front, up]| up < 0.45 && (front > 0.6 || (right - 0.5).abs() > 0.45))
    }),
    ("tilted", |it| it.head.moved([22.0, 10.0, -12.0], [0.0; 3])),
    ("noisy", |it| it.head.noisy(&it.head.scan, 0.1, 1)),
    ("wrapped at the ears", Subject::wrapped),
    ("bright scalp", |it| {
        it.head.scan.zip(&it.head.labels, |value, label| if label == 0 { 3.0 * value } else { value })
    }),
    ("long neck", Subject::with_long_neck),
    ("noisy background", Subject::with_noisy_background),
    ("stripped", |it| it.head.stripped()),
];

impl Subject {
    fn new(scan: Volume) -> Self {
        let head = Head::new(scan.into_ras());
        let near_cavity = head.labels.map(|label| f32::from(label > 0)).blurred([2.0; 3]);
        Self { along: [0, 1, 2].map(|axis| head.along(axis)), near_cavity, head }
    }

    fn blanked(&self, is_face: impl Fn([f32; 3]) -> bool + Sync) -> Volume {
        Volume::from_fn(self.head.scan.grid, |voxel| {
            let is_gone =
                self.near_cavity.at(voxel) < 0.02 && is_face(self.along.each_ref().map(|place| place.at(voxel)));
            if is_gone { 0.0 } else { self.head.scan.at(voxel) }
        })
    }

    /// In a field of view just wider than the cavity, so that each ear lies over the other side's scalp.
    fn wrapped(&self) -> Volume {
        let (scan, [nx, ny, nz]) = (&self.head.scan, self.head.scan.grid.dims);
        let columns = (0..scan.data.len()).filter(|&index| self.near_cavity.data[index] > 0.1).map(|index| index % nx);
        let (first, last) = columns.fold((nx, 0), |(first, last), i| (first.min(i), last.max(i)));
        let width = last + 1 - first;
        let part = |shift: isize| scan.window([first as isize + shift * width as isize, 0, 0], [width, ny, nz]);
        part(0).zip(&part(-1), |own, left| own + left).zip(&part(1), |sum, right| sum + right)
    }

    /// With a slice of the neck repeated for 150 mm below it.
    fn with_long_neck(&self) -> Volume {
        let (scan, [nx, ny, nz]) = (&self.head.scan, self.head.scan.grid.dims);
        let added = (150.0 / scan.grid.spacing_mm()[2]) as usize;
        let neck = (0..nz).find(|&k| self.along[2].at([nx / 2, ny / 2, k]) > -0.15).unwrap();
        let longer = scan.window([0, 0, neck as isize - added as isize], [nx, ny, nz - neck + added]);
        Volume::from_fn(longer.grid, |[i, j, k]| longer.at([i, j, k.max(added)]))
    }

    /// As in an MP2RAGE's uniform image, air and bone take any value.
    fn with_noisy_background(&self) -> Volume {
        let (white, mut random) = (self.head.white_level(), StdRng::seed_from_u64(1));
        let voxels = self.head.scan.data.iter().zip(&self.head.labels.data);
        let noisy = |(&value, &label): (&f32, &u16)| {
            if label == 0 && value < 0.12 * white {
                random.random_range(0.0..1.4 * white)
            } else {
                value.min(1.4 * white)
            }
        };
        Volume::new(self.head.scan.grid, voxels.map(noisy).collect())
    }
}

#[test]
fn every_ordinary_head_is_scored_and_keeps_its_hippocampus() {
    let folder = tempfile::tempdir().unwrap();
    let Some(heads) = reference_heads(folder.path()) else { return };
    let mut missed = Vec::new();
    for (name, path) in heads {
        let subject = Subject::new(nifti::read(&path).unwrap());
        let own = &subject.head.maps;
        for (alteration, alter) in ALTERATIONS {
            let altered = maps(alter(&subject));
            let hippocampus = percent_change(both_sides_ml(own, "hippocampus"), both_sides_ml(&altered, "hippocampus"));
            let cavity = percent_change(own.volumes_ml.tiv.unwrap(), altered.volumes_ml.tiv.unwrap());
            let flags: Vec<_> = altered.quality.flags.iter().map(|flag| &flag.code).collect();
            println!(
                "{name}, {alteration}: hippocampus {hippocampus:+.1}%, intracranial volume {cavity:+.1}%, {flags:?}"
            );
            let is_stripped = alteration == "stripped";
            assert_eq!(altered.quality.notes.iter().any(|note| note.code == "tiv_estimated"), is_stripped);
            if hippocampus.abs() >= if is_stripped { 2.0 } else { 5.0 } {
                missed.push((name, alteration));
            }
        }
    }
    assert_eq!(missed, []);
}
