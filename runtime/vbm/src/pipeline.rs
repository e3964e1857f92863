//! The way from a T1 scan to its maps.

use std::time::Instant;

use sulcus_volume::Volume;

use crate::intensity::Intensity;
use crate::normalise::{self, Normalised};
use crate::register::{Warp, pose::Pose, relief::Relief};
use crate::scan::{Working, standardised};
use crate::segment::{Tissues, segment, unpack};
use crate::template::{Template, lattice};
use crate::{Concern, Maps, Native, Options, Origin, Quality, TissueVolumes, inspect};

pub fn run(t1: Volume, options: Options, template: &Template) -> Result<Maps, Concern> {
    let (mut clock, mut quality, view) = (Clock::start(), Quality::default(), t1.grid);
    inspect::geometry(&view, &mut quality)?;
    let scan = standardised(t1);
    let relief = Relief::new(&scan);
    let pose = Pose::find(&relief, &template.appearances);
    inspect::head(&scan, &view, &pose, template, &mut quality)?;
    let mut warp = pose.outline(&relief);
    let scan = Working::new(scan, &warp.affine, &template.outline);
    clock.lap("pose");

    let mut seen = warp.pick(&scan.fine, lattice());
    let mut intensity = Intensity::estimate(&seen, &template.lattice_priors);
    // Segmenting needs the priors in place, and placing them needs tissues, so the two take turns.
    for effort in [normalise::DRAFT, normalise::FINAL] {
        inspect::contrast(intensity.levels, &mut Quality::default())
            .map_err(|concern| inspect::blame(&pose, concern))?;
        let rough = segment(&scan.coarse, scan.coarse.grid, &warp, &intensity, template);
        warp = normalise::warp_to_priors(&[0, 1].map(|tissue| fraction(&rough, tissue)), warp.affine, template, effort);
        seen = warp.pick(&scan.fine, lattice());
        intensity = intensity.refined(&seen, &template.lattice_priors);
    }
    clock.lap("register");

    let tissues = segment(&scan.fine, scan.coarse.grid, &warp, &intensity, template);
    drop(scan);
    let volumes_ml = volumes_ml(&tissues);
    clock.lap("segment");

    let maps = Normalised::new(&tissues, &warp, intensity.levels, template);
    inspect::result(&maps, &seen, &intensity, volumes_ml, template, &mut quality)
        .map_err(|concern| inspect::blame(&pose, concern))?;
    clock.lap("normalise");

    let mut regions_ml = maps.regions_ml(&template.atlas);
    regions_ml.extend(template.temporal.volumes_ml(&tissues, &warp));
    clock.lap("regions");

    let native = options.native_maps.then(|| native(&tissues, &warp, view, template));
    let Normalised { densities: [wc1, wc2, wc3], mwc1, t1, least_jacobian, .. } = maps;
    quality.measures.insert("least_jacobian".into(), least_jacobian);
    let (wc2, wc3, t1, seconds) = (Some(wc2), Some(wc3), Some(t1), clock.stages);
    Ok(Maps { origin: Origin::Sulcus, wc1, mwc1, wc2, wc3, t1, native, volumes_ml, regions_ml, quality, seconds })
}

fn fraction(tissues: &Tissues, tissue: usize) -> Volume {
    tissues.map(|voxel| unpack(voxel)[tissue])
}

fn volumes_ml(tissues: &Tissues) -> TissueVolumes {
    let add = |sums: [u32; 4], voxel: &[u8; 4]| std::array::from_fn(|tissue| sums[tissue] + u32::from(voxel[tissue]));
    let slices: Vec<_> = tissues.data.chunks(1 << 16).map(|slice| slice.iter().fold([0; 4], add)).collect();
    let total = |tissue: usize| slices.iter().map(|sums| f64::from(sums[tissue])).sum::<f64>();
    let [gm, wm, csf] = [0, 1, 2].map(|tissue| total(tissue) / 255.0 * tissues.grid.voxel_ml());
    TissueVolumes { gm, wm: Some(wm), csf: Some(csf), tiv: Some(gm + wm + csf) }
}

fn native(tissues: &Tissues, warp: &Warp, view: sulcus_volume::Grid, template: &Template) -> Native {
    let labels = warp.origins(tissues.grid);
    let (labels, to_working) =
        (template.atlas.labels_at(&labels), view.to_world.then(&labels.grid.to_world.inverse()).fast());
    let sampler = labels.sampler();
    Native {
        tissues: [0, 1, 2].map(|tissue| fraction(tissues, tissue).resampled(view)),
        labels: Volume::from_fn(view, |voxel| sampler.nearest(to_working.of_voxel(voxel))),
    }
}

struct Clock {
    since: Instant,
    stages: Vec<(&'static str, f64)>,
}

impl Clock {
    fn start() -> Self {
        Self { since: Instant::now(), stages: Vec::new() }
    }

    fn lap(&mut self, stage: &'static str) {
        let start = std::mem::replace(&mut self.since, Instant::now());
        self.stages.push((stage, (self.since - start).as_secs_f64()));
    }
}
