//! Groups instances into series, and splits each series into stacks and volumes.

use std::collections::{BTreeMap, BTreeSet};

use nalgebra::Vector3;
use serde::{Deserialize, Serialize};

use crate::limits::MAX_SERIES_FILES;
use crate::read::{Component, Frame};
use crate::stack::{SAME_POSITION_MM, Slice};
use crate::{About, Error, Header, Stack};

/// A rotating projection has as many orientations as slices; past this many, a series has no more stacks.
const MOST_STACKS: usize = 512;

/// The instances of one series of one person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Series {
    /// The study, the series and the person.
    pub about: About,
    /// The images; none where the instances have no pixels that Sulcus reads.
    pub stacks: Vec<Stack>,
    /// The instances that are in no stack.
    pub(crate) others: Vec<Header>,
    /// Some slices of the series name another person, as in the middle of a corrected resend.
    pub(crate) mixed: bool,
}

/// The series that these instances form. Give the oldest first: of two copies of an instance, the later counts.
///
/// A whole copy of a series under another patient ID, age or sex is a series of its own, after the earlier one.
pub fn assemble(headers: Vec<Header>) -> Vec<Series> {
    let mut by_series = BTreeMap::<_, Vec<Header>>::new();
    for header in headers {
        by_series.entry(header.series_key()).or_default().push(header);
    }
    by_series.into_values().flat_map(split_by_person).collect()
}

fn split_by_person(headers: Vec<Header>) -> Vec<Series> {
    let everywhere = places(&headers).len();
    let mut people = BTreeMap::<Vec<Vec<u8>>, (usize, Vec<Header>)>::new();
    for (arrival, header) in headers.into_iter().enumerate() {
        let person = people.entry(header.subject.identity().into_iter().map(Vec::from).collect()).or_default();
        person.0 = arrival;
        person.1.push(header);
    }
    let mut people: Vec<_> = people.into_values().collect();
    people.sort_by_key(|(last_arrival, _)| *last_arrival);
    let newest = people.len() - 1;
    let copies = people.into_iter().map(|(_, headers)| (places(&headers).len() < everywhere, headers)).enumerate();
    copies
        .filter(|(index, (partial, _))| !partial || *index == newest)
        .map(|(_, (partial, headers))| Series::new(headers, partial))
        .collect()
}

fn place(frame: &Frame) -> Option<[i64; 3]> {
    frame.plane.map(|plane| plane.origin.map(|mm| (mm / SAME_POSITION_MM).round() as i64))
}

fn places(headers: &[Header]) -> BTreeSet<[i64; 3]> {
    headers.iter().flat_map(|header| &header.frames).filter_map(place).collect()
}

impl Series {
    fn new(headers: Vec<Header>, mixed: bool) -> Self {
        let about = headers[headers.len() - 1].about.clone();
        let mut headers = one_copy_each(headers);
        if headers.len() > MAX_SERIES_FILES {
            headers.iter_mut().for_each(|header| header.frames.clear());
            headers[0].fault = Some(Error::too_large("files in one series", MAX_SERIES_FILES));
        }
        let groups = alike(&headers);
        let suffixes = suffixes(&headers, &groups);
        let stack = |(slices, suffix)| Stack::new(&headers, volumes(&headers, slices), suffix);
        let stacks = groups.into_iter().zip(suffixes).map(stack).collect();
        headers.retain(|header| header.frames.is_empty());
        Self { about, stacks, others: headers, mixed }
    }

    pub(crate) fn instances(&self) -> impl Iterator<Item = &Header> {
        self.stacks.iter().flat_map(|stack| &stack.instances).chain(&self.others)
    }
}

/// The latest whole copy of each instance, in an order that does not depend on their arrival.
///
/// Some anonymisers give all instances one UID, so a copy must also have the same number and position.
fn one_copy_each(headers: Vec<Header>) -> Vec<Header> {
    let whole: BTreeSet<_> = headers.iter().filter(|h| h.fault.is_none()).map(|h| h.sop_instance_uid.clone()).collect();
    let mut copies = BTreeMap::new();
    for header in headers {
        if header.fault.is_none() || !whole.contains(&header.sop_instance_uid) {
            let first = header.frames.first();
            let echo = |frame: &Frame| (frame.echo_number, frame.echo_ms.map(f64::to_bits));
            let slice = first.map(|frame| (place(frame), echo(frame), frame.counters, frame.kind.clone()));
            copies.insert((header.instance_number, header.sop_instance_uid.clone(), slice), header);
        }
    }
    copies.into_values().collect()
}

fn frame(headers: &[Header], slice: Slice) -> &Frame {
    &headers[slice.instance].frames[slice.frame]
}

/// Groups the slices that could be neighbours in one volume.
fn alike(headers: &[Header]) -> Vec<Vec<Slice>> {
    let near = |a: Option<f64>, b: Option<f64>| a.zip(b).map_or(a == b, |(a, b)| (a - b).abs() <= 0.01 * a);
    let size = |slice: Slice| headers[slice.instance].layout.as_ref().map(|layout| layout.slice_size());
    let belong_together = |one: Slice, other: Slice| {
        let (a, b) = (frame(headers, one), frame(headers, other));
        (size(one), a.component, a.echo_number) == (size(other), b.component, b.echo_number)
            && near(a.echo_ms, b.echo_ms)
            && near(a.inversion_ms, b.inversion_ms)
            && a.kind.split('\\').skip(2).eq(b.kind.split('\\').skip(2))
            && a.plane.zip(b.plane).map_or(a.plane == b.plane, |(a, b)| a.is_parallel_to(&b))
    };
    let mut groups: Vec<Vec<Slice>> = Vec::new();
    for (instance, header) in headers.iter().enumerate() {
        for slice in (0..header.frames.len()).map(|frame| Slice { instance, frame }) {
            match groups.iter().position(|group| belong_together(group[0], slice)) {
                Some(index) => groups[index].push(slice),
                None if groups.len() < MOST_STACKS => groups.push(vec![slice]),
                None => {}
            }
        }
    }
    groups.sort_by_key(|group| std::cmp::Reverse(group.len()));
    groups
}

