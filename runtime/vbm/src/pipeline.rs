//! The way from a T1 scan to its maps.

use std::time::Instant;

use sulcus_anatomy::Networks;
use sulcus_volume::Volume;

use crate::intensity::Intensity;
use crate::labels::Labelled;
use crate::normalise::{self, Normalised};
use crate::prior::Priors;
use crate::scan::{Working, standardised};
use crate::segment::{self, Tissues};
use crate::template::Template;
use crate::{Concern, METHOD_VERSION, Maps, Native, Options, Origin, Quality, Refusal, Seen, TissueVolumes, inspect};

pub fn run(t1: Volume, options: Options, networks: &Networks, template: &Template) -> Result<Maps, Box<Refusal>> {
    let (mut quality, mut seen) = (Quality::default(), None);
    let maps = measure(t1, options, networks, template, &mut quality, &mut seen);
    maps.map_err(|concern| Box::new(Refusal { concern: inspect::blame(&quality, concern), quality, seen }))
}

/// Leaves in `quality` and `seen` what a refusal keeps.
fn measure(
    t1: Volume,
    options: Options,
    networks: &Networks,
    template: &Template,
    quality: &mut Quality,
    seen: &mut Option<Seen>,
) -> Result<Maps, Concern> {
    let (mut clock, view) = (Clock::start(), t1.grid);
    inspect::geometry(&view, quality).inspect_err(|_| *seen = Seen::unlocated(&t1))?;
    let scan = standardised(t1);
    let location = networks.locate(&scan);
    inspect::head(&scan, &location, networks, quality).inspect_err(|_| *seen = Seen::unlocated(&scan))?;
    clock.lap("pose");

    let cranium = networks.cranium(&scan, &location.pose);
    let priors = Priors::new(&cranium);
    *seen = Some(Seen::located(&cranium, &priors));
    inspect::coverage(&cranium, &location, &view, template, quality)?;
    inspect::size(&cranium, quality)?;
    inspect::skull(&cranium, &priors, quality);
    let scan = Working::new(scan, &priors);
    clock.lap("cranium");

    let intensity = Intensity::estimate(&scan.smooth, &priors, location.pose);
    inspect::signal(&intensity, template, quality)?;
    inspect::tissues(&cranium, quality)?;
    let tissues = segment::segment(&scan, &priors, &intensity);
    let volumes_ml = volumes_ml(&tissues, cranium.cavity_ml());
    let Working { sharp, coarse, .. } = { scan };
    clock.lap("segment");

    let warp = normalise::warp_to_priors(&segment::grey_and_white(&tissues, coarse), location.pose, template);
    clock.lap("register");

    // The warp's affine is steadier than the locator's, being fitted to the brain alone.
    let deep = networks.deep(&{ sharp }, &intensity.gain, &warp.affine);
    inspect::deep(&deep, quality)?;
    clock.lap("deep");

    let Labelled { labels, regions_ml } = Labelled::new(&tissues, &cranium, &deep, &warp, coarse, template);
    clock.lap("regions");

    let maps = Normalised::new(&tissues, &labels, &warp, intensity.levels, template);
    inspect::maps(&maps, template, quality)?;
    clock.lap("normalise");

    let native_tissues = || [0, 1, 2].map(|tissue| tissues.map(|voxel| segment::unpack(voxel)[tissue]).resampled(view));
    let Normalised { densities: [wc1, wc2, wc3], mwc1, t1, labels: warped_labels, .. } = maps;
    Ok(Maps {
        origin: Origin::Sulcus,
        method: METHOD_VERSION,
        wc1,
        mwc1,
        wc2: Some(wc2),
        wc3: Some(wc3),
        t1: Some(t1),
        labels: Some(warped_labels),
        native: Some(Native { grid: view, tissues: options.native_maps.then(native_tissues), labels }),
        volumes_ml,
        regions_ml,
        quality: quality.clone(),
        seconds: clock.stages,
    })
}

fn volumes_ml(tissues: &Tissues, tiv: f64) -> TissueVolumes {
    let add = |sums: [u32; 4], voxel: &[u8; 4]| std::array::from_fn(|tissue| sums[tissue] + u32::from(voxel[tissue]));
    let slices: Vec<_> = tissues.data.chunks(1 << 16).map(|slice| slice.iter().fold([0; 4], add)).collect();
    let total = |tissue: usize| slices.iter().map(|sums| f64::from(sums[tissue])).sum::<f64>();
    let [gm, wm] = [0, 1].map(|tissue| total(tissue) / 255.0 * tissues.grid.voxel_ml());
    TissueVolumes { gm, wm: Some(wm), csf: Some(tiv - gm - wm), tiv: Some(tiv) }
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
