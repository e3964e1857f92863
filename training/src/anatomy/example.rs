//! Makes one training example: a head in a random pose and shape, seen by a random scanner.

use nalgebra::{Matrix3, Rotation3, Vector3};
use sulcus_anatomy::field::{LOCATOR_CHANNELS, LOCATOR_UNIT_MM, usual_brightness};
use sulcus_anatomy::{CLASSES, Side};
use sulcus_volume::{Affine, Grid, Point, Scanner, Template, Volume};

use super::artefacts::{self, Anatomy};
use super::heads::{Head, Labels};
use super::paint::{Contrast, paint, phantom};
use super::protocol::Protocol;
use super::random::Random;
use super::role::Role;

pub struct Example {
    pub input: Vec<f32>,
    pub target: Target,
    /// Whose rules the target follows; `None` for the network's own.
    pub protocol: Option<Protocol>,
}

pub enum Target {
    /// Each class's share of each voxel, in the order of the network's output. All are 0 where nothing is known.
    Classes(Vec<[f32; CLASSES]>),
    /// For each cell, the cavity's share of it and the way to its place in the template.
    Places(Vec<[f32; LOCATOR_CHANNELS]>),
}

/// Where a field's voxels fall in a head.
struct View {
    side: Side,
    /// In the template.
    places: Volume<[f32; 3]>,
    /// The logarithm of the bias field.
    bias: Volume,
    /// Whether the head is turned so far that the locator should not recognise it.
    overturned: bool,
}

impl View {
    fn new(role: Role, random: &mut Random) -> Self {
        let (side, field) = (*random.one_of(&Side::BOTH), role.field());
        let grid = field.grid(side);
        let overturned = role == Role::Locator && random.chance(0.12);
        let (degrees, shift_mm, log_scale) = match role {
            Role::Locator if overturned => (random.uniform(85.0..180.0), 15.0, 0.1),
            Role::Locator if random.chance(0.55) => (random.uniform(0.0..55.0), 18.0, 0.13),
            Role::Locator => (random.uniform(0.0..12.0), 5.0, 0.04),
            Role::Coarse => (random.uniform(0.0..7.0), 2.0, 0.025),
            Role::Fine => (random.uniform(0.0..9.0), 1.6, 0.045),
        };
        let turn = Rotation3::new(random.direction() * f64::from(degrees.to_radians()));
        let stretch = Matrix3::identity()
            + Matrix3::from_diagonal(&random.vector(0.03))
            + Matrix3::from_fn(|_, _| random.normal(0.01).into());
        let linear = turn * stretch * f64::from(random.normal(log_scale).exp());
        let centre = Vector3::from(grid.position(grid.dims.map(|count| count / 2)).xyz);
        let jitter = Affine::<Template, Template>::new(linear, centre - linear * centre + random.vector(shift_mm));

        // Each has a spacing, and limits on the deviations of its displacement and of its bias.
        let waves = match role {
            Role::Locator => [(90.0, 0.5, 0.35), (45.0, 1.0, 0.1)],
            Role::Coarse => [(80.0, 3.0, 0.4), (22.0, 1.8, 0.05)],
            Role::Fine => [(45.0, 2.5, 0.14), (11.0, 1.3, 0.02)],
        };
        let lattice = covering(field.dims, 4.0);
        let [broad, narrow] = waves.map(|(spacing_mm, shift_mm, bias)| {
            let knots = covering(field.dims, spacing_mm / field.voxel_mm);
            let (shift_mm, bias) = (random.uniform(0.0..shift_mm), random.mostly_small(bias));
            let values =
                (0..knots.voxels()).map(|_| [shift_mm, shift_mm, shift_mm, bias].map(|size| random.normal(size)));
            Volume::new(knots, values.collect()).resampled(lattice)
        });
        let smooth = broad.zip(&narrow, |a, b| std::array::from_fn::<_, 4, _>(|channel| a[channel] + b[channel]));
        let smooth = smooth.resampled(covering(field.dims, 1.0));
        let (to_template, grid) = (grid.to_world.then(&jitter).fast(), grid.assume_space());
        let places = Volume::from_fn(grid, |voxel| {
            let (place, shift) = (to_template.of_voxel(voxel), smooth.at(voxel));
            [0, 1, 2].map(|axis| place[axis] + shift[axis])
        });
        Self { side, places, bias: Volume::from_fn(grid, |voxel| smooth.at(voxel)[3]), overturned }
    }