/// Names each group by its echo and component, and numbers those that still share a name.
fn suffixes(headers: &[Header], groups: &[Vec<Slice>]) -> Vec<String> {
    let echo = |group: &Vec<Slice>| {
        let first = frame(headers, group[0]);
        (first.echo_ms.map(|ms| (ms * 100.0).round() as i64), first.echo_number)
    };
    let echoes: BTreeSet<_> = groups.iter().filter(|group| 2 * group.len() > groups[0].len()).map(echo).collect();
    let mut taken = BTreeMap::<String, usize>::new();
    let name = |group: &Vec<Slice>| {
        let rank = echoes.iter().position(|&other| other == echo(group)).filter(|&rank| rank > 0);
        let name = rank.map_or(String::new(), |rank| format!("_e{}", rank + 1))
            + match frame(headers, group[0]).component {
                Component::Magnitude => "",
                Component::Phase => "_ph",
                Component::Real => "_real",
                Component::Imaginary => "_imaginary",
            };
        let count = taken.entry(name.clone()).or_default();
        *count += 1;
        if *count == 1 { name } else { format!("{name}_{count}") }
    };
    groups.iter().map(name).collect()
}

/// Parts slices into volumes, each in order along the normal. `slices` come in order of instance number.
///
/// Slices that cannot be parted for certain stay in one volume, where their repeated positions refuse it.
fn volumes(headers: &[Header], slices: Vec<Slice>) -> Vec<Vec<Slice>> {
    let Some(normal) = frame(headers, slices[0]).plane.map(|plane| plane.normal()) else { return vec![slices] };
    let depth = |slice: &Slice| frame(headers, *slice).plane.map_or(0.0, |p| Vector3::from(p.origin).dot(&normal));
    let by_position = |slices: &[Slice]| -> Vec<Vec<Slice>> {
        let mut sorted = slices.to_vec();
        sorted.sort_by(|a, b| depth(a).total_cmp(&depth(b)));
        let mut positions: Vec<_> =
            sorted.chunk_by(|a, b| depth(b) - depth(a) <= SAME_POSITION_MM).map(Vec::from).collect();
        positions.iter_mut().for_each(|repeats| repeats.sort_by_key(|slice| (slice.instance, slice.frame)));
        positions
    };
    let without_copies = |positions: &[Vec<Slice>]| -> Vec<Vec<Slice>> {
        let distinct = |repeats: &Vec<Slice>| {
            let mut seen = BTreeSet::new();
            let content = |s: &Slice| (headers[s.instance].checksum, s.frame, frame(headers, *s).slope.to_bits());
            repeats.iter().copied().filter(|slice| seen.insert(content(slice))).collect()
        };
        positions.iter().map(distinct).collect()
    };
    let single = |slices: &Vec<Slice>| {
        let positions = without_copies(&by_position(slices));
        positions.iter().all(|repeats| repeats.len() == 1).then(|| positions.concat())
    };
    let positions = by_position(&slices);
    let most = positions.iter().map(Vec::len).max().unwrap_or(1);

    let by_counter = |counter: usize| {
        let mut parts = BTreeMap::<_, Vec<Slice>>::new();
        slices.iter().for_each(|&slice| parts.entry(frame(headers, slice).counters[counter]).or_default().push(slice));
        let parts = Some(parts).filter(|parts| (2..=most).contains(&parts.len()))?;
        parts.values().map(single).collect::<Option<Vec<_>>>()
    };
    let number = |slice: &Slice| (headers[slice.instance].instance_number, slice.frame);
    // The same number of slices at each position: their numbers run volume by volume or position by position.
    let by_rank = |positions: &[Vec<Slice>]| {
        let count = positions[0].len();
        let ordered = |repeats: &Vec<Slice>| repeats.windows(2).all(|pair| number(&pair[0]) != number(&pair[1]));
        let certain = positions
            .iter()
            .all(|repeats| repeats.len() == count && (ordered(repeats) || one_file_each(headers, repeats)));
        certain.then(|| (0..count).map(|rank| positions.iter().map(|repeats| repeats[rank]).collect()).collect())
    };
    // Whole volumes numbered one after another, and a last one that is not whole yet.
    let by_blocks = || {
        slices
            .chunks(positions.len())
            .map(|block| Some(by_position(block).concat()).filter(|_| by_position(block).len() == block.len()))
            .collect()
    };

    (0..3)
        .find_map(by_counter)
        .or_else(|| by_rank(&without_copies(&positions)))
        .or_else(|| by_rank(&positions))
        .or_else(by_blocks)
        .unwrap_or_else(|| vec![without_copies(&positions).concat()])
}

/// Whether each of these slices comes from a file that holds a volume of its own, so that none can be mixed up.
fn one_file_each(headers: &[Header], repeats: &[Slice]) -> bool {
    repeats.iter().all(|slice| headers[slice.instance].frames.len() > 1)
}
