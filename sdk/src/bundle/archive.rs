//! Reading and writing the zip archive. Nothing is ever unpacked to disk.

use std::collections::BTreeMap;
use std::io::{Read, Seek, SeekFrom, Write};

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, ZipArchive, ZipWriter};

use super::{CARD, COMPONENT, Error, MANIFEST, Manifest, check_path};

const MAX_ENTRIES: usize = 256;
const MAX_TEXT_BYTES: u64 = 64 << 10;
const MAX_COMPONENT_BYTES: u64 = 16 << 20;
/// The most that ONNX, a protocol buffer, can hold.
const MAX_FILE_BYTES: u64 = 2 << 30;
const MAX_BUNDLE_BYTES: u64 = 4 << 30;
/// Weights hardly compress, so an archive that grows by more than this is a zip bomb.
const MAX_EXPANSION: u64 = 20;

/// An open bundle whose manifest, paths and sizes have been checked.
pub struct Bundle<R> {
    /// What the plugin is, needs and gives.
    pub manifest: Manifest,
    /// The model card, in Markdown.
    pub card: String,
    archive: ZipArchive<R>,
}

impl<R: Read + Seek> Bundle<R> {
    /// Reads the manifest and the card, and checks that every file that the manifest names is there.
    pub fn open(mut reader: R) -> Result<Self, Error> {
        let packed_bytes = reader.seek(SeekFrom::End(0))?;
        check_size("the file", packed_bytes, MAX_BUNDLE_BYTES)?;
        let mut archive = ZipArchive::new(reader)?;
        check_count(archive.len())?;
        let mut unpacked_bytes = 0;
        for index in 0..archive.len() {
            let entry = archive.by_index_raw(index)?;
            let name = String::from_utf8_lossy(entry.name_raw());
            check_path(name.strip_suffix('/').unwrap_or(&name))?;
            check_size(&name, entry.size(), limit_bytes(&name))?;
            unpacked_bytes += entry.size();
        }
        let allowed_bytes = (packed_bytes * MAX_EXPANSION).clamp(MAX_COMPONENT_BYTES, MAX_BUNDLE_BYTES);
        check_size("its unpacked content", unpacked_bytes, allowed_bytes)?;

        let mut text = |name| {
            String::from_utf8(read(&mut archive, name)?).map_err(|_| Error::Archive(format!("{name} is not UTF-8")))
        };
        let manifest = Manifest::parse(&text(MANIFEST)?)?;
        let card = text(CARD)?.replace(|c: char| c.is_control() && c != '\n' && c != '\t' || c == '\u{feff}', "");
        check_whole(&manifest, |name| archive.index_for_name(name).is_some())?;
        Ok(Self { manifest, card, archive })
    }

    /// Whether it has a component. A bundle without one is its single model.
    pub fn has_code(&self) -> bool {
        self.archive.index_for_name(COMPONENT).is_some()
    }

    /// The content of one file.
    pub fn read(&mut self, name: &str) -> Result<Vec<u8>, Error> {
        read(&mut self.archive, name)
    }
}

/// Writes a bundle. `files` holds, by path, everything that the manifest names, and [`COMPONENT`] unless the plugin
/// has no code. The same arguments always give the same bytes.
pub fn write(
    writer: impl Write + Seek,
    manifest: &Manifest,
    card: &str,
    files: &BTreeMap<String, Vec<u8>>,
) -> Result<(), Error> {
    manifest.check()?;
    check_whole(manifest, |name| files.contains_key(name))?;
    let manifest = manifest.to_toml();
    let mut entries = vec![(MANIFEST, manifest.as_bytes()), (CARD, card.as_bytes())];
    entries.extend(files.iter().map(|(name, bytes)| (name.as_str(), bytes.as_slice())));
    check_count(entries.len())?;
    check_size("its content", entries.iter().map(|(_, bytes)| bytes.len() as u64).sum(), MAX_BUNDLE_BYTES)?;

    let options = SimpleFileOptions::default()
        .compression_method(CompressionMethod::Stored)
        .last_modified_time(DateTime::DEFAULT);
    let mut archive = ZipWriter::new(writer);
    for (name, bytes) in entries {
        check_path(name)?;
        check_size(name, bytes.len() as u64, limit_bytes(name))?;
        archive.start_file(name, options)?;
        archive.write_all(bytes)?;
    }
    Ok(archive.finish()?.flush()?)
}

fn read<R: Read + Seek>(archive: &mut ZipArchive<R>, name: &str) -> Result<Vec<u8>, Error> {
    let index = archive.index_for_name(name).ok_or_else(|| Error::Missing(name.to_owned()))?;
    let entry = archive.by_index(index)?;
    let declared_bytes = entry.size();
    let mut bytes = Vec::with_capacity(declared_bytes as usize);
    // One byte more reaches the end of an honest entry, where its checksum is verified.
    entry.take(declared_bytes + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 != declared_bytes {
        return Err(Error::Archive(format!("{name} is not the size that the archive declares")));
    }
    Ok(bytes)
}

fn check_whole(manifest: &Manifest, has: impl Fn(&str) -> bool) -> Result<(), Error> {
    if let Some(path) = manifest.paths().find(|path| !has(path)) {
        return Err(Error::Missing(path.to_owned()));
    }
    if has(COMPONENT) { Ok(()) } else { manifest.check_without_code() }
}

fn limit_bytes(name: &str) -> u64 {
    match name {
        MANIFEST | CARD => MAX_TEXT_BYTES,
        COMPONENT => MAX_COMPONENT_BYTES,
        _ => MAX_FILE_BYTES,
    }
}

fn check_size(what: &str, bytes: u64, limit_bytes: u64) -> Result<(), Error> {
    if bytes > limit_bytes {
        return Err(Error::TooLarge(format!("{what} has {bytes} bytes, and the limit is {limit_bytes}")));
    }
    Ok(())
}

fn check_count(entries: usize) -> Result<(), Error> {
    if entries > MAX_ENTRIES {
        return Err(Error::TooLarge(format!("it has {entries} files, and the limit is {MAX_ENTRIES}")));
    }
    Ok(())
}