    /// Reads one of a head's volumes at each place.
    fn of<T: Copy + Send + Sync, U: Copy + Send + Sync>(
        places: &Volume<[f32; 3]>,
        head: &Head,
        volume: &Volume<T>,
        read: impl Fn(&sulcus_volume::Sampler<T>, [f32; 3]) -> U + Sync,
    ) -> Volume<U> {
        let (sampler, to_voxel) = (volume.sampler(), head.pose.then(&volume.grid.to_world.inverse()).fast());
        places.map(|place| read(&sampler, to_voxel.apply(place)))
    }
}

/// A grid in a field's voxel coordinates, with this many voxels between its points, that covers the field.
fn covering(dims: [usize; 3], spacing: f64) -> Grid {
    let dims = dims.map(|count| ((count - 1) as f64 / spacing).ceil() as usize + 1);
    Grid { dims, to_world: Affine::new(Matrix3::identity() * spacing, Vector3::zeros()) }
}

impl Example {
    pub fn new(role: Role, head: &Head, random: &mut Random) -> Self {
        let view = View::new(role, random);
        let masks = View::of(&view.places, head, &head.masks, |masks, at| masks.or_zero(at));
        let is_phantom = role == Role::Locator && random.chance(0.06);
        let clean = if is_phantom { phantom(view.places.grid, random) } else { image(role, head, &view, random) };
        let masks = if is_phantom { masks.map(|_| [0.0; 2]) } else { masks };
        let image =
            spoiled(role, clean, head.scan.is_some(), &view, &Anatomy { places: &view.places, masks: &masks }, random);
        let target = match role.classes() {
            Some(_) => Target::Classes(classes(role, head, &view)),
            None => Target::Places(places(role, &view, &masks)),
        };
        let protocol = if let Labels::Given(protocol, _) = head.labels { Some(protocol) } else { None };
        Self { input: role.field().input(&image), target, protocol }
    }
}

/// The head's scan, or an image drawn from its labels, on the field's voxels.
fn image(role: Role, head: &Head, view: &View, random: &mut Random) -> Volume {
    /// Room for the deformation and for what wraps around.
    const MARGIN_MM: f64 = 8.0;
    let corner =
        |number: usize| view.places.at([0, 1, 2].map(|axis| (number >> axis & 1) * (view.places.grid.dims[axis] - 1)));
    let corners: Vec<Point<Scanner>> =
        (0..8).map(|number| head.pose.apply(Point::new(corner(number).map(f64::from)))).collect();
    let scan = match (&head.scan, &head.labels) {
        (Some(scan), _) => scan.around(&corners, MARGIN_MM),
        (None, Labels::Given(_, labels)) => {
            let contrast =
                if role != Role::Fine && random.chance(0.1) { Contrast::other(random) } else { Contrast::t1(random) };
            paint(&labels.around(&corners, MARGIN_MM), contrast, random)
        }
        (None, _) => unreachable!("a head has a scan or a label map"),
    };
    let mut factors = role.field().block_factors(&scan.grid);
    if role == Role::Fine && scan.grid.spacing_mm()[0] < 1.5 {
        match random.below(10) {
            0 | 1 => factors = [2; 3],
            2 => factors[random.below(3)] = 2,
            _ => {}
        }
    }
    let scan = scan.shrunk(factors);

    // Repeating the lowest slice makes a long neck.
    let neck = role == Role::Locator && random.chance(0.4);
    let read = |places: &Volume<[f32; 3]>| {
        View::of(places, head, &scan, |scan, [x, y, z]| scan.or_zero([x, y, if neck { z.max(1.0) } else { z }]))
    };
    let image = read(&view.places);
    if role == Role::Fine || !random.chance(0.1) {
        return image;
    }
    // In too narrow a field of view each ear wraps to the other side, where it looks like this side's, folded in.
    let fold_mm = random.uniform(74.0..92.0);
    let folded = read(&view.places.map(|[x, y, z]| [(2.0 * fold_mm).copysign(x) - x, y, z]));
    image
        .zip(&folded, |near, far| near + far)
        .zip(&view.places, |value, [x, ..]| if x.abs() < fold_mm { value } else { 0.0 })
}

fn spoiled(role: Role, image: Volume, is_real: bool, view: &View, anatomy: &Anatomy, random: &mut Random) -> Volume {
    let scale = usual_brightness(&image).recip();
    let mut image = image.map(|value| value * scale);
    // The labelled scans have less contrast than most, and one sequence between them.
    if random.chance(if is_real { 0.8 } else { 0.4 }) {
        image = artefacts::remapped(&image, if is_real { 0.9..2.5 } else { 0.7..1.5 }, random);
    }
    image = artefacts::resolution(image.zip(&view.bias, |value, bias| value * bias.exp()), random);
    // Larger voxels average more of the noise away, and real scans have some already.
    let noise_limit = if role == Role::Fine && !is_real { 0.11 } else { 0.07 };
    image = artefacts::noisy(&image, anatomy, noise_limit, random);
    if random.chance(0.3) {
        image = artefacts::stripped(&image, anatomy, random);
    } else if random.chance(0.3) {
        image = artefacts::defaced(&image, anatomy, random);
    }
    // The chance of a cut that spares the brain, and the chance and greatest depth of one that does not.
    let (spared, harmed, depth_mm) = match role {
        Role::Locator => (0.4, 0.22, 70.0),
        Role::Coarse => (0.3, 0.12, 55.0),
        Role::Fine => return image,
    };
    if random.chance(spared) {
        image = artefacts::cut(&image, anatomy, -30.0..0.0, random);
    }
    if random.chance(harmed) {
        image = artefacts::cut(&image, anatomy, 0.0..depth_mm, random);
    }
    image
}

fn classes(role: Role, head: &Head, view: &View) -> Vec<[f32; CLASSES]> {
    let (labels, classes, known_beyond) = match &head.labels {
        Labels::Given(protocol, labels) => {
            (labels, protocol.classes(role.classes().expect("a segmenter"), view.side), true)
        }
        Labels::Own(sides) => (&sides[view.side as usize], std::array::from_fn(|class| class), false),
        Labels::None => unreachable!("a scan is labelled before it is used"),
    };
    let one_hot: [[f32; CLASSES]; 256] = classes.map(|own| std::array::from_fn(|class| f32::from(class == own)));
    let (sampler, to_voxel) = (labels.sampler(), head.pose.then(&labels.grid.to_world.inverse()).fast());
    let (field, mut shares) = (role.field(), vec![[0.0; CLASSES]; view.places.data.len()]);
    for (index, &place) in view.places.data.iter().enumerate() {
        let at = to_voxel.apply(place);
        if known_beyond || sampler.contains(at) {
            shares[field.slot(view.places.grid.voxel(index))] =
                sampler.unpacked(at, |number| one_hot[usize::from(number)]);
        }
    }
    shares
}

fn places(role: Role, view: &View, masks: &Volume<[f32; 2]>) -> Vec<[f32; LOCATOR_CHANNELS]> {
    let cavity = masks.map(|[cavity, _]| if view.overturned { 0.0 } else { cavity }).shrunk([2; 3]);
    // The mirror image of a head is another head, whose right is the first one's left.
    let signs = [if view.side == Side::Left { -1.0 } else { 1.0 }, 1.0, 1.0];
    let places = [0, 1, 2].map(|axis| view.places.map(|place| signs[axis] * place[axis]).shrunk([2; 3]));
    let cells = role.field().cells();
    let target = |index: usize| {
        let own = cells.position(cells.voxel(index)).xyz;
        let [x, y, z] = [0, 1, 2].map(|axis| (places[axis].data[index] - own[axis] as f32) / LOCATOR_UNIT_MM);
        [cavity.data[index], x, y, z]
    };
    (0..cells.voxels()).map(target).collect()
}
